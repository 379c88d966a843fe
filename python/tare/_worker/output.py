"""Writes what a callable returned as a stream of records, which the Rust core compares.

A record is a line of `path`, `kind` and `text`, separated by tabs. Equal values give equal records. For the
kinds `text`, `bytes` and `array`, the text starts with the length of the bytes that follow the line.
"""

import array
import enum
import mmap
import numbers
import sys
import types
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from io import BytesIO, StringIO
from typing import Any, BinaryIO

from .frames import Parts, in_row_order, taken_apart
from .lazy import is_deferred, is_instance, is_stream, resolved

_CHUNK_ITEMS = 1 << 17
_MAX_DEPTH = 150
# Their text says all about them, and reads better than their state.
_SHOWN_AS_TEXT = {"datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid"}


def write_output(value: Any, path: str, ignore_order: bool = False) -> str | None:
    """Returns the first part of the value that could not be looked into, if there is one.

    Where it gives up on the whole value, it says why and leaves the file empty.
    """
    with open(path, "wb") as file:
        writer = _Writer(file, ignore_order)
        value = resolved(value)
        try:
            if value is not None:
                writer.walk(value, "result")
        except _TangledError:
            file.truncate(0)
            return "the result's parts refer to each other along too many paths"
    return writer.first_opaque


def _key(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_key, value))})"
    if isinstance(value, frozenset):
        return f"{{{', '.join(sorted(map(_key, value)))}}}"
    return _one_line(repr(value.item() if is_instance(value, "numpy", "generic") else value))


def _one_line(text: str) -> str:
    return text.replace("\t", "\\t").replace("\n", "\\n")


class _TangledError(Exception):
    pass


class _Repeats:
    """A shared part is written for each path to it, so that sharing does not count. This bounds the cost."""

    FREE_BYTES = 16 << 20
    # What a first visit earns for each of its bytes, and for each reference to a known part.
    FACTOR = 20
    REFERENCE_BYTES = 4 << 10

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        # The values are held so that their ids stay theirs.
        self.known: dict[int, Any] = {}
        self.limit: int | None = None
        self.spent = 0
        self.references = 0

    def visit(self, value: Any, path: str, write: Callable[[Any, str], None]) -> None:
        if self.limit is not None:
            if self.file.tell() > self.limit:
                raise _TangledError
            write(value, path)
        elif id(value) in self.known:
            start = self.file.tell()
            self.references += 1
            earned = self.FACTOR * (start - self.spent) + self.REFERENCE_BYTES * self.references
            self.limit = self.FREE_BYTES + earned
            write(value, path)
            self.limit, self.spent = None, self.spent + self.file.tell() - start
        else:
            self.known[id(value)] = value
            write(value, path)

    def passing(self, items: Iterable[Any]) -> Iterator[Any]:
        """Forgets each item of a stream once it is written, since they may not all fit in memory."""
        count = len(self.known)
        for item in items:
            yield item
            while len(self.known) > count:
                self.known.popitem()


