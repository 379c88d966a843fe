"""What `tare.profile()` and `import tare` cost, beside pyinstrument in the same run."""

import argparse
import contextlib
import ctypes
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import pyinstrument
import tare

PR_SET_CHILD_SUBREAPER = 36

Times = dict[str, list[float]]


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def block_seconds(profiler: Callable[[], AbstractContextManager[object]], size: int) -> float:
    with profiler():
        start = time.perf_counter()
        fibonacci(size)
        return time.perf_counter() - start


def helpers_and_printed_cost(size: int) -> tuple[float, float]:
    """The first is the CPU time of tare's helper process during the block, over the block's own."""
    # The helper is an orphan. This makes it a child of ours, and so easy to find.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    with tare.profile() as profile:
        helper = int(Path("/proc/thread-self/children").read_text())
        helpers_clock = ~helper << 3 | 2
        before_s, start_s = time.clock_gettime(helpers_clock), time.thread_time()
        fibonacci(size)
        share = (time.clock_gettime(helpers_clock) - before_s) / (time.thread_time() - start_s)
    os.waitpid(helper, 0)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))
    return share, float(profile.to_dict()["overhead"])


def start_and_stop_seconds(profiler: Callable[[], AbstractContextManager[object]]) -> float:
    start = time.perf_counter()
    with profiler():
        pass
    return time.perf_counter() - start


def import_seconds(statement: str) -> float:
    source = f"import time; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
    return float(subprocess.run([sys.executable, "-c", source], check=True, stdout=subprocess.PIPE).stdout)


def interleaved(variants: dict[str, Callable[[], float]], rounds: int) -> Times:
    """Each round runs every variant, in random order. The first round only warms up."""
    times: Times = {name: [] for name in variants}
    for _ in range(rounds + 1):
        for name in random.sample(list(variants), len(variants)):
            times[name].append(variants[name]())
    return {name: values[1:] for name, values in times.items()}


def print_row(times: Times, name: str, base: str, target: str = "") -> None:
    ratios = [ours / theirs for ours, theirs in zip(times[name], times[base], strict=True)]
    medians = sorted(statistics.median(random.choices(ratios, k=len(ratios))) for _ in range(1000))
    figures = f"{statistics.median(ratios):.3f}× | {medians[25]:.3f}–{medians[974]:.3f}"
    print(f"| {name} | {statistics.median(times[name]) * 1e3:.2f} ms | {base} | {figures} | {target} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, to check that it runs")
    size, rounds = (20, 3) if parser.parse_args().quick else (29, 100)
    print("| What | Median | Against | Ratio | 95% interval | Target |\n|---|---|---|---|---|---|")

    plain, ours, theirs = "a plain block", "A block under `tare.profile()`", "A block under pyinstrument"
    blocks: dict[str, Callable[[], float]] = {
        plain: partial(block_seconds, contextlib.nullcontext, size),
        ours: partial(block_seconds, tare.profile, size),
        theirs: partial(block_seconds, pyinstrument.Profiler, size),
    }
    times = interleaved(blocks, rounds)
    print_row(times, ours, plain, "at most 1.02×")
    print_row(times, theirs, plain)
    costs = [helpers_and_printed_cost(size) for _ in range(min(rounds, 30))]
    helpers, printed = map(statistics.median, zip(*costs, strict=True))
    print(f"| CPU time of the helper process over the block's | {helpers:.1%} | | | | |")
    print(f"| The cost that tare prints for that block | {printed:.1%} | | | | |")

    ours, theirs = "Starting and stopping `tare.profile()`", "pyinstrument"
    empty: dict[str, Callable[[], float]] = {
        ours: partial(start_and_stop_seconds, tare.profile),
        theirs: partial(start_and_stop_seconds, pyinstrument.Profiler),
    }
    print_row(interleaved(empty, min(rounds, 30)), ours, theirs)

    statements = ["import pyinstrument", "import tare", "from tare import profile, region"]
    times = interleaved({f"`{text}`": partial(import_seconds, text) for text in statements}, min(rounds, 30))
    peer, *names = times
    for name in names:
        print_row(times, name, peer, "at most 1×")


if __name__ == "__main__":
    main()
