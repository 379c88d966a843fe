"""Programs that do not leak: `steady.py NAME SECONDS`, or no word for their names. Each gives its step."""

import asyncio
import collections
import functools
import gc
import io
import itertools
import json
import multiprocessing
import random
import re
import sqlite3
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Step = Callable[[], object]
PROGRAMS: dict[str, Callable[[], Step]] = {}
numbers = itertools.count()


def program(make: Callable[[], Step]) -> None:
    PROGRAMS[make.__name__] = make


def paced(step: Step) -> Step:
    return lambda: (step(), time.sleep(0.002))  # type: ignore[func-returns-value]


@program
def lru_cache() -> Step:
    render = functools.lru_cache(20_000)(lambda number: str(number) * 200)
    return lambda: render(next(numbers))


@program
def bounded_queue() -> Step:
    recent: collections.deque[bytes] = collections.deque(maxlen=400)
    return paced(lambda: recent.append(b"x" * 200_000))


@program
def cache_that_levels_off() -> Step:
    cache: dict[int, bytes] = {}
    return paced(lambda: [cache.setdefault(random.randrange(3000), b"x" * 20_000) for _ in range(10)])


@program
def sawtooth() -> Step:
    batch: list[bytes] = []
    return paced(lambda: batch.append(b"x" * 100_000) if len(batch) < 350 else batch.clear())


@program
def loaded_once() -> Step:
    table = {number: str(number) * 5 for number in range(1_000_000)}
    return lambda: table[random.randrange(1_000_000)].upper()


@program
def cycles() -> Step:
    def step() -> None:
        node: list[object] = [bytes(5000)]
        node.append(node)

    gc.set_threshold(5000)
    return step


@program
def short_threads() -> Step:
    def step() -> None:
        thread = threading.Thread(target=lambda: [bytes(1000) for _ in range(1000)])
        thread.start()
        thread.join()

    return step


@program
def thread_pool() -> Step:
    pool = ThreadPoolExecutor(4)
    return lambda: list(pool.map(bytearray, range(0, 400_000, 4000)))


@program
def retiring_workers() -> Step:
    def step() -> None:
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(bytes, [5_000_000] * 8)

    return step


@program
def asyncio_tasks() -> Step:
    async def gather() -> None:
        await asyncio.gather(*(asyncio.sleep(0, bytes(2000)) for _ in range(2000)))

    return lambda: asyncio.run(gather())


@program
def json_and_re() -> Step:
    text = json.dumps([{"id": number, "name": f"user {number}"} for number in range(5000)])
    return lambda: re.findall(f'"user {next(numbers)}"', json.dumps(json.loads(text)))


@program
def compiler() -> Step:
    files = itertools.cycle(sorted(Path(json.__file__).parents[1].glob("*.py")))
    return lambda: compile(next(files).read_bytes(), "module", "exec")


@program
def sqlite() -> Step:
    base = sqlite3.connect(":memory:")
    base.execute("create table cache (key integer primary key, value)")
    return lambda: base.execute("replace into cache values (?, ?)", (next(numbers) % 20_000, bytes(500)))


@program
def numpy_fft() -> Step:
    import numpy as np

    return lambda: np.fft.rfft(np.random.default_rng().random(random.randrange(100, 400) << 10))


@program
def pandas_groups() -> Step:
    import numpy as np
    import pandas as pd

    draw = np.random.default_rng(0).integers
    return lambda: pd.DataFrame({"k": draw(0, 999, 300_000), "v": 1.5}).groupby("k")["v"].describe()


@program
def polars_sort() -> Step:
    import polars as pl

    return lambda: pl.select(k=pl.int_range(2_000_000).hash()).sort("k").group_by(pl.col("k") % 999).len()


@program
def arrow_groups() -> Step:
    import numpy as np
    import pyarrow as pa

    draw = np.random.default_rng(0).integers
    return lambda: pa.table({"k": draw(0, 99_999, 1_000_000)}).group_by("k").aggregate([("k", "count")])


@program
def duckdb_queries() -> Step:
    import duckdb

    base = duckdb.connect()
    return lambda: base.sql("select count(distinct hash(range) % 500000) from range(1500000)").fetchall()


@program
def flask_requests() -> Step:
    from flask import Flask

    app = Flask("steady")
    app.route("/<int:count>")(lambda count: {"squares": [n * n for n in range(count)]})
    client = app.test_client()
    return lambda: client.get(f"/{next(numbers) % 500}").json


@program
def matplotlib_figures() -> Step:
    from matplotlib.figure import Figure

    def step() -> None:
        figure = Figure()
        figure.subplots().plot([random.random() for _ in range(300)])
        figure.savefig(io.BytesIO())

    return step


if len(sys.argv) == 1:
    print(*PROGRAMS)
else:
    step = PROGRAMS[sys.argv[1]]()
    end = time.monotonic() + float(sys.argv[2])
    while time.monotonic() < end:
        step()
