"""The recording behind `pytest --tare`. Under pytest-xdist the workers record and the controller merges."""

from collections.abc import Generator
from typing import Any

import pytest

from tare import _native
from tare._recorder import Recorder, encodable
from tare._regions import region

FILES_KEY = "tare_files"
NOTES_KEY = "tare_notes"


class ProfiledRun:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.is_worker = hasattr(config, "workerinput")
        self.recorder = Recorder()
        self.files: list[bytes] = []
        self.notes: list[str] = []
        self.test: str | None = None
        self.region: Any = None
        self.result: _native.SavedProfile | None = None
        try:
            self.output = None if self.is_worker else _native.Output(config.option.tare_output)
        except OSError as error:
            raise pytest.UsageError(f"--tare: {error} with --tare-output") from None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, None, None]:
        if _native.recording_active():
            self.notes.append("The tests are regions of the recording that was already running.")
        elif not self.config.pluginmanager.has_plugin("dsession"):
            self.resume()
        yield
        self.test = None
        self.pause()

    def resume(self) -> None:
        try:
            self.recorder.start()
        except (RuntimeError, OSError) as error:
            self.notes.append(f"Not profiled: {error}")
            return
        Recorder.background = self
        self.enter_region()

    def pause(self) -> None:
        Recorder.background = None
        self.leave_region()
        try:
            self.files.extend(filter(None, [self.recorder.stop()]))
        except (RuntimeError, OSError) as error:
            self.notes.append(f"Part of the profile was lost: {error}")

    def enter_region(self) -> None:
        if self.test is not None:
            self.region = region(encodable(self.test))
            self.region.__enter__()

    def leave_region(self) -> None:
        if self.region is not None:
            self.region.__exit__(None, None, None)
            self.region = None

    # A hook wrapper will not do here: a region is not billed while its generator is suspended.
    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if not self.config.pluginmanager.has_plugin("dsession"):
            self.leave_region()
            self.test = nodeid
            self.enter_region()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logfinish(self) -> None:
        self.leave_region()
        self.test = None

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        sent = getattr(node, "workeroutput", {})
        self.files += sent.pop(FILES_KEY, [])
        self.notes += sent.get(NOTES_KEY, [f"Worker {node.gateway.id} died, and its profile with it."])

    def pytest_sessionfinish(self) -> None:
        if self.output is None:
            vars(self.config)["workeroutput"].update({FILES_KEY: self.files, NOTES_KEY: self.notes})
        elif self.files:
            try:
                self.result = _native.SavedProfile(self.files, [], [])
                self.result.save(self.output, None)
                self.notes.append(f"Saved {self.output.path}; `tare report` shows the whole run.")
            except (RuntimeError, OSError, ValueError) as error:
                self.notes.append(f"Not saved: {error}")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.result or self.notes:
            terminalreporter.section("tare: slowest tests")
        if self.result:
            count, width = (
                max(self.config.option.tare_slowest, 0),
                self.config.get_terminal_writer().fullwidth,
            )
            terminalreporter.line(self.result.slowest_regions(count, width))
        for note in dict.fromkeys(self.notes):
            terminalreporter.line(note)
