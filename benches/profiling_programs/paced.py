"""Two stages in each period of a clock, which write down what they took: `paced.py HERTZ SECONDS`."""

import json
import sys
import time
from pathlib import Path

period_s, seconds = 1 / float(sys.argv[1]), float(sys.argv[2])


def spend(cpu_s: float) -> None:
    end = time.thread_time() + cpu_s
    while time.thread_time() < end:
        sum(range(2000))


def phase_first() -> None:
    spend(0.1 * period_s)


def phase_second() -> None:
    spend(0.2 * period_s)


cpu_s, due = {"phase_first": 0.0, "phase_second": 0.0}, time.monotonic()
for _ in range(round(seconds / period_s)):
    due += period_s
    time.sleep(max(0, due - time.monotonic()))
    for phase in (phase_first, phase_second):
        start = time.thread_time()
        phase()
        cpu_s[phase.__name__] += time.thread_time() - start
Path("truth.json").write_text(json.dumps({"cpu_s": cpu_s}))
