"""`tare heap`: its time and memory beside guppy3 and pympler, what the program loses, and how right it is."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PROGRAM = ROOT / "benches/memory_programs/holders.py"
PYTHONS = ["3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"]
SHAPES = ["instances", "rows", "tangle"]
PARTS = [*SHAPES, "loss", "accuracy"]
MIB = 1 << 20


@dataclass
class Reading:
    report: dict[str, Any]
    wall_s: float
    cpu_s: float
    peak_bytes: int


@dataclass
class Program:
    process: subprocess.Popen[str]

    def answer(self) -> list[float]:
        assert self.process.stdout
        return [float(word) for word in self.process.stdout.readline().split()]

    def ask(self, question: str) -> list[float]:
        print(question, file=self.process.stdin, flush=True)
        return self.answer()

    def read(self) -> Reading:
        words = ["tare", "heap", str(self.process.pid), "--format", "json", "-o", os.devnull]
        start = time.perf_counter()
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as tare:
            assert tare.stdout
            report = json.load(tare.stdout)
            usage = os.wait4(tare.pid, 0)[2]
        cpu_s = usage.ru_utime + usage.ru_stime
        return Reading(report, time.perf_counter() - start, cpu_s, usage.ru_maxrss * 1024)


@contextmanager
def started(
    shape: str, objects: int, load: str = "idle", python: str | Path = sys.executable
) -> Iterator[tuple[Program, float]]:
    """The program, and what tracemalloc says that its holder took."""
    words = [python, PROGRAM, shape, str(objects), load]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            program = Program(process)
            yield program, program.answer()[0]
        finally:
            process.kill()


def middle(program: Program) -> Reading:
    return sorted((program.read() for _ in range(3)), key=lambda reading: reading.wall_s)[1]


def speed(shapes: list[str], objects: int, peers: list[str]) -> None:
    print("| Heap | Objects | Time (CPU) | Memory | Over a tenth of the heap | Over the peers' time (CPU) |")
    print("|---|---|---|---|---|---|")
    for shape in shapes:
        with started(shape, objects // 10) as (program, _):
            small = middle(program)
        with started(shape, objects) as (program, _):
            large = middle(program)
            answers = {peer: program.ask(peer) for peer in peers[:1]}
        # A peer leaves objects behind, such as a dictionary for each instance, so the next gets a new heap.
        for peer in peers[1:]:
            with started(shape, objects) as (program, _):
                answers[peer] = program.ask(peer)
        ratios = [
            f"{peer}'s {answer} {large.wall_s / wall_s:.3f} ({large.cpu_s / cpu_s:.3f}) of {wall_s:.1f} s"
            for peer, times in answers.items()
            for answer, wall_s, cpu_s in zip(
                ["types", "types and holder"], times[::2], times[1::2], strict=False
            )
        ]
        print(
            f"| {shape} | {large.report['objects']:,} | {large.wall_s:.2f} s ({large.cpu_s:.2f})"
            f" | {large.peak_bytes / MIB:.0f} MiB | {large.wall_s / small.wall_s:.1f}× the time"
            f" ({large.cpu_s / small.cpu_s:.1f}×), {large.peak_bytes / small.peak_bytes:.1f}× the memory"
            f" | {', '.join(ratios)} |",
            flush=True,
        )
    print("| Target | 10,000,000 | 10 s | 500 MiB | 10× | 0.1 |")


def loss(objects: int, pairs: int) -> None:
    """A reading and an equal rest take turns, so that a drift of the machine meets both."""
    cores = os.sched_getaffinity(0)
    if len(cores) < 2:
        print("\nWhat a program loses with a free core cannot be measured on one.\n")
        return
    losses, shares = [], []
    os.sched_setaffinity(0, {max(cores)})
    with started("instances", objects, "busy") as (program, _):
        os.sched_setaffinity(0, cores - {max(cores)})
        for _ in range(pairs + 1):
            marks = [program.ask("turns")]
            length_s = program.read().wall_s
            marks.append(program.ask("turns"))
            time.sleep(length_s)
            marks.append(program.ask("turns"))
            read, alone = ((marks[n + 1][0] - marks[n][0]) / (marks[n + 1][1] - marks[n][1]) for n in (0, 1))
            losses.append(100 * (1 - read / alone))
            shares.append((marks[2][2] - marks[1][2]) / (marks[2][1] - marks[1][1]))
    os.sched_setaffinity(0, cores)
    # The first pair meets the collector's first pass over the new heap.
    del losses[0], shares[0]
    print(
        f"\nA busy program loses {statistics.median(losses):.1f} points while it is read"
        f" ({min(losses):.1f} to {max(losses):.1f} in {pairs} pairs). Target, with a free core: under 3."
        f" In the rests it had {statistics.median(shares):.0%} of its core, which tare does not use.\n"
    )


def accuracy(objects: int, rounds: int) -> None:
    print(f"| Worst error of {rounds} against tracemalloc | Idle | Under load | A ring under load | Target |")
    print("|---|---|---|---|---|")
    for version in PYTHONS:
        cells, python = [], ROOT / ".test-env" / version / "bin/python"
        for shape, load in [("sessions", "idle"), ("sessions", "busy"), ("ring", "busy")]:
            with started(shape, objects, load, python) as (program, truth):
                reports = [program.read().report for _ in range(rounds)]
            held = [
                sum(row["bytes"] for row in report["holders"] if row["path"].startswith("__main__.HELD"))
                for report in reports
            ]
            cells.append(f"{max((found / truth - 1 for found in held), key=abs):+.1%}")
        print(f"| {version} | {' | '.join(cells)} | within 5% |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, to check that it runs")
    parser.add_argument("--peers", nargs="*", default=["guppy3", "pympler"])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    objects, rounds = (100_000, 2) if options.quick else (10_000_000, 9)
    if shapes := [part for part in options.parts if part in SHAPES]:
        speed(shapes, objects, options.peers)
    if "loss" in options.parts:
        loss(objects, rounds)
    if "accuracy" in options.parts:
        accuracy(min(objects, 200_000), rounds)


if __name__ == "__main__":
    main()
