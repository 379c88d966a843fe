"""The tests of pytest-benchmark and pytest-codspeed. pytest itself collects them and sets them up."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from ..protocol import Discover
from .case import Failed, Measure, Skipped, Suite
from .pytest_fixture import Benchmark
from .pytest_runner import Runner, pinned

if TYPE_CHECKING:
    from .reach import Reach

_OPTIONS = "PYTEST_ADDOPTS can give pytest the options that the project's benchmarks need."
_DESELECTED = f"The project's options or its conftest.py deselect that. {_OPTIONS}"
_BARREN = (
    "It names a benchmark fixture or mark, but pytest finds no test in it that pytest-benchmark or "
    f"pytest-codspeed would time. {_OPTIONS}"
)


def run(request: Discover, reach: "Reach | None", answer: Callable[[Suite], None]) -> None:
    # Rewriting assertions slows the start, and only a benchmark that is tried shows their messages.
    plain = [] if reach else ["--assert=plain"]
    _PytestSuite(request.paths, reach, answer).main([*request.options, *plain, *request.paths])


def _why_skipped(report: pytest.TestReport | pytest.CollectReport) -> str:
    return str(report.longrepr[-1]) if isinstance(report.longrepr, tuple) else "it is expected to fail"


class _PytestSuite(Runner):
    def __init__(self, paths: list[str], reach: "Reach | None", answer: Callable[[Suite], None]) -> None:
        super().__init__()
        self.paths, self.reach, self.answer = paths, reach, answer
        self.reports: list[pytest.TestReport] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        # The project's options may name more.
        session.config.args = self.paths

    def collected(self, session: pytest.Session) -> None:
        self.session = session
        self.items = {item.nodeid: item for item in session.items if self.is_benchmark(item)}
        self.skipped = {
            report.nodeid: _why_skipped(report) for _, report in self.uncollected if report.skipped
        }
        self.broken = {report.nodeid: report.longreprtext for _, report in self.uncollected if report.failed}
        self.names = [*self.items, *self.skipped]
        self.files = {os.path.realpath(item.path) for item in self.items.values()}
        self.homes = {item.nodeid: str(item.path) for item in self.seen if self.is_benchmark(item)}
        self.left_out = {name: _DESELECTED for name in self.homes if name not in self.items}
        self.homes |= {report.nodeid: path for path, report in self.uncollected}
        barren = set(self.paths) - set(self.homes.values()) - self.defining_files()
        self.left_out |= {os.path.relpath(path): _BARREN for path in sorted(barren)}
        self.options = pinned(session.config)
        self.answer(self)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        is_shared = self.reach and fixturedef.scope != "function"
        with self.reach.noting(fixturedef.argname) if self.reach and is_shared else contextlib.nullcontext():
            yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Iterator[None]:
        """pytest-codspeed times the whole of a test that has the mark and no fixture."""
        if self.uses_fixture(item):
            yield
            return
        # Only a plain function can be called without the machinery of pytest, unittest or an event loop.
        is_plain = type(item) is pytest.Function and not inspect.iscoroutinefunction(item.obj)
        name = "obj" if is_plain else "runtest"
        test = getattr(item, name)
        # unittest's asynchronous cases refuse to run while they hold the runner of their last run.
        instance = getattr(item, "instance", None)
        reset = functools.partial(setattr, instance, "_asyncioRunner", None)
        setup = reset if hasattr(instance, "_asyncioRunner") else None
        timed = Benchmark(self.fixtures, item, is_codspeed=True).pedantic
        setattr(item, name, lambda **arguments: timed(test, (), arguments, setup))
        yield
        setattr(item, name, test)

    def shared(self, name: str) -> set[str]:
        return set(getattr(self.items.get(name), "fixturenames", ()))

    def forget(self) -> None:
        self.session._setupstate.teardown_exact(None)

    def _run(self, item: pytest.Item) -> None:
        self.reports = []
        # pytest keeps the fixtures that the next test shares, and only now is that test known.
        item.session._setupstate.teardown_exact(item)
        item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)

    def run(self, name: str, measure: Measure | None) -> None:
        if name in self.skipped:
            raise Skipped(self.skipped[name])
        if name not in self.items:
            raise Failed("pytest did not collect it again. Its id must be the same in every process.")
        self.fixtures.expect(measure)
        self._run(self.items[name])
        if not measure and self.fixtures.were_stats_read and any(report.failed for report in self.reports):
            # One cold call is not what a test of its own speed means.
            self.fixtures.expect(None, samples=True)
            self._run(self.items[name])
        for report in self.reports:
            if report.failed:
                raise Failed(report.longreprtext)
            if report.skipped:
                raise Skipped(_why_skipped(report))
        if not self.fixtures.was_called:
            raise Skipped("it never calls the benchmark fixture")
