"""The tests of pytest-benchmark and pytest-codspeed. pytest itself collects them and sets them up."""

import ast
import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from .case import Case, Failed, Skipped, Suite
from .reach import Reach

_FIXTURES = ("benchmark", "codspeed_benchmark")
# These would time the tests, or look into the fixture.
_REPLACED_PLUGINS = ("benchmark", "pytest-benchmark", "codspeed", "codspeed_plugin")
# For plugins that the project's options may turn on, and that would slow, move or cut short a benchmark.
_TURNED_OFF = {"xdist": "-n0", "pytest_cov": "--no-cov", "timeout": "--timeout=0"}


def _has_benchmarks(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            nodes = list(ast.walk(ast.parse(file.read())))
    except SyntaxError:
        return os.path.basename(path).startswith(("test", "bench"))
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    tests = [function for function in functions if function.name.startswith(("test", "bench"))]
    takes_fixture = any("benchmark" in argument.arg for test in tests for argument in test.args.args)
    marks = (node for node in nodes if isinstance(node, ast.Attribute) and node.attr == "benchmark")
    return takes_fixture or (bool(tests) and any(ast.unparse(node.value).endswith("mark") for node in marks))


def run(paths: list[str], reach: Reach | None, answer: Callable[[Suite], None]) -> None:
    """`paths` are the files that may hold benchmarks."""
    suite = _PytestSuite(reach, answer)
    files = list(filter(_has_benchmarks, paths))
    if not files:
        return answer(suite)
    options = ["--capture=no", "--continue-on-collection-errors", "--maxfail=0", "--tb=short", "-m", ""]
    status = pytest.main([*options, *files], plugins=[suite])
    if not suite.has_answered:
        raise SystemExit(f"pytest ended with status {int(status)} before it had collected the tests")


class _Benchmark:
    """Stands in for the fixture of both plugins."""

    enabled, disabled, stats = False, True, None

    def __init__(self, name: str, measure: Callable[[Case], None]) -> None:
        self.name = self.fullname = name
        self.group: str | None = None
        self.extra_info: dict[str, Any] = {}
        self._measure = measure

    def __call__(self, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return self.pedantic(target, args, kwargs)

    def pedantic(
        self,
        target: Callable[..., Any],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        **_counts: int,
    ) -> Any:
        """The counts of rounds and iterations give way to tare's rule."""
        call = functools.partial(target, *args, **kwargs or {})
        made: list[functools.partial[Any]] = []

        def finish() -> None:
            if made and teardown:
                teardown(*made[0].args, **made[0].keywords)

        def prepare() -> Callable[[], Any]:
            finish()
            fresh = setup() if setup else None
            made[:] = [functools.partial(target, *fresh[0], **fresh[1]) if fresh else call]
            return made[0]

        case = Case(call, prepare if setup or teardown else None)
        self._measure(case)
        result = case.once()
        finish()
        return result


class _Fixtures:
    def __init__(self, measure: Callable[[Case], None]) -> None:
        self.measure = measure

    @pytest.fixture
    def benchmark(self, request: pytest.FixtureRequest) -> _Benchmark:
        return _Benchmark(request.node.name, self.measure)

    @pytest.fixture
    def codspeed_benchmark(self, request: pytest.FixtureRequest) -> _Benchmark:
        return _Benchmark(request.node.name, self.measure)


def _uses_fixture(item: pytest.Item) -> bool:
    return any(name in _FIXTURES for name in getattr(item, "fixturenames", ()))


class _PytestSuite:
    """Also the plugin that takes over pytest's loop."""

    def __init__(self, reach: Reach | None, answer: Callable[[Suite], None]) -> None:
        self.reach, self.answer, self.has_answered = reach, answer, False
        self.names: list[str] = []
        self.files: set[str] = set()
        self.broken: dict[str, str] = {}
        self.items: dict[str, pytest.Item] = {}
        self.reports: list[pytest.TestReport] = []
        # For the benchmark that runs, until it has been measured.
        self.pending: list[Callable[[Case], None]] = []

    def measure(self, case: Case) -> None:
        if self.pending:
            self.pending.pop()(case)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config, args: list[str]) -> Iterator[None]:
        args += [option for name, option in _TURNED_OFF.items() if early_config.pluginmanager.hasplugin(name)]
        # Coverage starts before the options are read again.
        early_config.known_args_namespace.no_cov = True
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        for name in filter(config.pluginmanager.get_plugin, _REPLACED_PLUGINS):
            config.pluginmanager.unregister(name=name)
        config.addinivalue_line("markers", "benchmark: a test that tare check times")
        # Of two fixtures with one name, the later plugin's counts.
        config.pluginmanager.register(_Fixtures(self.measure))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.broken[report.nodeid] = report.longreprtext

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        timed = (
            item for item in session.items if _uses_fixture(item) or item.get_closest_marker("benchmark")
        )
        self.items = {item.nodeid: item for item in timed}
        self.names = list(self.items)
        self.files = {os.path.realpath(item.path) for item in self.items.values()}
        self.has_answered = True
        self.answer(self)
        return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        is_shared = self.reach and fixturedef.scope != "function"
        with self.reach.noting(fixturedef.argname) if self.reach and is_shared else contextlib.nullcontext():
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, Any, None]:
        """pytest-codspeed times the whole of a test that has the mark and no fixture."""
        test = pyfuncitem.obj
        if not _uses_fixture(pyfuncitem) and not inspect.iscoroutinefunction(test):
            pyfuncitem.obj = functools.partial(_Benchmark(pyfuncitem.name, self.measure), test)
        yield
        pyfuncitem.obj = test

    def shared(self, name: str) -> set[str]:
        return set(getattr(self.items[name], "fixturenames", ()))

    def run(self, name: str, measure: Callable[[Case], None]) -> None:
        item, self.pending, self.reports = self.items[name], [measure], []
        # pytest keeps the fixtures that the next test shares, and only now is that test known.
        item.session._setupstate.teardown_exact(item)
        item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        for report in self.reports:
            if report.failed:
                raise Failed(report.longreprtext)
            if report.skipped:
                raise Skipped(
                    str(report.longrepr[-1])
                    if isinstance(report.longrepr, tuple)
                    else "it is expected to fail"
                )
        if self.pending:
            raise Skipped("it never calls the benchmark fixture")
