"""What stands in for the fixtures of pytest-benchmark and pytest-codspeed."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from ..clock import time
from .case import Case, Measure

# For a test whose assertions are about `benchmark.stats`.
_LEAST_CALLS, _SAMPLING_S = 5, 0.2


class Fixtures:
    """The plugin. It also holds what is to become of the next call that a test hands over."""

    def __init__(self) -> None:
        self.expect(None)

    def expect(self, measure: Measure | None, samples: bool = False) -> None:
        self.measure, self.samples = measure, samples
        self.was_called = self.were_stats_read = False

    @pytest.fixture
    def benchmark(self, request: pytest.FixtureRequest) -> Iterator["Benchmark"]:
        options = request.config.option
        fixture = Benchmark(self, request.node, "codspeed" in options and "benchmark_only" not in options)
        with fixture.woven:
            yield fixture

    @pytest.fixture
    def codspeed_benchmark(self, request: pytest.FixtureRequest) -> "Benchmark":
        return Benchmark(self, request.node, is_codspeed=True)

    @pytest.fixture
    def benchmark_weave(self, benchmark: "Benchmark") -> Callable[..., None]:
        return benchmark.weave


def _wants_arguments(setup: Callable[..., Any]) -> bool:
    """pytest-codspeed gives a set-up the call's arguments, and pytest-benchmark does not."""
    try:
        parameters = inspect.signature(setup).parameters.values()
    except (TypeError, ValueError):
        return False
    return any(parameter.default is parameter.empty for parameter in parameters)


class Benchmark:
    enabled, disabled, skipped, has_error, cprofile_stats = True, False, False, False, None

    def __init__(self, fixtures: Fixtures, item: pytest.Item, is_codspeed: bool) -> None:
        mark, callspec = item.get_closest_marker("benchmark"), getattr(item, "callspec", None)
        settings = mark.kwargs if mark else {}
        self.name, self.fullname, self.group = item.name, item.nodeid, settings.get("group")
        self.param, self.params = getattr(callspec, "id", None), getattr(callspec, "params", None)
        self.extra_info: dict[str, Any] = {}
        self.woven = contextlib.ExitStack()
        self._fixtures, self._is_codspeed = fixtures, is_codspeed
        self._pauses_gc = is_codspeed or settings.get(
            "disable_gc", item.config.getoption("benchmark_disable_gc", False)
        )
        self._durations: list[float] = []
        self._stats: Any = None

    @property
    def stats(self) -> Any:
        """Those of the calls that were made for the test itself."""
        if self._durations and self._stats is None:
            self._fixtures.were_stats_read = True
            with contextlib.suppress(ImportError):
                from pytest_benchmark.stats import Metadata

                self._stats = Metadata(self, iterations=1, options={})  # type: ignore[no-untyped-call]
                for duration in self._durations:
                    self._stats.update(duration)
        return self._stats

    @stats.setter
    def stats(self, stats: Any) -> None:
        self._stats = stats

    def __call__(self, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return self.pedantic(target, args, kwargs)

    def pedantic(
        self,
        target: Callable[..., Any],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
        setup: Callable[..., Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        *_counts: int,
        **_named_counts: int,
    ) -> Any:
        """The counts of rounds and iterations give way to tare's rule."""
        call = functools.partial(target, *args, **kwargs or {})
        if setup and (self._is_codspeed or _wants_arguments(setup)):
            setup = functools.partial(setup, *args, **kwargs or {})
        made: list[tuple[Any, Any]] = []

        def finish() -> None:
            if made and teardown:
                teardown(*made[0][0], **made[0][1])

        def prepare() -> Callable[[], Any]:
            finish()
            fresh = setup() if setup else None
            made[:] = [fresh or (args, kwargs or {})]
            return functools.partial(target, *fresh[0], **fresh[1]) if fresh else call

        case = Case(call, prepare if setup or teardown else None, self._pauses_gc)
        is_first, self._fixtures.was_called = not self._fixtures.was_called, True
        if is_first and self._fixtures.measure:
            self._fixtures.measure(case)
        result = self._call(case)
        if self._fixtures.samples:
            self._durations, end = [], time.perf_counter() + _SAMPLING_S
            while len(self._durations) < _LEAST_CALLS or time.perf_counter() < end:
                result = self._call(case)
        finish()
        return result

    def _call(self, case: Case) -> Any:
        call = case.next_call()
        start = time.perf_counter()
        result = call()
        self._durations.append(time.perf_counter() - start)
        return result

    def weave(self, target: Any, **options: Any) -> None:
        """Times the function `target` when the test comes to call it. As the plugin, this needs aspectlib."""
        import aspectlib  # type: ignore[import-not-found]

        def timed(function: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *args, **kwargs: self(function, *args, **kwargs)

        self.woven.callback(aspectlib.weave(target, timed, **options).rollback)

    patch = weave
