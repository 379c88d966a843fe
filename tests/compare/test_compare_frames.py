"""Data frames and tensors as results, lazy ones, and pools that outlive a call."""

import random
import sys
import time
import types

import dask.array
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
import tare
import xarray as xr
from comparing import ONCE, bench, compare, failure

ROWS = {
    "k": [1, 2, None],
    "x": [0.1 + 0.2, None, float("nan")],
    "s": ["a", None, "c"],
    "l": [[0.1 + 0.2], [], None],
}


def checked(a, b, **options):
    result = tare.compare(lambda: a, lambda: b, runs=1, **options)
    assert "input_mutated" not in [warning["code"] for warning in result.warnings]
    return result.output


def in_chunks(library, rows):
    if library == "polars":
        frame = pl.DataFrame(rows)
        return pl.concat([frame[:1], frame[1:]], rechunk=False)
    table = pa.table(rows)
    return pa.concat_tables([table.slice(0, 1), table.slice(1)])


@pytest.mark.parametrize(("library", "make"), [("polars", pl.DataFrame), ("arrow", pa.table)])
def test_tables_go_by_their_values(library, make):
    whole = make(ROWS)
    assert checked(whole, in_chunks(library, ROWS)) == "identical"
    assert checked(whole["x"], in_chunks(library, ROWS)["x"]) == "identical"
    for change in ({"x": [0.3, None, float("nan")]}, {"l": [[0.3], [], None]}):
        assert [checked(whole, make(ROWS | change), rtol=rtol) for rtol in (0, 1e-9)] == [
            "different",
            "close",
        ]
    for change in (
        {"k": [1, 2, 0]},
        {"k": [1.0, 2.0, None]},
        {"x": [0.3, None, None]},
        {"s": ["a", "", "c"]},
        {"t": [1] * 3},
    ):
        assert checked(whole, make(ROWS | change), rtol=1e-9) == "different", change


@pytest.mark.parametrize(
    "make",
    [
        lambda ticks: pl.Series(ticks).cast(pl.Datetime("ns", "UTC")),
        lambda ticks: pl.Series(ticks).cast(pl.Time),
        lambda ticks: pa.array(ticks, pa.timestamp("ns")),
        lambda ticks: pa.array(ticks, pa.time64("ns")),
    ],
)
def test_times_keep_their_nanoseconds_and_get_no_tolerance(make):
    assert checked(make([10**13, None]), make([10**13, None])) == "identical"
    assert checked(make([10**13, None]), make([10**13 + 1, None]), rtol=1e-6) == "different"


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table, pd.DataFrame])
def test_rows_may_come_in_any_order(make):
    rng = random.Random(0)
    rows = [(rng.choice([0.1, 0.7, None]), rng.choice(["a", "b", None]), rng.random()) for _ in range(60)]

    def frame(rows):
        return make(dict(zip("xsy", map(list, zip(*rows, strict=True)), strict=True)))

    shuffled = rng.sample(rows, len(rows))
    blurred = [(x and x * (1 + rng.uniform(-1e-12, 1e-12)), s, y) for x, s, y in shuffled]
    assert checked(frame(rows), frame(shuffled)) == "different"
    assert checked([frame(rows)], [frame(shuffled)], ignore_order=True) == "identical"
    assert checked(frame(rows), frame(blurred), ignore_order=True, rtol=1e-9) == "close"
    crossed = [(x, s, other[2]) for (x, s, _), other in zip(rows, shuffled, strict=True)]
    for others in (crossed, [rows[1], *rows[1:]]):
        assert checked(frame(rows), frame(others), ignore_order=True) == "different"


def test_labels_go_with_their_rows():
    named = pd.Series([1, 2], index=["a", "b"])
    assert checked(named, named[::-1], ignore_order=True) == "identical"
    assert checked(named, pd.Series([2, 1], index=["a", "b"]), ignore_order=True) == "different"


def test_xarray():
    def make(first=0.1 + 0.2, labels=(10, 20), unit="m"):
        return xr.DataArray([first, 1.0], coords={"t": list(labels)}, attrs={"unit": unit}, name="v")

    for form in (lambda array: array, xr.DataArray.to_dataset, lambda array: xr.DataTree(array.to_dataset())):
        others = [make(), make().chunk(1), make(0.3), make(labels=(10, 21)), make(unit="s")]
        found = [checked(form(make()), form(other), rtol=1e-9) for other in others]
        assert found == ["identical", "identical", "close", "different", "different"]


