"""After one input line, prints the share of its time that a loop loses: `gaps.py LIBRARY THREADS SECONDS`."""

import ctypes
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor

library, threads, seconds = ctypes.CDLL(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
library.lost.restype = ctypes.c_double


def descend(depth: int) -> float:
    return descend(depth - 1) if depth else float(library.lost(ctypes.c_double(seconds)))


print("ready", flush=True)
sys.stdin.readline()
with ThreadPoolExecutor(threads) as pool:
    print(statistics.fmean(pool.map(descend, [20] * threads)), flush=True)
