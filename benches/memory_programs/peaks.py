"""Holds its peak for a while, and writes down the kernel's account of it: `peaks.py NAME`."""

import mmap
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

MIB = 1 << 20
context = multiprocessing.get_context("fork")


def account(*others: int | None) -> None:
    """Each process's proportional part of anonymous and shared memory."""
    time.sleep(1.5)
    files = (Path(f"/proc/{pid}/smaps_rollup").read_text().split() for pid in (os.getpid(), *others))
    kib = sum(int(words[words.index(name) + 1]) for words in files for name in ("Pss_Anon:", "Pss_Shmem:"))
    Path("peak.txt").write_text(str(kib << 10))


def with_workers(count: int, work: Callable[[], object]) -> None:
    barrier = context.Barrier(count + 1)

    def hold() -> None:
        _kept = work()
        barrier.wait()
        barrier.wait()

    workers = [context.Process(target=hold) for _ in range(count)]
    for worker in workers:
        worker.start()
    barrier.wait()
    account(*(worker.pid for worker in workers))
    barrier.wait()


def arrays() -> None:
    import numpy as np

    _kept = np.zeros(400 * MIB, np.uint8), np.ones(200 * MIB, np.uint8)
    _kept[0].sum()
    account()


def objects() -> None:
    _kept = [(number, str(number)) for number in range(1_500_000)]
    account()


def inherited() -> None:
    _kept = b"x" * (200 * MIB)
    with_workers(8, lambda: None)


def copied() -> None:
    """Counting references writes to the pages."""
    kept = [str(number) for number in range(1_000_000)]
    with_workers(4, lambda: sum(map(len, kept)))


def shared() -> None:
    memory = mmap.mmap(-1, 200 * MIB)
    with_workers(4, lambda: [memory.write(b"x" * MIB) for _ in range(200)])


def in_turn() -> None:
    lock, barrier = context.Lock(), context.Barrier(4)
    pids = context.Array("i", 4)

    def work(index: int) -> None:
        pids[index] = os.getpid()
        barrier.wait()
        with lock:
            kept = b"x" * ((150 + 10 * (index == 2)) * MIB)
            if index == 2:
                account(os.getppid(), *(pid for pid in pids[:] if pid != os.getpid()))
            del kept
        barrier.wait()

    for index in range(4):
        context.Process(target=work, args=[index]).start()


def polars() -> None:
    import polars as pl

    frame = pl.select(key=pl.int_range(10_000_000).hash(), value=pl.int_range(10_000_000))
    ordered = frame.sort("key")
    _kept = ordered.group_by(pl.col("key") % 1_000_000).agg(pl.col("value").sum())


def arrow() -> None:
    import pyarrow as pa
    import pyarrow.compute as pc

    keys = pc.cast(pc.floor(pc.multiply(pc.random(10_000_000), 1e6)), pa.int64())
    ordered = pa.table({"key": keys, "value": pc.random(10_000_000)}).sort_by("key")
    _kept = ordered.group_by("key").aggregate([("value", "sum")])


def duckdb() -> None:
    import duckdb

    base = duckdb.connect()
    base.execute("create table numbers as select hash(range) k, range v from range(8000000)")
    base.execute("create table ordered as select * from numbers order by k")


globals()[sys.argv[1]]()
