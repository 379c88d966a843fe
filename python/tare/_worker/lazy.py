"""Makes a lazy result do its work, so that the work falls inside the clock."""

import functools
import mmap
import sys
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from importlib.util import find_spec
from io import IOBase
from operator import methodcaller
from typing import Any

from .protocol import Evaluation

_PLAIN = frozenset({int, float, complex, str, bytes, bool, type(None)})
_loop: Any = None

drain = deque[object](maxlen=0).extend


def is_instance(value: Any, module: str, *names: str) -> bool:
    """`isinstance` for a package that may not be installed, and is not imported just for this."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, name, ()) for name in names))


def wait(awaitable: Awaitable[Any]) -> Any:
    """Runs a coroutine on a loop of its own, even where another loop is running, as in a notebook."""
    import asyncio

    global _loop
    _loop = _loop or asyncio.new_event_loop()
    outer = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        return _loop.run_until_complete(awaitable)
    finally:
        asyncio._set_running_loop(outer)


def close_loop() -> None:
    global _loop
    if _loop is not None:
        _loop.close()
    _loop = None


async def _collect(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


def _computer(value: Any) -> Callable[[Any], Any] | None:
    """What runs a library's lazy frame, array or query."""
    kind: Any = type(value)
    return _computer_of(kind)


@functools.lru_cache(1024)
def _computer_of(kind: type) -> Callable[[Any], Any] | None:
    for base in kind.__mro__:
        if compute := _COMPUTERS.get((str(base.__module__).split(".")[0].lstrip("_"), base.__name__)):
            return compute
    # Those of xarray have the same two methods, also for what is still in a file.
    return methodcaller("compute") if hasattr(kind, "__dask_graph__") else None


def is_deferred(value: Any) -> bool:
    """Whether it is a library's frame, array or query that has not been computed."""
    if is_instance(value, "xarray", "Variable"):
        return not value._in_memory
    if is_instance(value, "xarray", "DataArray"):
        return any(map(is_deferred, [value.variable, *value.coords.variables.values()]))
    if is_instance(value, "xarray", "Dataset"):
        return any(map(is_deferred, value.variables.values()))
    if is_instance(value, "xarray", "DataTree"):
        return any(is_deferred(node.to_dataset()) for node in value.subtree)
    return _computer(value) is not None


def _fetch(relation: Any) -> Any:
    return relation.to_arrow_table() if find_spec("pyarrow") else relation.fetchall()


# By package and class, since none is imported for this.
_COMPUTERS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("polars", "LazyFrame"): methodcaller("collect"),
    ("pyarrow", "RecordBatchReader"): methodcaller("read_all"),
    ("pyarrow", "Scanner"): methodcaller("to_table"),
    ("pyarrow", "Dataset"): methodcaller("to_table"),
    ("duckdb", "DuckDBPyRelation"): _fetch,
}


def resolved(value: Any) -> Any:
    """What a coroutine, a future, an asynchronous iterator or a query stands for, or else the value."""
    if (compute := _computer(value)) and is_deferred(value):
        return compute(value)
    if isinstance(value, Awaitable):
        return wait(value)
    if isinstance(value, AsyncIterator):
        return wait(_collect(value))
    futures = sys.modules.get("concurrent.futures")
    return value.result() if futures and isinstance(value, futures.Future) else value


def is_stream(value: Any) -> bool:
    """Whether the value is an iterator that can be read to its end."""
    if isinstance(value, IOBase):
        return not value.closed and value.readable()
    return isinstance(value, Iterator)


def is_mapped(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    while isinstance(value, memoryview) or (numpy and isinstance(value, numpy.ndarray)):
        value = value.obj if isinstance(value, memoryview) else value.base
    return isinstance(value, mmap.mmap) and not value.closed


def _touch(value: Any) -> None:
    """Reads every page that a view of a memory map covers, and copies as little as it can."""
    if isinstance(value, memoryview | mmap.mmap):
        view = memoryview(value)
        pages = view.cast("B")[:: mmap.PAGESIZE] if view.c_contiguous and view.nbytes else view
        pages.tobytes()
        view[-1:].tobytes()
        return
    numpy = sys.modules["numpy"]
    array = numpy.asarray(value)
    if array.flags.forc:
        flat = array.ravel("K").view("u1")
        flat[:: mmap.PAGESIZE].tobytes()
        flat[-1:].tobytes()
    else:
        numpy.count_nonzero(array)


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, list | tuple | deque):
        return value
    # An xarray Dataset is a mapping too, which makes its values anew.
    if isinstance(value, Mapping) and not _computer(value):
        return value.values()
    return [getattr(value, name, None) for name in getattr(type(value), "__dataclass_fields__", ())]


def force(value: Any, seen: dict[int, Any] | None = None, depth: int = 0) -> bool:
    """Forces all that is lazy in a value, and says whether anything was. `seen` keeps its ids alive."""
    if type(value) in _PLAIN or depth > 100 or (seen and id(value) in seen):
        return False
    if is_mapped(value):
        _touch(value)
        return True
    if is_instance(value, "torch", "Tensor") and value.is_cuda:
        # The call has only queued its kernels.
        sys.modules["torch"].cuda.synchronize(value.device)
        return True
    if (result := resolved(value)) is not value:
        force(result, seen, depth)
        return True
    if is_stream(value):
        # Each item gets a `seen` of its own, so that none is held longer than it is needed.
        _force_each(value, None, depth + 1)
        return True
    parts = _parts(value)
    if _PLAIN.issuperset(map(type, parts)):
        return False
    seen = seen or {}
    seen[id(value)] = value
    return _force_each(parts, seen, depth + 1)


def _force_each(values: Iterable[Any], seen: dict[int, Any] | None = None, depth: int = 0) -> bool:
    found = False
    for value in values:
        if type(value) not in _PLAIN:
            found |= force(value, seen, depth)
    return found


def evaluation(value: Any) -> Evaluation:
    """Forces a value, and names the cheapest way to do the same for others like it."""
    if isinstance(value, Awaitable):
        return "force" if force(wait(value)) else "await"
    if is_stream(value) and not _computer(value):
        return "force" if _force_each(value) else "drain"
    return "force" if force(value) else "plain"
