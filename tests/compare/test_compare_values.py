"""What callables return: when it counts as the same, where it differs, and that it is forced."""

import array
import asyncio
import collections
import dataclasses
import datetime
import threading
import time

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import tare
from comparing import ONCE, compare
from google.protobuf import descriptor_pb2


@dataclasses.dataclass
class Point:
    x: float
    note: str = dataclasses.field(default="", compare=False)


class Plain:
    def __init__(self, value):
        self.value = value


def message(number):
    return descriptor_pb2.DescriptorProto(name="m", field=[{"number": 1}, {"number": number}])


def frame(value):
    return pd.DataFrame({"name": ["a", None], "when": pd.to_datetime([0, None]), "score": [1.0, value]})


def cycle():
    items = [1]
    items.append(items)
    return items


def check(a, b, **options):
    result = tare.compare(lambda: a, lambda: b, runs=1, round_calls=1, **options)
    return result.output, result.to_dict()["comparisons"][0]["output_detail"]


GRID = np.arange(6.0).reshape(2, 3)
EQUAL = [
    ({"a": 1, "b": {2, 10}}, collections.defaultdict(int, b={10, 2}, a=np.int64(1))),
    ([float("nan"), 0.0, 10**5000, 1j, "\ud800\t\n"], [np.float64("nan"), -0.0, 10**5000, 1j, "\ud800\t\n"]),
    (GRID, np.asfortranarray(GRID)),
    (GRID[:, ::2], GRID[:, ::2].astype(">f8")),
    (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 3], mask=[0, 1])),
    (np.ones(2, np.longdouble), np.ones(2, np.longdouble) * 1),
    (np.empty((0, 3)), np.zeros((0, 3))),
    (b"abc", memoryview(bytearray(b"abc"))),
    (Point(1.0, "x"), Point(1.0, "y")),
    (frame(2.0), frame(2.0)),
    (message(2), message(2)),
    (scipy.sparse.csr_array(GRID), scipy.sparse.csc_array(GRID)),
    (cycle(), cycle()),
    (Plain([1]), Plain([1])),
]
DIFFERENT = [
    (GRID, GRID + (GRID == 5), "result[1, 2], A has 5.0 and B has 6.0"),
    (GRID, GRID.astype("f4"), "dtype float32"),
    (GRID, GRID.reshape(3, 2), "shape (3, 2)"),
    (np.array([2**62]), np.array([2**62 + 1]), "4611686018427387905"),
    (np.array([1j]), np.array([2j]), "result.imag[0]"),
    (np.array(["a", "b"]), np.array(["a", "c"]), "result[1]"),
    (np.array([(1, 2)], "i4,f2"), np.array([(1, 3)], "i4,f2"), "result['f1'][0]"),
    (np.datetime64("2020-01-01"), np.datetime64("2020-01-02"), "at result,"),
    ({"k": [1, 2]}, {"k": [1, 2, 3]}, "result['k'][2], A has nothing and B has 3"),
    ({"a": 1}, {"b": 1}, "A has result['a'] where B has result['b']"),
    ({1, 2}, {1, 3}, "result{3}"),
    ([1], (1,), "a list and B has a tuple"),
    (1, True, "True"),
    (1, "1", 'the text "1"'),
    (None, 0, "A has None"),
    ("a\nb", "a\nc", "line 2"),
    (b"\0a", b"\0b", "byte 1"),
    (array.array("d", [1]), array.array("d", [2]), "result[0]"),
    (datetime.date(2020, 1, 1), datetime.date(2020, 1, 2), "2020, 1, 2"),
    (Point(1.0), Point(2.0), "result.x"),
    (Plain(1), Plain(2), "result.value"),
    (frame(2.0), frame(3.0), "result['score'][1]"),
    (frame(2.0), frame(2.0).set_axis([0, 5]), "result.index[1]"),
    (message(2), message(3), "result.field[1].number, A has 2 and B has 3"),
]


@pytest.mark.parametrize(("a", "b"), EQUAL, ids=range(len(EQUAL)))
def test_equal_values(a, b):
    assert check(a, b) == ("identical", None)


