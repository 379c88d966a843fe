"""asv's `time_` and `timeraw_` benchmarks, found and set up by the rules of asv_runner 0.3."""

import contextlib
import functools
import hashlib
import importlib
import inspect
import itertools
import os
import pickle
import pkgutil
import re
import shutil
import sys
import tempfile
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import lazy
from ..protocol import Discover
from ..server import traceback_of
from .case import Case, Failed, Measure, Skipped

if TYPE_CHECKING:
    from .reach import Reach

_TIMED = re.compile(r"time_.+|Time[A-Z_].+")
_RAW = re.compile(r"timeraw_.+|Timeraw[A-Z_].+")
_UNTIMED = re.compile(r"(mem|peakmem|track)_.+|(Mem|PeakMem|Track)[A-Z_].+")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
# It imports little, since such benchmarks mostly time imports.
_RAW_TIMER = """
import sys, time, timeit
number, path = int(sys.argv[1]), sys.argv[2]
statement, setup = sys.stdin.buffer.read().decode().split("\\0")
cpu = []
def timer(wall=time.perf_counter, process=time.process_time):
    cpu.append(process())
    return wall()
wall_s = timeit.timeit(statement, setup, timer, number)
with open(path, "w") as file:
    print(wall_s / number, (cpu[1] - cpu[0]) / number, file=file)
"""


class _Benchmark(NamedTuple):
    module: ModuleType
    owner: type | None
    function: str
    is_raw: bool
    parameters: tuple[Any, ...] = ()

    def sources(self) -> list[Any]:
        """Where asv looks for attributes, the most specific first."""
        if self.owner is None:
            return [getattr(self.module, self.function), self.module]
        instance = self.owner()
        return [getattr(instance, self.function), instance, self.module]


def _first(sources: list[Any], name: str, default: Any = None) -> Any:
    values = (getattr(source, name, None) for source in sources)
    return next((value for value in values if value is not None), default)


def _hooks(sources: list[Any], name: str) -> list[Any]:
    """Those of every source. asv also takes `setUp` for `setup`."""
    found = (getattr(source, key) for source in sources for key in dir(source) if key.lower() == name)
    return [hook for hook in found if hook is not None]


def _labelled(values: list[Any]) -> Iterator[tuple[str, Any]]:
    """Values that print alike are numbered."""
    labels = [_ADDRESS.sub("", repr(value)) for value in values]
    counts, seen = Counter(labels), Counter[str]()
    for label, value in zip(labels, values, strict=True):
        yield f"{label} ({seen[label]})" if counts[label] > 1 else label, value
        seen[label] += 1


