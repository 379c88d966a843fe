"""What one untimed call shows about a callable: which code it runs, and which data it changes."""

import contextlib
import dis
import functools
import hashlib
import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from types import (
    BuiltinFunctionType,
    CodeType,
    FrameType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from .frames import taken_apart
from .lazy import is_deferred, is_mapped
from .protocol import Reply
from .seeds import seeded
from .trace import watch

_OWN_FILES = os.path.dirname(__file__) + os.sep
_FORWARDING = ("LOAD", "CALL", "PRECALL", "RETURN_VALUE", "RESUME", "PUSH_NULL", "COPY_FREE_VARS", "NOP")
_UNKNOWN = object()
_FREE_BYTES = 4 << 20


def _summary(value: Any, depth: int = 2) -> object:
    """Enough of a value to tell it from most others, and the same in every process."""
    if isinstance(value, str | bytes):
        return len(value), value[:200]
    if value is None or isinstance(value, int | float | complex | range):
        return hex(value) if type(value) is int else repr(value)
    if isinstance(value, FunctionType):
        return _summary(value.__code__)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_summary(constant) for constant in value.co_consts]
    if isinstance(value, type | BuiltinFunctionType | ModuleType):
        return value.__name__
    if depth == 0:
        return type(value).__name__
    if isinstance(value, functools.partial):
        return _summary((value.func, value.args, value.keywords), depth + 1)
    if isinstance(value, MethodType):
        return _summary((value.__func__, value.__self__), depth + 1)
    if isinstance(value, set | frozenset):
        return len(value), sorted(repr(_summary(item, 0)) for item in value) if len(value) < 50 else None
    if isinstance(value, dict):
        return len(value), [_summary(item, depth) for item in islice(value.items(), 20)]
    if isinstance(value, list | tuple):
        return len(value), [_summary(item, depth - 1) for item in value[:20]]
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.ndarray | numpy.ufunc):
        return repr(value) if callable(value) else (str(value.dtype), value.shape, value.flat[:20].tobytes())
    return type(value).__name__, _summary(getattr(value, "__dict__", None), depth - 1)


def _describe(frame: FrameType) -> object:
    """A function as it starts, with the values of its names: names alone may have been bound again.

    One that only passes the call on to other Python code has no description.
    """
    steps: list[tuple[str, object]] = []
    callee = value = _UNKNOWN
    for step in dis.get_instructions(frame.f_code):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
            steps.pop()
            value = vars(value).get(step.argval, step.argval)
        elif step.opname == "LOAD_GLOBAL":
            value = frame.f_globals.get(step.argval, step.argval)
        elif step.opname == "LOAD_DEREF":
            value = frame.f_locals.get(step.argval)
        else:
            value = _UNKNOWN
            if step.opname not in ("RESUME", "PUSH_NULL", "COPY_FREE_VARS"):
                steps.append((step.opname, _summary(step.argval)))
            continue
        callee = callee if steps else value
        steps.append(("LOAD", _summary(value)))
    is_plain = all(name.startswith(_FORWARDING) for name, _ in steps)
    if (
        is_plain
        and isinstance(callee, FunctionType)
        and sum(name.startswith("CALL") for name, _ in steps) == 1
    ):
        return None
    return steps, [_summary(frame.f_locals.get(name)) for name in frame.f_code.co_varnames]