@pytest.mark.parametrize(("a", "b", "place"), DIFFERENT, ids=range(len(DIFFERENT)))
def test_the_first_difference_is_located(a, b, place):
    output, detail = check(a, b)
    assert output == "different" and place in detail


def test_tolerance():
    a, b = ([GRID + error, frame(2 + error), Point(error), f"{1 + error}"] for error in (0.0, 1e-9))
    assert check(a, b, atol=1e-6)[0] == "close"
    assert "result[0][0, 0]" in check(a, b, rtol=1e-6)[1]
    assert check(np.array([np.inf]), np.array([1e308]), rtol=1)[0] == "different"


def test_what_cannot_be_looked_into_is_not_called_identical():
    output, detail = check([1, threading.Lock()], [1, threading.Lock()])
    assert output == "unchecked" and "result[1] is a lock" in detail
    assert check(None, None)[0] == "unchecked"


def test_a_cache_that_is_right_only_once():
    once = iter([1, 2])
    result = tare.compare(lambda: [1, 2], lambda: list(once), runs=1)
    assert result.verdict == "refused"


def test_npy_files_are_compared_as_arrays(sh):
    sh.write(
        "v.py",
        """
        import numpy as np
        def a(): np.save("out.npy", [[1.0, 2.0]])
        def b(): np.save("out.npy", [[1.0, 2.000001]])
    """,
    )
    words = ["v.py:a", "v.py:b", "--check-file", "out.npy", *ONCE]
    assert "out.npy[0, 1]" in compare(sh, *words, code=1)["output_detail"]
    assert compare(sh, *words, "--rtol", 1e-3)["output"] == "close"


def slowly():
    time.sleep(0.005)
    yield 1


async def coroutine():
    await asyncio.sleep(0.006)
    return [1]


async def asynchronous_generator():
    yield (await coroutine())[0]


@pytest.mark.parametrize(
    ("lazy", "eager"),
    [
        (slowly, [1]),
        (coroutine, [1]),
        (asynchronous_generator, [1]),
        (lambda: {"k": (slowly(),)}, {"k": ([1],)}),
        (lambda: (slowly() for _ in "x"), [[1]]),
        (lambda: Point(coroutine()), Point([1])),
    ],
)
def test_lazy_results_are_forced_inside_the_clock(lazy, eager):
    result = tare.compare(lambda: eager, lazy, runs=1, round_calls=1)
    assert result.output == "identical"
    assert result.variants[1]["wall_s"]["min"] >= 0.005


def test_memory_maps_are_read(sh):
    np.save(sh.folder / "data.npy", np.ones((1 << 19, 8)))
    sh.write(
        "v.py",
        """
        import mmap, numpy as np
        def whole(): return np.load("data.npy", mmap_mode="r")
        def column(): return [whole()[:, 3]]
        def raw():
            with open("data.npy") as file: return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    """,
    )
    result = compare(
        sh, "v.py:whole", "v.py:column", "--reference", "v.py:raw", "--no-check", "--memory", *ONCE
    )
    assert all(variant["used_bytes"] > 30 << 20 for variant in result["variants"])


GRAPHS = """
    class Node: pass
    def doubled():
        x = []
        for _ in range(60): x = [x, x]
        return x
    def linked():
        nodes = [Node() for _ in range(30)]
        for node in nodes: node.others = nodes[:]
        return nodes[0]
    SHARED = doubled()
    def shared(): return SHARED
    def plain(): return 1
    def repeated(): return [{"a": ["x" * 1000]}] * 20_000
    def copied(): return [{"a": ["x" * 1000]} for _ in range(20_000)]
"""


@pytest.mark.parametrize(("a", "b"), [("linked", "linked"), ("plain", "shared")])
def test_a_densely_linked_result_is_left_unchecked(sh, a, b):
    sh.write("v.py", GRAPHS)
    result = compare(sh, f"v.py:{a}", f"v.py:{b}", *ONCE)
    assert result["output"] == "unchecked" and "too many paths" in result["output_detail"]


def test_mere_sharing_does_not_count(sh):
    sh.write("v.py", GRAPHS)
    assert compare(sh, "v.py:repeated", "v.py:copied", *ONCE)["output"] == "identical"
