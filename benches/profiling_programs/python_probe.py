"""Prints the nanoseconds of CPU time for one `with tare.region(...)`, and for one `with nullcontext(...)`."""

import time
import timeit
from contextlib import nullcontext

import tare

TURNS = 100_000
for manager in (tare.region, nullcontext):
    seconds = timeit.repeat(
        'with manager("turn"): pass',
        timer=time.thread_time,
        globals={"manager": manager},
        number=TURNS,
        repeat=3,
    )
    print(1e9 * min(seconds) / TURNS)
