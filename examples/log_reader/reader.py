"""Turns a log of a JSON header and raw tensors into a serialised `SequenceExample`, in four ways."""

import ctypes
import functools
import io
import json
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from schema import SequenceExample

OBSERVATIONS = 1 if os.environ.get("TARE_SMALL") else 8
C_TYPES: dict[str, Any] = {"float32": ctypes.c_float, "int64": ctypes.c_int64}
FORMATS: dict[str, Any] = {"float32": "f", "int64": "q"}


@functools.cache
def make_log(size: int) -> tuple[bytes]:
    """A log whose tensors have `size` elements each."""
    rng = np.random.default_rng(0)
    features = [
        {"name": name, "dtype": dtype, "size": size}
        for name, dtype in [("cost", "float32"), ("ids", "int64")]
    ]
    parts = [json.dumps({"features": features}).encode() + b"\n"]
    for number in range(OBSERVATIONS):
        parts.append(json.dumps({"observation": number}).encode() + b"\n")
        parts += [rng.random(size, np.float32).tobytes(), rng.integers(1, 1 << 20, size).tobytes(), b"\n"]
    return (b"".join(parts),)


class Tensor:
    """Typed access to raw bytes, an element at a time."""

    def __init__(self, data: bytes, dtype: str) -> None:
        self.data, self.dtype = data, dtype
        self.view = ctypes.cast(ctypes.c_char_p(data), ctypes.POINTER(C_TYPES[dtype]))
        self.length = len(data) // ctypes.sizeof(C_TYPES[dtype])

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Any:
        if index >= self.length:
            raise IndexError(index)
        return self.view[index]


def fill_by_element(numbers: Any, tensor: Tensor) -> None:
    numbers.value.extend(tensor)


def fill_from_view(numbers: Any, tensor: Tensor) -> None:
    numbers.value.extend(np.frombuffer(tensor.data, tensor.dtype))


def fill_from_list(numbers: Any, tensor: Tensor) -> None:
    numbers.value.extend(memoryview(tensor.data).cast(FORMATS[tensor.dtype]).tolist())


def fill_from_wire(numbers: Any, tensor: Tensor) -> None:
    """Has protobuf parse a packed field, so that no element becomes a Python object."""
    if tensor.length < 500:
        return fill_from_list(numbers, tensor)
    packed = tensor.data if tensor.dtype == "float32" else varints(np.frombuffer(tensor.data, np.uint64))
    numbers.MergeFromString(b"\x0a" + varints(np.array([len(packed)], np.uint64)) + packed)


def varints(values: Any) -> bytes:
    """All as wide as the largest needs: parsers accept the padding, and serialising drops it."""
    width = max(-(-int(values.max()).bit_length() // 7), 1)
    groups = np.empty((len(values), width), np.uint8)
    for place in range(width):
        groups[:, place] = (values >> 7 * place).astype(np.uint8) | 0x80
    groups[:, -1] &= 0x7F
    return groups.tobytes()


def convert(log: bytes, fill: Callable[[Any, Tensor], None]) -> bytes:
    file, example = io.BytesIO(log), SequenceExample()
    features = json.loads(file.readline())["features"]
    while file.readline():
        for spec in features:
            data = file.read(spec["size"] * ctypes.sizeof(C_TYPES[spec["dtype"]]))
            feature = example.feature_lists.feature_list[spec["name"]].feature.add()
            numbers = feature.float_list if spec["dtype"] == "float32" else feature.int64_list
            fill(numbers, Tensor(data, spec["dtype"]))
        file.readline()
    return bytes(example.SerializeToString(deterministic=True))


def original(log: bytes) -> bytes:
    return convert(log, fill_by_element)


def numpy_view(log: bytes) -> bytes:
    return convert(log, fill_from_view)


def plain_list(log: bytes) -> bytes:
    return convert(log, fill_from_list)


def wire(log: bytes) -> bytes:
    return convert(log, fill_from_wire)
