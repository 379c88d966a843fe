"""Fixed amounts of work in two phases, which write down what they took: `workloads.py NAME UNITS`.

A unit takes about 20 ms.
"""

import json
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

rng = np.random.RandomState(0)
weights = np.full(8, 0.125)
matrix = np.ones((420, 420))


def step(x: int) -> int:
    return (x + 1) & 127


def phase_calls() -> None:
    x = 0
    for _ in range(130_000):
        x = step(x)


def phase_inline() -> None:
    x = 0
    for _ in range(250_000):
        x = (x + 1) & 127


def phase_small() -> None:
    for _ in range(600):
        rng.choice(8, p=weights)


def phase_large() -> None:
    for _ in range(3):
        matrix @ matrix


def descend(depth: int) -> int:
    return descend(depth - 1) if depth else sum(i & 3 for i in range(20_000))


def phase_deep() -> None:
    for _ in range(12):
        descend(200)


PHASES = {
    "calls": (phase_calls, phase_inline),
    "numpy": (phase_small, phase_large),
    "deep": (phase_deep, phase_inline),
    "threads": (phase_inline, phase_large),
}
name, units = sys.argv[1], int(sys.argv[2])
cpu_s: dict[str, list[float]] = {phase.__name__: [] for phase in PHASES[name]}


def repeat(*phases: Callable[[], None]) -> None:
    for _ in range(units):
        for phase in phases:
            start = time.thread_time()
            phase()
            cpu_s[phase.__name__].append(time.thread_time() - start)


began = time.perf_counter()
if name == "threads":
    threads = [threading.Thread(target=repeat, args=[phase]) for phase in PHASES[name]]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
else:
    repeat(*PHASES[name])
truth = {
    "wall_s": time.perf_counter() - began,
    "cpu_s": {phase: sum(times) for phase, times in cpu_s.items()},
    "quickest_unit_s": sum(map(min, cpu_s.values())),
}
Path("truth.json").write_text(json.dumps(truth))
