"""Uses a known amount of the calling thread's CPU time."""

import time


def spend(seconds):
    start = time.thread_time()
    while time.thread_time() - start < seconds:
        sum(range(10_000))
