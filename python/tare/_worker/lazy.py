"""Makes a lazy result do its work, so that the work falls inside the clock."""

import mmap
import sys
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Iterable, Iterator, Mapping
from io import IOBase
from typing import Any

from .protocol import Forcing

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


def resolved(value: Any) -> Any:
    """What a coroutine, a future or an asynchronous iterator stands for; any other value as it is."""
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
    if isinstance(value, Mapping):
        return value.values()
    return [getattr(value, name, None) for name in getattr(type(value), "__dataclass_fields__", ())]


def force(value: Any, parents: tuple[int, ...] = ()) -> bool:
    """Forces all that is lazy in a value, and says whether anything was."""
    if type(value) in _PLAIN or id(value) in parents or len(parents) > 100:
        return False
    if is_mapped(value):
        _touch(value)
        return True
    if (result := resolved(value)) is not value:
        force(result, parents)
        return True
    if is_stream(value):
        _force_each(value, parents)
        return True
    parts = _parts(value)
    return not _PLAIN.issuperset(map(type, parts)) and _force_each(parts, (*parents, id(value)))


def _force_each(values: Iterable[Any], parents: tuple[int, ...] = ()) -> bool:
    found = False
    for value in values:
        if type(value) not in _PLAIN:
            found |= force(value, parents)
    return found


def forcing(value: Any) -> Forcing:
    """Forces a value, and names the cheapest way to do the same for others like it."""
    if isinstance(value, Awaitable):
        return "force" if force(wait(value)) else "await"
    if is_stream(value):
        return "force" if _force_each(value) else "drain"
    return "force" if force(value) else "plain"