class _Writer:
    def __init__(self, file: BinaryIO, ignore_order: bool) -> None:
        self.write = file.write
        self.ignore_order = ignore_order
        self.repeats = _Repeats(file)
        self.parents: list[int] = []
        # An iterator inside an arbitrary object is that object's business, and may never end.
        self.objects_open = 0
        self.first_opaque: str | None = None

    def record(self, path: str, kind: str, text: object) -> None:
        self.write(f"{path}\t{kind}\t{text}\n".encode(errors="backslashreplace"))

    def opaque(self, path: str, title: str) -> None:
        self.record(path, "value", _one_line(title))
        self.first_opaque = self.first_opaque or f"{path} is {title}"

    def blob(self, path: str, kind: str, data: bytes | memoryview) -> None:
        self.record(path, kind, len(data))
        self.write(data)

    def walk(self, value: Any, path: str) -> None:
        kind = type(value)
        if kind is float:
            self.record(path, "float", value)
        elif kind is int:
            self.record(path, "int", value if value.bit_length() < 2000 else hex(value))
        elif kind is str:
            self.blob(path, "text", value.encode(errors="surrogatepass"))
        elif value is None or kind is bool:
            self.record(path, "value", value)
        elif id(value) in self.parents:
            self.record(
                path, "value", f"a cycle of length {len(self.parents) - self.parents.index(id(value))}"
            )
        elif len(self.parents) > _MAX_DEPTH:
            self.opaque(path, f"a value nested over {_MAX_DEPTH} deep")
        else:
            self.parents.append(id(value))
            self.repeats.visit(value, path, self.compound)
            self.parents.pop()

    def compound(self, value: Any, path: str) -> None:
        if not (self.scientific(value, path) or self.scalar(value, path) or self.container(value, path)):
            self.other(value, path)

    def group(self, path: str, title: str, parts: Iterable[tuple[str, Any]]) -> None:
        self.record(path, "value", _one_line(title))
        for step, part in parts:
            self.walk(part, path + step)
        self.record(path, "end", "")

    def fields(self, value: Any, path: str, names: Iterable[str]) -> None:
        parts = ((f".{name}", getattr(value, name, None)) for name in names)
        self.group(path, f"a {type(value).__name__}", parts)

    def scalar(self, value: Any, path: str) -> bool:
        if isinstance(value, enum.Enum) or type(value).__module__.split(".")[0] in _SHOWN_AS_TEXT:
            self.record(path, "value", _key(value))
        elif isinstance(value, bytes | bytearray | mmap.mmap):
            self.blob(path, "bytes", memoryview(value))
        elif isinstance(value, memoryview):
            self.walk(value.tobytes() if value.format == "B" else value.tolist(), path)
        elif isinstance(value, BytesIO | StringIO):
            self.walk(value.getvalue(), path)
        elif isinstance(value, str):
            self.walk(str.__str__(value), path)
        elif isinstance(value, numbers.Integral | float):
            self.walk(float(value) if isinstance(value, float) else int(value), path)
        elif isinstance(value, complex):
            self.fields(value, path, ["real", "imag"])
        elif isinstance(value, type | types.BuiltinFunctionType):
            self.record(path, "value", _one_line(value.__qualname__))
        else:
            return False
        return True

    def container(self, value: Any, path: str) -> bool:
        kind = type(value)
        if hasattr(kind, "__dataclass_fields__"):
            import dataclasses

            self.fields(value, path, [field.name for field in dataclasses.fields(value) if field.compare])
        elif isinstance(value, tuple):
            names = [f".{name}" for name in getattr(kind, "_fields", ())]
            self.group(path, "a tuple", zip(names, value, strict=False) if names else _numbered(value))
        elif isinstance(value, Mapping):
            items = [(f"[{_key(key)}]", item) for key, item in value.items()]
            ordered = items if isinstance(value, OrderedDict) else sorted(items, key=lambda item: item[0])
            self.group(path, "a dict", ordered)
        elif isinstance(value, Set):
            self.group(path, "a set", ((f"{{{key}}}", True) for key in sorted(map(_key, value))))
        elif isinstance(value, Sequence | ValuesView | array.array):
            self.group(path, "a list", _numbered(value))
        elif is_stream(value) and not self.objects_open and not is_deferred(value):
            self.group(path, "a list", _numbered(self.repeats.passing(value)))
        elif not self.objects_open and (result := resolved(value)) is not value:
            self.walk(result, path)
        else:
            return False
        return True

    def scientific(self, value: Any, path: str) -> bool:
        if self.ignore_order and is_instance(value, "pandas", "DataFrame", "Series"):
            value = in_row_order(value)
        if is_instance(value, "numpy.ma", "MaskedArray"):
            self.group(path, "a masked array", [(".mask", sys.modules["numpy.ma"].getmaskarray(value))])
            self.array(value.filled(), path)
        elif is_instance(value, "numpy", "ndarray"):
            self.array(value, path)
        elif is_instance(value, "numpy", "generic"):
            item = value.item()
            stays_numpy = type(item) is type(value) or value.dtype.kind in "mMV"
            self.array(value, path) if stays_numpy else self.walk(item, path)
        elif is_instance(value, "pandas", "DataFrame"):
            columns = [(f"[{_key(name)}]", column.array) for name, column in value.items()]
            self.group(path, "a DataFrame", [(".columns", value.columns), (".index", value.index), *columns])
        elif is_instance(value, "pandas", "Series"):
            self.group(path, "a Series", [(".name", value.name), (".index", value.index), ("", value.array)])
        elif is_instance(value, "pandas", "Index"):
            self.group(path, "an Index", [(".names", list(value.names)), ("", value.to_flat_index().array)])
        elif is_instance(value, "pandas.api.extensions", "ExtensionArray"):
            self.group(path, f"dtype {value.dtype}", [("", value.to_numpy())])
        elif type(value).__module__.startswith("pandas") and sys.modules["pandas"].api.types.is_scalar(value):
            self.record(path, "value", _key(value))
        elif is_instance(value, "google.protobuf.message", "Message"):
            self.message(value, path)
        elif is_instance(value, "scipy.sparse", "sparray", "spmatrix"):
            entries = value.tocoo(copy=True)
            entries.sum_duplicates()
            entries.eliminate_zeros()
            parts = [
                (".row", entries.row.astype("i8")),
                (".col", entries.col.astype("i8")),
                (".data", entries.data),
            ]
            self.group(path, f"a sparse array of shape {value.shape}", parts)
        elif found := value if isinstance(value, Parts) else taken_apart(value, self.ignore_order):
            self.group(path, *found)
        else:
            return False
        return True

    def message(self, value: Any, path: str) -> None:
        from google.protobuf.unknown_fields import UnknownFieldSet  # type: ignore[import-untyped, unused-ignore]

        def unknown(fields: Any) -> list[Any]:
            return [(f.field_number, unknown(f.data) if f.wire_type == 3 else f.data) for f in fields]

        parts = [(f".{field.name}", item) for field, item in value.ListFields()]
        if extra := unknown(UnknownFieldSet(value)):
            parts.append((".<unknown fields>", extra))
        self.group(path, f"a {value.DESCRIPTOR.full_name} message", parts)

    def array(self, value: Any, path: str) -> None:
        value = sys.modules["numpy"].asarray(value)
        dtype = value.dtype.newbyteorder("=") if value.dtype.byteorder in "<>" else value.dtype
        self.record(path, "value", f"an array of dtype {_one_line(str(dtype))}")
        self.record(path, "value", f"shape {value.shape}")
        if dtype.names:
            for name in dtype.names:
                self.array(value[name], f"{path}[{name!r}]")
        elif dtype.kind == "c":
            self.numbers(value.real, f"{path}.real")
            self.numbers(value.imag, f"{path}.imag")
        elif dtype.kind in "biufmM":
            self.numbers(value, path)
        else:
            for index in sys.modules["numpy"].ndindex(value.shape):
                self.walk(value.item(index), f"{path}{list(index)}")

    def numbers(self, value: Any, path: str) -> None:
        kind, size = value.dtype.kind, value.dtype.itemsize
        if kind == "f" and size > 8:
            # A long double has padding, so it goes as its nearest double and the rest.
            self.numbers(value.astype("f8"), path)
            self.numbers((value - value.astype("f8")).astype("f8"), f"{path} beyond a double")
            return
        code = {"b": "u1", "m": "M8", "M": "M8", "f": f"f{max(size, 4)}"}.get(kind, f"{kind}{size}")
        stored = f"<{code.replace('M', 'i')}"
        self.record(path, "array", " ".join(map(str, [value.size * int(code[1:]), code, *value.shape])))
        flat = value.reshape(-1) if value.flags.c_contiguous else value.flat
        for start in range(0, value.size, _CHUNK_ITEMS):
            self.write(flat[start : start + _CHUNK_ITEMS].astype(stored).data)

    def other(self, value: Any, path: str) -> None:
        """Any other object goes by its array, or else by the state that pickle would save."""
        name = type(value).__qualname__
        try:
            if hasattr(type(value), "__array__") and "numpy" in sys.modules:
                parts = [("", sys.modules["numpy"].asarray(value))]
            else:
                parts = _state(value)
        except Exception:
            self.opaque(path, f"a {name}")
            return
        self.objects_open += 1
        self.group(path, f"a {name}", parts)
        self.objects_open -= 1


def _state(value: Any) -> list[tuple[str, Any]]:
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [("", reduced)]
    _, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if isinstance(state, dict) and all(isinstance(name, str) for name in state):
        parts = [(_one_line(f".{name}"), state[name]) for name in sorted(state)]
    else:
        parts = [(".<state>", state)]
    return [*parts, (".<arguments>", arguments), (".<items>", [*(items or ()), *(pairs or ())])]


def _numbered(values: Iterable[Any]) -> Iterable[tuple[str, Any]]:
    return ((f"[{index}]", value) for index, value in enumerate(values))
