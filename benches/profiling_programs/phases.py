"""Runs `load` and then `train` for the given seconds in all. Prints how long before its end they changed."""

import os
import sys
import time


def load(end: float) -> None:
    while time.monotonic() < end:
        sum(range(1000))


def train(end: float) -> None:
    while time.monotonic() < end:
        sum(range(1000))


start, seconds = time.monotonic(), float(sys.argv[1])
load(start + 0.37 * seconds)
change = time.monotonic()
train(start + seconds)
print(time.monotonic() - change, flush=True)
os._exit(0)