def test_a_change_to_an_xarray_argument_is_noticed():
    def spoil(data):
        data["v"].values[0] += 1

    result = tare.bench(spoil, args=lambda: (xr.Dataset({"v": ("t", [1.0])}),), runs=1)
    assert [warning["code"] for warning in result.warnings] == ["input_mutated"]


def test_tensors(monkeypatch):
    """A stand-in, since torch is too large to install for this."""
    waits = []

    class Tensor:
        is_nested = is_quantized = False
        is_cuda, layout, device = True, "torch.strided", "cuda:0"

        def __init__(self, *values):
            self.array = np.array(values)
            self.dtype, self.shape = self.array.dtype, self.array.shape

        detach = cpu = lambda self: self
        numpy = lambda self, force: self.array  # noqa: E731
        is_floating_point = lambda self: False  # noqa: E731

    torch = types.SimpleNamespace(Tensor=Tensor, cuda=types.SimpleNamespace(synchronize=waits.append))
    monkeypatch.setitem(sys.modules, "torch", torch)
    others = [Tensor(0.1 + 0.2), Tensor(0.3), Tensor([0.3])]
    assert [checked(others[0], other, rtol=1e-9) for other in others] == ["identical", "close", "different"]
    assert tare._worker.lazy.evaluation([others[0]]) == "force" and set(waits) == {"cuda:0"}


def slowly(value):
    time.sleep(0.02)
    return value


def slow_batches():
    yield slowly(pa.record_batch({"x": [1]}))


@pytest.mark.parametrize(
    ("lazy", "eager"),
    [
        (lambda: pl.LazyFrame({"x": [1]}).map_batches(slowly), pl.DataFrame({"x": [1]})),
        (
            lambda: pa.RecordBatchReader.from_batches(pa.schema({"x": "int64"}), slow_batches()),
            pa.table({"x": [1]}),
        ),
        (
            lambda: pyarrow.dataset.Scanner.from_batches(slow_batches(), schema=pa.schema({"x": "int64"})),
            pa.table({"x": [1]}),
        ),
        (lambda: {"a": dask.array.ones(1).map_blocks(slowly, meta=np.ones(0))}, {"a": np.ones(1)}),
        (
            lambda: xr.DataArray(dask.array.ones(1).map_blocks(slowly, meta=np.ones(0))).rename("v"),
            xr.DataArray([1.0], name="v"),
        ),
    ],
    ids=["polars", "reader", "scanner", "dask", "xarray"],
)
def test_a_lazy_frame_is_computed_inside_the_clock(lazy, eager):
    result = tare.compare(lambda: eager, lazy, runs=1)
    assert result.output == "identical" and result.variants[1]["wall_s"]["min"] >= 0.02


def test_a_duckdb_query_is_run():
    connection = duckdb.connect()
    assert checked(pa.table({"x": [0, 1]}), connection.sql("from range(2) t(x)")) == "identical"


def test_the_command_ignores_order_without_numpy(sh):
    sh.write(
        "v.py",
        """
        import sys
        sys.modules["numpy"] = None
        import polars as pl
        def a(): return pl.DataFrame({"k": [1, 2], "x": [0.5, None]})
        def b(): return a().lazy().reverse()
    """,
    )
    assert "result['k'][0], A has 1 and B has 2" in compare(sh, "v.py:a", "v.py:b", code=1)["output_detail"]
    assert compare(sh, "v.py:a", "v.py:b", "--ignore-order", *ONCE)["output"] == "identical"
    assert "sort" in failure(sh, "true", "true", "--ignore-order")


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_cpu_time_includes_a_pool_that_lives_on(sh, method):
    sh.write(
        "pooled.py",
        f"""
        import functools, multiprocessing, time
        def burn(seconds):
            end = time.process_time() + seconds
            while time.process_time() < end: pass
        @functools.cache
        def pool(): return multiprocessing.get_context("{method}").Pool(1)
        def lasting(): pool().map(burn, [0.037])
        def ending():
            child = multiprocessing.get_context("fork").Process(target=burn, args=[0.037])
            child.start(); child.join()
    """,
    )
    for variant in bench(sh, "pooled:lasting", "pooled:ending", "--runs", 2)["variants"]:
        assert 0.037 <= variant["cpu_s"]["min"] < 2 * 0.037
