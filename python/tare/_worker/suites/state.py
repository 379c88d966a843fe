"""Notes the data and the caches that a call can reach, and puts back in place what the call has changed."""

import functools
import io
import operator
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

from ..lazy import is_instance, is_mapped

_PLAIN = frozenset({int, float, complex, str, bytes, bool, type(None)})
_CACHE = type(functools.cache(int))
# Beyond these, noting costs too much. What is nearest to the call comes first.
_MOST_OBJECTS, _MOST_BYTES = 50_000, 256 << 20
# Their objects hold state outside Python, or the test's own.
_CLOSED = (sys.stdlib_module_names - {"collections"}) | {"_pytest", "pluggy", __name__.partition(".")[0]}
_ABSENT = object()


class Change(NamedTuple):
    undo: Callable[[], object]
    # Members were lost or moved. A cache, a log or a counter only adds or rebinds.
    is_loss: bool
    added: int = 0


Watcher = Callable[[], Change | None]


def _watch_sequence(value: Any) -> Watcher:
    kind: Any = list if isinstance(value, list) else deque
    before = list(kind.__iter__(value))

    def undo() -> None:
        kind.clear(value)
        kind.extend(value, before)

    def change() -> Change | None:
        added = kind.__len__(value) - len(before)
        is_kept = added >= 0 and all(map(operator.is_, before, kind.__iter__(value)))
        return None if is_kept and not added else Change(undo, not is_kept, max(added, 0))

    return change


def _watch_set(value: set[Any]) -> Watcher:
    before = set(value)

    def undo() -> None:
        value.clear()
        value.update(before)

    return lambda: None if before == value else Change(undo, not before <= value, len(value - before))


def _watch_mapping(
    read: Callable[[], dict[Any, Any]], put: Callable[[Any, Any], object], remove: Callable[[Any], object]
) -> Watcher:
    """Only the keys that the call changed are put back: a set-up may renew the others."""
    before = read()

    def change() -> Change | None:
        after = read()
        changed = [(key, value) for key, value in before.items() if after.get(key, _ABSENT) is not value]
        added = [key for key in after if key not in before]

        def undo() -> None:
            for key in added:
                remove(key)
            for key, value in changed:
                put(key, value)

        is_loss = any(key not in after or _is_shrunk(value, after[key]) for key, value in changed)
        return Change(undo, is_loss, len(added)) if changed or added else None

    return change


def _is_shrunk(old: Any, new: Any) -> bool:
    """As by `self.rows = sorted(self.rows)`."""
    return (
        type(old) is type(new) and type(old) in (list, tuple, set, dict, deque) and 0 < len(old) >= len(new)
    )


def _watch_dict(value: dict[Any, Any]) -> Watcher:
    def remove(key: Any) -> None:
        value.pop(key, None)

    return _watch_mapping(lambda: dict(dict.items(value)), value.__setitem__, remove)


def _slots(value: Any) -> dict[Any, Any]:
    found = {}
    for kind in type(value).__mro__:
        for slot in vars(kind).values() if "__slots__" in vars(kind) else ():
            if type(slot) is MemberDescriptorType:
                try:
                    found[slot] = slot.__get__(value)
                except AttributeError:
                    continue
    return found


def _watch_slots(value: Any) -> Watcher:
    return _watch_mapping(
        lambda: _slots(value),
        lambda slot, item: slot.__set__(value, item),
        lambda slot: slot in _slots(value) and slot.__delete__(value),
    )


def _watch_buffer(value: Any, content: Callable[[Any], bytes], whole: Any) -> Watcher:
    before = value.copy()
    undo = functools.partial(value.__setitem__, whole, before)
    return lambda: None if content(before) == content(value) else Change(undo, True)


def _watch_stream(value: Any) -> Watcher:
    before = value.tell()
    return lambda: (
        None if value.closed or value.tell() == before else Change(lambda: value.seek(before), True)
    )


def project_modules(root: str) -> Iterator[ModuleType]:
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            file = object.__getattribute__(module, "__dict__").get("__file__")
            if is_project_file(file, root):
                yield module


def is_project_file(file: object, root: str) -> bool:
    return isinstance(file, str) and file.startswith(root + os.sep) and "-packages/" not in file


