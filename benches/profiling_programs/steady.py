"""Works for 15 s, and writes down what its profiler took: `steady.py THREADS PAUSE`.

That is its share of a core in the last 10 s, and its whole CPU time over the program's.
The profiler is its parent, with that one's other children.
"""

import os
import sys
import threading
import time
from pathlib import Path

import numpy as np

threads, pause_s = int(sys.argv[1]), float(sys.argv[2])
rng, weights = np.random.RandomState(0), np.full(8, 0.125)


def profiler_s() -> float:
    children = " ".join(path.read_text() for path in Path(f"/proc/{os.getppid()}/task").glob("*/children"))
    pids = {os.getppid(), *map(int, children.split())} - {os.getpid()}
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def work(seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        if pause_s:
            time.sleep(pause_s)
        for _ in range(100):
            rng.choice(8, p=weights)


for _ in range(threads):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
work(5)
before_s = profiler_s()
work(10)
Path("share.txt").write_text(f"{(profiler_s() - before_s) / 10} {profiler_s() / time.process_time()}")
