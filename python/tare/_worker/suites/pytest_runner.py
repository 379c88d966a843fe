"""Runs pytest as a project would to run its benchmarks, with tare in place of the plugins that time."""

import gc
import os
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from .pytest_fixture import Fixtures

_FIXTURES = _MARKS = ("benchmark", "codspeed_benchmark")
# For plugins that the project's options may turn on, and that would slow or move a benchmark.
_TURNED_OFF = {"xdist": "-n0", "pytest_cov": "--no-cov"}
# Projects keep their benchmarks out of ordinary runs with these, and their conftest.py reads them.
_OPTIONS = {
    "benchmark_only": True,
    "benchmark_enable": True,
    "benchmark_skip": False,
    "benchmark_disable": False,
    "benchmark_compare": [],
    "benchmark_compare_fail": None,
    "codspeed": True,
    "markexpr": "",
    # These would import every module, or stop early.
    "doctestmodules": False,
    "maxfail": 0,
    "usepdb": False,
}


class _Silent:
    """Keeps a plugin's name, by which a conftest.py tells that it is installed."""


def _silence(config: pytest.Config, *modules: str) -> None:
    for name, plugin in config.pluginmanager.list_name_plugin():
        if getattr(plugin, "__name__", None) in modules:
            config.pluginmanager.unregister(plugin)
            config.pluginmanager.register(_Silent(), name)


def pinned(config: pytest.Config) -> list[str]:
    """pytest would choose its configuration afresh for other paths."""
    return [f"--rootdir={config.rootpath}", *(["-c", str(config.inipath)] if config.inipath else [])]


class Runner:
    """The plugin. A subclass takes over from pytest's loop, in `collected`."""

    def __init__(self) -> None:
        self.fixtures = Fixtures()
        self.has_collected = False
        # With those that the project then deselects.
        self.seen: list[pytest.Item] = []
        # Of the files and folders that failed or were skipped, each with its path.
        self.uncollected: list[tuple[str, pytest.CollectReport]] = []

    def main(self, arguments: list[str]) -> None:
        # Inherited from a test under xdist, it would make pytest-benchmark disable itself.
        os.environ.pop("PYTEST_XDIST_WORKER", None)
        status = pytest.main(["--capture=no", "--tb=short", "--no-header", *arguments], plugins=[self])
        if not self.has_collected:
            raise SystemExit(f"pytest ended with status {int(status)} before it had collected the tests")

    def collected(self, session: pytest.Session) -> None:
        raise NotImplementedError

    def uses_fixture(self, item: pytest.Item) -> bool:
        """A project may have a fixture or a parameter of the same name, for something else."""
        definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
        for name in _FIXTURES:
            for definition in reversed(definitions.get(name, ())):
                if getattr(definition.func, "__self__", None) is self.fixtures:
                    return True
                if name not in definition.argnames:
                    break
        return False

    def is_benchmark(self, item: pytest.Item) -> bool:
        return self.uses_fixture(item) or any(item.get_closest_marker(name) for name in _MARKS)

    def defining_files(self) -> set[str]:
        """Also those from which benchmarks are inherited or imported."""
        functions = (getattr(item, "function", None) for item in self.seen if self.is_benchmark(item))
        return {function.__code__.co_filename for function in functions if hasattr(function, "__code__")}  # type: ignore[union-attr]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config, args: list[str]) -> Iterator[None]:
        args += [option for name, option in _TURNED_OFF.items() if early_config.pluginmanager.hasplugin(name)]
        # Coverage starts before the options are read again.
        early_config.known_args_namespace.no_cov = True
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        vars(config.option).update({name: value for name, value in _OPTIONS.items() if name in config.option})
        if "bench" in config.option.keyword.lower():
            config.option.keyword = ""
        _silence(config, "pytest_codspeed.plugin")
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        for name in _MARKS:
            config.addinivalue_line("markers", f"{name}: a test that tare check times")
        # Of two fixtures with one name, the later plugin's counts.
        config.pluginmanager.register(self.fixtures)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        _silence(session.config, "pytest_benchmark.plugin", "pytest_timeout")

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.seen.append(item)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        outcome = yield
        # One file's `sys.exit()` would end the whole collection.
        if outcome.excinfo and issubclass(outcome.excinfo[0], SystemExit | pytest.exit.Exception):
            how = f"Importing it raised {outcome.excinfo[1]!r}"
            outcome.force_result(pytest.CollectReport(collector.nodeid, "failed", how, []))
        if not outcome.excinfo and not outcome.get_result().passed:
            self.uncollected.append((str(collector.path), outcome.get_result()))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.has_collected = True
        self.collected(session)
        # As it ends, pytest collects garbage several times over.
        gc.freeze()
        return True