class _CodeRun:
    """A digest of the Python code that runs in a block, and of the arguments with which it starts."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.seen = set() if isinstance(function, FunctionType) else {repr(_summary(function))}
        self.is_complete = True

    def __enter__(self) -> None:
        self.stop = watch(self.started)

    def __exit__(self, *_: object) -> None:
        if self.stop:
            self.stop()

    def started(self, frame: FrameType) -> bool:
        try:
            if not frame.f_code.co_filename.startswith((_OWN_FILES, "<frozen")):
                self.seen.add(repr(_describe(frame)))
        except Exception:
            # Looking at a half-built object can fail, and must not fail the call.
            self.is_complete = False
        return False

    def digest(self) -> str | None:
        seen = sorted(self.seen - {"None"})
        is_known = seen and self.stop and self.is_complete
        return hashlib.sha256(ascii(seen).encode()).hexdigest() if is_known else None


class _Hasher:
    """Takes the pickle of a value. Without a memo that follows every path, of which there may be too many."""

    def __init__(self, value: Any) -> None:
        self.hash = hashlib.sha256()
        self.value = value
        self.size = 0
        self.limit = 0

    def write(self, data: Any) -> None:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data)
        self.hash.update(view)
        self.size += view.nbytes
        if self.size > _FREE_BYTES:
            self.limit = self.limit or _FREE_BYTES + 20 * _size_with_memo(self.value)
            if self.size > self.limit:
                raise pickle.PicklingError("too densely linked")


def _size_with_memo(value: Any) -> int:
    sizes: list[int] = []
    sink: Any = SimpleNamespace(write=lambda data: sizes.append(memoryview(data).nbytes))
    _DataPickler(sink, 5).dump(value)
    return sum(sizes)


class _DataPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """What caches parts of itself as it is used goes by its values, or not at all if it has none yet."""
        if is_deferred(value):
            return tuple, ()
        if str(type(value).__module__).startswith("xarray.") and (found := taken_apart(value, False)):
            return tuple, (tuple(found),)
        return NotImplemented


def _content(value: Any) -> bytes | None:
    """A digest of a value's data, where that can be had without using it up or reading a mapped file."""
    if isinstance(value, Iterator) or is_mapped(value):
        return None
    hasher = _Hasher(value)
    pickler = _DataPickler(hasher, 5)
    pickler.fast = True  # No memo, which would depend on reference counts.
    try:
        pickler.dump(value)
    except Exception:
        return None
    return hasher.hash.digest()


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _shared_data(function: Any) -> dict[str, Any]:
    """The mutable data that all calls share, as far as the callable and its module's helpers name it."""
    found: dict[str, Any] = {}
    visited: dict[int, Any] = {}
    pending = [("self", function)]
    homes: list[dict[str, Any]] = []
    while pending:
        name, value = pending.pop()
        if id(value) in visited:
            continue
        visited[id(value)] = value
        if isinstance(value, functools.partial):
            pending += [("a bound argument", item) for item in value.args]
            pending += [*value.keywords.items(), (name, value.func)]
        elif isinstance(value, MethodType | BuiltinFunctionType):
            pending += [("self", value.__self__), (name, getattr(value, "__func__", None))]
        elif isinstance(value, FunctionType):
            homes = homes or [value.__globals__]
            code = value.__code__
            with contextlib.suppress(ValueError):
                pending += zip(
                    code.co_freevars, [c.cell_contents for c in value.__closure__ or ()], strict=True
                )
            pending += zip(
                reversed(code.co_varnames[: code.co_argcount]),
                reversed(value.__defaults__ or ()),
                strict=False,
            )
            if value.__globals__ is homes[0]:
                pending += [(name, homes[0][name]) for name in _names(code) if name in homes[0]]
        elif isinstance(value, list | dict | set | bytearray | deque) or hasattr(type(value), "__array__"):
            found[name] = value
        elif name == "self" and not isinstance(value, ModuleType | type):
            pending += [(f"self.{field}", item) for field, item in getattr(value, "__dict__", {}).items()]
    return found


class DryRun:
    """Made before a call with `arguments`, and asked after it."""

    def __init__(
        self, function: Callable[..., object], make_arguments: Callable[[], tuple[Any, ...]]
    ) -> None:
        self.make_arguments = make_arguments
        with seeded():
            self.arguments = make_arguments()
        self.shared = _shared_data(function)
        self.before = [(value, _content(value)) for value in [*self.arguments, *self.shared.values()]]
        self.code = _CodeRun(function)

    def findings(self) -> Reply:
        changed = {id(value) for value, was in self.before if was != _content(value)}
        numbered = {f"argument {number}": value for number, value in enumerate(self.arguments, 1)}
        reused = set(map(id, self.make_arguments())) if changed else set()
        shared = self.shared | {name: value for name, value in numbered.items() if id(value) in reused}
        return {
            "code": self.code.digest(),
            "changed_shared": sorted(name for name, value in shared.items() if id(value) in changed),
            "changed_fresh": [name for name, value in numbered.items() if id(value) in changed - reused],
        }