class State:
    """As it is before a call. The caches of other packages than the project, such as re's, are not in it."""

    def __init__(self, call: Callable[[], Any], root: str) -> None:
        modules = [vars(module) for module in project_modules(root)]
        self._modules = {names.get("__name__") for names in modules}
        self._watchers: list[Watcher] = []
        self._caches: list[tuple[Any, Any]] = []
        self._bytes = 0
        # It cannot be wound back.
        self.has_iterator = False
        # A module's own names are not put back, since imports bind them too.
        seen: dict[int, Any] = {id(names): names for names in modules}
        self._walk([call], seen)
        has_iterator = self.has_iterator
        self._walk([value for names in modules for key, value in names.items() if key[:2] != "__"], seen)
        self.has_iterator = has_iterator
        self.changes: list[Change] = []
        # Those of `functools` that the call used, and those that it filled.
        self.used: list[Any] = []
        self.filled: list[Any] = []

    def _walk(self, roots: list[Any], seen: dict[int, Any]) -> None:
        pending, most = deque(roots), len(seen) + _MOST_OBJECTS
        while pending and len(seen) < most:
            value = pending.popleft()
            if id(value) not in seen:
                seen[id(value)] = value
                try:
                    parts = islice(self._note(value), max(most - len(seen) - len(pending), 0))
                    pending.extend([part for part in parts if type(part) not in _PLAIN])
                except Exception:
                    # Proxies and half-built objects can fail at any look.
                    continue

    def _note(self, value: Any) -> Iterable[Any]:
        """Watches a value, and gives its parts."""
        kind = type(value)
        if kind in _PLAIN or issubclass(kind, ModuleType):
            return
        if kind is _CACHE:
            if getattr(value, "__module__", None) in self._modules:
                self._caches.append((value, value.cache_info()))
                yield value.__wrapped__
        elif kind is FunctionType:
            if value.__module__ in self._modules:
                names = value.__globals__
                yield from [value.__defaults__, value.__kwdefaults__, vars(value), *(value.__closure__ or ())]
                yield from [names[name] for name in value.__code__.co_names if name in names]
        elif kind is CellType:
            yield value.cell_contents
        elif kind is functools.partial:
            yield from [value.func, *value.args, *value.keywords.values()]
        elif kind in (MethodType, BuiltinFunctionType, staticmethod, classmethod, property):
            yield from [getattr(value, name, None) for name in ("__self__", "__func__", "fget")]
        elif issubclass(kind, type):
            yield from list(vars(value).values()) if value.__module__ in self._modules else ()
        else:
            yield from self._note_data(value, kind)

    def _note_data(self, value: Any, kind: type) -> Iterable[Any]:
        members: Iterable[Any] = ()
        if issubclass(kind, list | deque | set):
            self._watchers.append((_watch_set if issubclass(kind, set) else _watch_sequence)(value))
            members = value
        elif issubclass(kind, dict):
            self._watchers.append(_watch_dict(value))
            members = dict.values(value)
        elif issubclass(kind, tuple | frozenset):
            members = value
        elif kind is bytearray and self._has_room(len(value)):
            self._watchers.append(_watch_buffer(value, bytes, slice(None)))
        elif kind.__module__ == "numpy" and is_instance(value, "numpy", "ndarray"):
            if value.flags.writeable and not is_mapped(value) and self._has_room(value.nbytes):
                self._watchers.append(_watch_buffer(value, operator.methodcaller("tobytes"), ...))
        elif kind in (io.BytesIO, io.StringIO, io.BufferedReader, io.TextIOWrapper):
            if value.readable() and value.seekable():
                self._watchers.append(_watch_stream(value))
        elif hasattr(kind, "__next__"):
            self.has_iterator = True
        is_own = kind.__module__ in self._modules
        if is_own or kind is SimpleNamespace or str(kind.__module__).partition(".")[0] not in _CLOSED:
            if slots := _slots(value):
                self._watchers.append(_watch_slots(value))
            yield from slots.values()
            if kind.__dictoffset__:
                yield object.__getattribute__(value, "__dict__")
        yield from members

    def _has_room(self, size: int) -> bool:
        self._bytes += size
        return self._bytes <= _MOST_BYTES

    def compare(self) -> None:
        """Sees what has changed since. Later calls are taken to change the same."""
        for watcher in self._watchers:
            try:
                self.changes += filter(None, [watcher()])
            except Exception:
                continue
        self.used += [cache for cache, before in self._caches if cache.cache_info() != before]
        self.filled += [cache for cache, before in self._caches if cache.cache_info().misses > before.misses]
        self._watchers, self._caches = [], []

    def restore(self, caches: Iterable[Any] = (), only_losses: bool = False) -> None:
        for change in self.changes:
            if change.is_loss or not only_losses:
                change.undo()
        for cache in caches:
            cache.cache_clear()
