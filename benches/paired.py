"""What the benchmarks of `tare run` share: rounds in random order, intervals, and tables."""

import argparse
import contextlib
import json
import math
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

PROGRAMS = Path(__file__).resolve().parent / "profiling_programs"
MIB = 1 << 20

Command = Sequence[str | Path]
Result = TypeVar("Result")


def run(command: Command, check: bool = True) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if check and done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def wall_s(command: Command, check: bool = True) -> float:
    start = time.perf_counter()
    run(command, check)
    return time.perf_counter() - start


def report(path: str | Path) -> Any:
    return json.loads(run(["tare", "report", path, "--format", "json"]))


def rounds(count: int, trials: Mapping[str, Callable[[], Result]]) -> dict[str, list[Result]]:
    """Runs every trial once in each round, in a new order, after one round to warm up."""
    results: dict[str, list[Result]] = {name: [] for name in trials}
    for _ in range(count + 1):
        for name in random.sample(list(trials), len(trials)):
            results[name].append(trials[name]())
    return {name: values[1:] for name, values in results.items()}


def ratios(values: Iterable[float], baseline: Iterable[float]) -> list[float]:
    return [value / base for value, base in zip(values, baseline, strict=True)]


def differences(values: Iterable[float], baseline: Iterable[float]) -> list[float]:
    return [value - base for value, base in zip(values, baseline, strict=True)]


def figure(values: Iterable[float], digits: int, unit: str, scale: float = 1) -> str:
    """The median, and its distribution-free 95% interval. Under six values that is their range."""
    ordered = sorted(scale * value for value in values)
    count = len(ordered)
    tail = [sum(math.comb(count, k) for k in range(rank + 1)) / 2**count for rank in range(count // 2 + 1)]
    rank = max([0, *(rank for rank, chance in enumerate(tail) if chance <= 0.025)])
    low, middle, high = ordered[rank], statistics.median(ordered), ordered[-1 - rank]
    return f"{middle:.{digits}f}{unit} ({low:.{digits}f} to {high:.{digits}f})"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def choose(parts: Mapping[str, Callable[[bool], None]], description: str | None) -> None:
    """Runs the parts that the command line names, in a scratch folder."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    parser.add_argument("--part", action="append", choices=list(parts))
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in options.part or parts:
            parts[name](options.quick)
