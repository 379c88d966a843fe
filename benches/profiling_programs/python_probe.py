"""Prints the nanoseconds for one `with tare.region(...)`, and for one `with nullcontext(...)`."""

import timeit
from contextlib import nullcontext

import tare

TURNS = 100_000
for manager in (tare.region, nullcontext):
    seconds = timeit.repeat(
        'with manager("turn"): pass', globals={"manager": manager}, number=TURNS, repeat=3
    )
    print(1e9 * min(seconds) / TURNS)
