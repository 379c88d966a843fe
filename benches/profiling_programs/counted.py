"""Work for the counting hooks, which writes down what it took: `counted.py NAME COUNT`.

With `repeatedly` after that, it works once for each line of input, and prints the CPU time.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np


def step(x: int) -> int:
    return (x + 1) & 127


def calls(count: int) -> None:
    x = 0
    for _ in range(count):
        x = step(x)


def allocate(count: int) -> None:
    """Small objects, blocks from malloc and large arrays, of which the last few hundred stay alive."""
    kept: list[object] = [None] * 256
    for index in range(count):
        record = {"id": index, "name": str(index), "data": bytes(600 + index % 400)}
        kept[index % 256] = (record, np.ones(10_000) if index % 64 == 0 else [index] * 8)


def read(count: int) -> None:
    file = os.open(__file__, os.O_RDONLY)
    for _ in range(count):
        os.pread(file, 100, 0)


def anonymous_bytes() -> int:
    _, resident, shared, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE")


def peak(_: int) -> None:
    untouched = np.zeros(400 << 17)
    filled = np.ones(200 << 17)
    Path("peak.txt").write_text(str(anonymous_bytes()))
    del filled, untouched


work = {"calls": calls, "allocate": allocate, "read": read, "peak": peak}[sys.argv[1]]
if sys.argv[3:] == ["repeatedly"]:
    for _ in sys.stdin:
        start = time.thread_time()
        work(int(sys.argv[2]))
        print(time.thread_time() - start, flush=True)
else:
    start = time.perf_counter()
    work(int(sys.argv[2]))
    Path("seconds.txt").write_text(str(time.perf_counter() - start))