def _combinations(sources: list[Any]) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Each with the end of its name."""
    lists = list(_first(sources, "params", []))
    if lists and not isinstance(lists[0], list | tuple):
        lists = [lists]
    for pairs in itertools.product(*(_labelled(list(values)) for values in lists)):
        labels = ", ".join(label for label, _ in pairs)
        yield f"({labels})" if pairs else "", tuple(value for _, value in pairs)


def _functions(module: ModuleType) -> Iterator[tuple[type | None, str, Any]]:
    """Imported and inherited ones count too, if they are written in Python."""
    for name, value in list(vars(module).items()):
        if name.startswith("_"):
            continue
        if inspect.isfunction(value):
            yield None, name, value
        elif inspect.isclass(value) and not inspect.isabstract(value):
            for key, member in inspect.getmembers(value):
                if inspect.isfunction(member) or inspect.ismethod(member):
                    yield value, key, member


def _takes_nothing(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    return not inspect.ismethod(function)


def _cache_key(make: Callable[[], Any]) -> str:
    """All benchmarks that have the same `setup_cache`, as by inheritance, share its result."""
    code = getattr(inspect.unwrap(make), "__code__", None)
    return f"{make.__module__}:{code.co_firstlineno if code else type(make).__qualname__}"


class _PackageFinder:
    """Finds the package of benchmarks ahead of any other of its name."""

    def __init__(self, folder: str) -> None:
        self.parent, self.name = os.path.split(folder)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self.parent]) if name == self.name else None


class AsvSuite:
    def __init__(self, request: Discover, reach: "Reach | None") -> None:
        self.options, self.wanted, self.scratch = request.options, request.paths, request.scratch
        configuration_folder, folder = self.options
        self.reach = reach
        self.benchmarks: dict[str, _Benchmark] = {}
        self.files: set[str] = set()
        self.broken: dict[str, str] = {}
        self.homes: dict[str, str] = {}
        self.left_out: dict[str, str] = {}
        self.failed_caches: dict[str, str] = {}
        os.environ.update(ASV="true", ASV_CONF_DIR=configuration_folder)
        finder = _PackageFinder(folder)
        sys.meta_path.insert(0, finder)
        # asv installs the project, and what merely lies beside the benchmarks hides no module.
        if any(os.path.exists(os.path.join(finder.parent, name)) for name in ("pyproject.toml", "setup.py")):
            sys.path.insert(0, finder.parent)
        else:
            if sys.path[0] == finder.parent:
                del sys.path[0]
            sys.path.append(finder.parent)
        self._load(finder.name, folder)
        self.names = list(self.benchmarks)

    def _load(self, name: str, path: str) -> None:
        """A module, or a package and all below it, as far as they are wanted."""
        if not any(f"{file}/".startswith(f"{path}/") for file in self.wanted):
            return
        try:
            module = importlib.import_module(name)
            if module.__file__ in self.wanted:
                self._add(module, str(module.__file__))
        except (Exception, SystemExit) as error:
            self.broken[name], self.homes[name] = traceback_of(error), path
            return
        for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
            self._load(
                f"{name}.{child.name}", os.path.join(path, child.name + ("" if child.ispkg else ".py"))
            )

    def _add(self, module: ModuleType, file: str) -> None:
        prefix, named = module.__name__.split(".", 1)[1:], dict[str, Any]()
        for owner, key, function in _functions(module):
            chosen = getattr(function, "benchmark_name", None)
            chosen = chosen if isinstance(chosen, str) else None
            kind = (chosen or key).rpartition(".")[2]
            name = chosen or ".".join([*prefix, *([owner.__name__, key] if owner else [function.__name__])])
            if _UNTIMED.fullmatch(kind):
                self.left_out[name] = "tare check compares times, and runs no mem_, peakmem_ or track_."
            if not (_TIMED.fullmatch(kind) or _RAW.fullmatch(kind)):
                continue
            # Functions from one factory have one name, under which asv would run only one of them.
            if not owner and named.setdefault(name, function) is not function:
                name = ".".join([*prefix, key])
            self.files.add(os.path.realpath(file))
            benchmark = _Benchmark(module, owner, key, is_raw=bool(_RAW.fullmatch(kind)))
            for ending, values in _combinations(benchmark.sources()):
                self.benchmarks.setdefault(name + ending, benchmark._replace(parameters=values))
                self.homes.setdefault(name + ending, file)

    def shared(self, name: str) -> set[str]:
        make = _first(self.benchmarks[name].sources(), "setup_cache")
        return {_cache_key(make)} if make else set()

    def forget(self) -> None:
        """Each run unpickles a copy of its own."""

    def _make_cache(self, sources: list[Any], folder: str) -> None:
        from ..seeds import seeded

        make = _first(sources, "setup_cache")
        key = _cache_key(make)
        if key not in self.failed_caches:
            shutil.rmtree(folder, ignore_errors=True)
            os.mkdir(folder)
            watching = self.reach.noting(key) if self.reach else contextlib.nullcontext()
            try:
                # Both revisions must get the same data.
                with watching, seeded(), contextlib.chdir(folder):
                    for setup in filter(_takes_nothing, _hooks(sources, "setup")[::-1]):
                        setup()
                    value = make()
                    with open("cache.draft", "wb") as file:
                        pickle.dump(value, file)
                    os.rename("cache.draft", "cache.pickle")
                return
            except Exception as error:
                self.failed_caches[key] = traceback_of(error)
        raise Failed(self.failed_caches[key])

    @contextlib.contextmanager
    def _in_own_folder(self, benchmark: _Benchmark, make: Any) -> Iterator[tuple[Any, ...]]:
        """An empty one, or that in which `setup_cache` ran for all workers. Gives a copy of its result."""
        if not make:
            scratch = tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True)
            with scratch as folder, contextlib.chdir(folder):
                yield ()
            return
        folder = os.path.join(self.scratch, hashlib.sha256(_cache_key(make).encode()).hexdigest()[:16])
        if not os.path.exists(os.path.join(folder, "cache.pickle")):
            self._make_cache(benchmark.sources(), folder)
        with contextlib.chdir(folder):
            with open("cache.pickle", "rb") as file:
                value = pickle.load(file)
            yield () if value is None else (value,)

    def run(self, name: str, measure: Measure | None) -> None:
        benchmark = self.benchmarks[name]
        sources = benchmark.sources()
        skipped = _first(sources, "skip_params", [])
        if getattr(sources[0], "skip_benchmark", False) or benchmark.parameters in skipped:
            raise Skipped("it is marked to be skipped")
        setups, teardowns = _hooks(sources, "setup")[::-1], _hooks(sources, "teardown")
        with self._in_own_folder(benchmark, _first(sources, "setup_cache")) as cached:
            arguments = (*cached, *benchmark.parameters)
            call, is_used = functools.partial(sources[0], *arguments), False

            def each(hooks: list[Any]) -> None:
                for hook in hooks:
                    hook(*arguments)

            def afresh() -> Callable[[], Any]:
                nonlocal is_used
                if is_used:
                    each(teardowns + setups)
                is_used = True
                return call

            try:
                each(setups)
            except NotImplementedError as reason:
                with contextlib.suppress(Exception):
                    each(teardowns)
                raise Skipped(str(reason) or "its setup raises NotImplementedError") from None
            try:
                # Whatever its `number`, a benchmark with a set-up gets it before every call.
                case = Case(call, afresh if setups or teardowns else None, pauses_gc=True)
                case = self._raw(call, sources) if benchmark.is_raw else case
                if measure:
                    measure(case)
                else:
                    lazy.force(case.call())
            except NotImplementedError as reason:
                if not any(kind.__name__ == "SkipNotImplemented" for kind in type(reason).__mro__):
                    raise
                raise Skipped(str(reason)) from None
            finally:
                each(teardowns)

    def _raw(self, source: Callable[[], Any], sources: list[Any]) -> Case:
        """The code that a `timeraw_` returns is timed inside a new interpreter."""
        import subprocess

        path = os.path.join(self.scratch, f"times-{os.getpid()}")
        command = [sys.executable, "-c", _RAW_TIMER, str(int(_first(sources, "number", 1)) or 1), path]
        extra = {str(name): str(value) for name, value in _first(sources, "env", {}).items()}

        def call() -> None:
            code = source()
            text = "\0".join(map(textwrap.dedent, code if isinstance(code, tuple) else (code, "")))
            done = subprocess.run(command, input=text.encode(), env=os.environ | extra, capture_output=True)
            if done.returncode:
                raise Failed(done.stderr.decode(errors="replace"))

        def times() -> tuple[float, float]:
            with open(path) as file:
                wall_s, cpu_s = map(float, file.read().split())
            return wall_s, cpu_s

        return Case(call, lambda: call, own_times=times)
