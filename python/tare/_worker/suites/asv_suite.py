"""asv's `time_` benchmarks, with their parameters and set-up."""

import contextlib
import functools
import importlib
import inspect
import itertools
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

from ..server import traceback_of
from .case import Case, Skipped
from .reach import Reach

_TIMED = re.compile(r"time_.+|Time[A-Z_].+")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class _Benchmark(NamedTuple):
    module: ModuleType
    owner: type | None
    function: str
    parameters: tuple[Any, ...]

    def sources(self) -> list[Any]:
        """Where asv looks for attributes, the most specific first."""
        if self.owner is None:
            return [getattr(self.module, self.function), self.module]
        instance = self.owner()
        return [getattr(instance, self.function), instance, self.module]


def _each(sources: list[Any], name: str) -> list[Any]:
    """An attribute in each source that has it. asv also takes `setUp` for `setup`."""
    found = ([getattr(source, key) for key in dir(source) if key.lower() == name] for source in sources)
    return [values[0] for values in found if values and values[0] is not None]


def _combinations(sources: list[Any]) -> Iterator[tuple[Any, ...]]:
    lists = list(next(iter(_each(sources, "params")), []))
    if lists and not isinstance(lists[0], list | tuple):
        lists = [lists]
    return itertools.product(*lists)


def _modules(name: str) -> Iterator[tuple[str, ModuleType | str]]:
    """A package and all below it, each as the module or as the reason that it cannot be imported."""
    try:
        module = importlib.import_module(name)
    except Exception as error:
        yield name, traceback_of(error)
        return
    yield name, module
    for child in pkgutil.iter_modules(getattr(module, "__path__", []), name + "."):
        yield from _modules(child.name)


class AsvSuite:
    def __init__(self, paths: list[str], reach: Reach | None) -> None:
        """The first path is the folder of benchmarks. If others follow, only benchmarks under those count."""
        folder, *wanted = map(os.path.abspath, paths)
        sys.path.insert(0, os.path.dirname(folder))
        self.reach = reach
        self.benchmarks: dict[str, _Benchmark] = {}
        self.caches: dict[Any, Any] = {}
        self.files: set[str] = set()
        self.broken: dict[str, str] = {}
        for name, module in _modules(os.path.basename(folder)):
            if isinstance(module, str):
                self.broken[name] = module
            elif not wanted or any(f"{module.__file__}/".startswith(f"{path}/") for path in wanted):
                self._add(name.partition(".")[2], module)
        self.names = list(self.benchmarks)

    def _add(self, prefix: str, module: ModuleType) -> None:
        for name, value in list(vars(module).items()):
            if name.startswith("_") or inspect.isabstract(value):
                continue
            owner = value if inspect.isclass(value) else None
            functions = (
                [key for key, _ in inspect.getmembers(value, callable)] if owner else [name] * callable(value)
            )
            for function in filter(_TIMED.fullmatch, functions):
                self.files.add(os.path.realpath(module.__file__ or ""))
                benchmark = _Benchmark(module, owner, function, ())
                stem = ".".join(filter(None, [prefix, name if owner else "", function]))
                for number, values in enumerate(_combinations(benchmark.sources())):
                    label = stem + (f"({_ADDRESS.sub('', ', '.join(map(repr, values)))})" if values else "")
                    label += f"[{number}]" if label in self.benchmarks else ""
                    self.benchmarks[label] = benchmark._replace(parameters=values)

    def shared(self, name: str) -> set[str]:
        return {make.__qualname__ for make in _each(self.benchmarks[name].sources(), "setup_cache")[:1]}

    def _cached(self, make: Callable[[], Any]) -> tuple[Any, ...]:
        key = getattr(make, "__func__", make)
        if key not in self.caches:
            with self.reach.noting(make.__qualname__) if self.reach else contextlib.nullcontext():
                self.caches[key] = make()
        return () if self.caches[key] is None else (self.caches[key],)

    def run(self, name: str, measure: Callable[[Case], None]) -> None:
        benchmark = self.benchmarks[name]
        sources = benchmark.sources()
        function, skipped = sources[0], getattr(sources[0], "skip_params", [])
        if getattr(function, "skip_benchmark", False) or benchmark.parameters in skipped:
            raise Skipped("it is marked to be skipped")
        cached = [value for make in _each(sources, "setup_cache")[:1] for value in self._cached(make)]
        arguments = (*cached, *benchmark.parameters)
        call = functools.partial(function, *arguments)

        def hooks(name: str, order: int) -> None:
            for hook in _each(sources, name)[::order]:
                hook(*arguments)

        def afresh() -> Callable[[], Any]:
            hooks("teardown", 1)
            hooks("setup", -1)
            return call

        try:
            hooks("setup", -1)
        except NotImplementedError as reason:
            raise Skipped(str(reason) or "its setup raises NotImplementedError") from None
        try:
            # A benchmark that uses up its data says so with `number = 1`.
            case = Case(call, afresh if _each(sources, "number")[:1] == [1] else None)
            measure(case)
            case.once()
        except NotImplementedError as reason:
            if type(reason).__name__ != "SkipNotImplemented":
                raise
            raise Skipped(str(reason)) from None
        finally:
            hooks("teardown", 1)
