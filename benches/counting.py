"""The counting run beside cProfile, memray and strace.

Needs tare and strace on the path, and memray and NumPy in this interpreter, which is 3.12 or later.
"""

import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from paired import MIB, PROGRAMS, Command, choose, differences, figure, ratios, report, rounds, run, table

PYTHON = sys.executable
MEMRAY: Command = [PYTHON, "-m", "memray", "run", "-q", "-f", "-o", "out.bin"]


def tare(*flags: str) -> Command:
    """With `--one-run` the program's own clock sees the hooks, just as in a counting run."""
    return ["tare", "run", "-q", "-o", "out.tare", *flags, "--one-run", PYTHON]


def seconds(launcher: Command, name: str, count: int) -> float:
    run([*launcher, PROGRAMS / "counted.py", name, str(count)])
    return float(Path("seconds.txt").read_text())


def cost(quick: bool) -> None:
    cases: list[tuple[str, str, int, str, Command]] = [
        ("--calls", "calls", 1_500_000, "cProfile", [PYTHON, "-m", "cProfile", "-o", "out"]),
        ("--memory", "allocate", 200_000, "memray", MEMRAY),
        ("--io", "read", 15_000, "strace -c", ["strace", "-c", "-o", "out", PYTHON]),
    ]
    targets = {"--calls": "adds 0.33×", "--memory": "1.2× plain", "--io": "adds 0.10×"}
    rows = []
    for flag, name, count, peer, launcher in cases:
        launchers: dict[str, Command] = {"plain": [PYTHON], "tare": tare(flag), "peer": launcher}
        trials = {side: partial(seconds, command, name, count) for side, command in launchers.items()}
        times = rounds(1 if quick else 31, trials)
        ours, theirs = (figure(ratios(times[side], times["plain"]), 2, "×") for side in ("tare", "peer"))
        added = ratios(*(differences(times[side], times["plain"]) for side in ("tare", "peer")))
        rows.append([f"`{flag}`", ours, f"{peer}: {theirs}", figure(added, 2, "×"), targets[flag]])
    table(["Counting", "tare over plain", "Peer over plain", "tare adds, over the peer", "Target"], rows)


def baseline(quick: bool) -> None:
    """Against the tare that TARE_BASELINE names. Both run at once and take turns of a few milliseconds on one
    core, which resolves far smaller differences than whole runs do."""
    other = os.environ.get("TARE_BASELINE")
    if not other:
        print("Set TARE_BASELINE to another build of tare to compare the hooks' cost with it.\n")
        return

    def turn(worker: subprocess.Popen[bytes]) -> float:
        assert worker.stdin and worker.stdout
        worker.stdin.write(b"\n")
        return float(worker.stdout.readline())

    def ratio(flag: str, name: str, count: int) -> float:
        work: Command = [
            "taskset",
            "-c",
            "0",
            PYTHON,
            PROGRAMS / "counted.py",
            name,
            str(count),
            "repeatedly",
        ]
        with ExitStack() as workers:
            trials = {}
            for side, program in {"ours": "tare", "other": other}.items():
                command = [program, "run", "-q", "-o", f"{side}.tare", flag, "--one-run", *work]
                worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
                trials[side] = partial(turn, workers.enter_context(worker))
            times = rounds(100, trials)
        return statistics.median(ratios(times["ours"], times["other"]))

    cases = [("--calls", "calls", 20_000), ("--memory", "allocate", 3_000), ("--io", "read", 2_000)]
    rows = (
        [f"`{case[0]}`", figure([ratio(*case) for _ in range(1 if quick else 9)], 3, "×")] for case in cases
    )
    table(["Counting", "CPU time over the baseline's; target at most 1×"], rows)


def undisturbed(quick: bool) -> None:
    def reported_s(*flags: str) -> float:
        run(["tare", "run", "-q", "-o", "out.tare", *flags, PYTHON, PROGRAMS / "workloads.py", "calls", "15"])
        return float(
            sum(row["total_cpu_s"] for row in report("out.tare")["functions"] if row["name"] == "repeat")
        )

    times = rounds(1 if quick else 15, {"without": partial(reported_s), "with": partial(reported_s, "--all")})
    ratio = figure(ratios(times["with"], times["without"]), 3, "×")
    table(["Reported times", "Ratio"], [["With `--all` over without; target 1×", ratio]])


def peak(_: bool) -> None:
    seconds([PYTHON], "peak", 0)
    truth = int(Path("peak.txt").read_text())
    seconds(tare("--memory"), "peak", 0)
    seen = report("out.tare")
    top = max(
        (row for row in seen["sites"] if row["function"] == "peak"),
        key=lambda row: row["peak_resident_bytes"],
    )
    seconds(MEMRAY, "peak", 0)
    run([PYTHON, "-m", "memray", "stats", "--json", "-f", "-o", "out.json", "out.bin"])
    peaks = {
        "tare": seen["memory"]["peak_anonymous_bytes"],
        "memray": json.loads(Path("out.json").read_text())["metadata"]["peak_memory"],
    }
    rows = [[tool, f"{size / MIB:.1f} MiB ({size / truth - 1:+.1%})"] for tool, size in peaks.items()]
    line = f"`{top['expression']}`, {top['peak_resident_bytes'] / MIB:.1f} MiB of a true 200"
    table(
        [f"Peak beside untouched zeros: {truth / MIB:.1f} MiB; target 5%", "Reported"],
        [*rows, ["tare's line", line]],
    )


def growth(quick: bool) -> None:
    def sizes(count: int) -> tuple[float, float]:
        """The peaks of the tare process and of the program, in MiB."""
        script = '"$@" && grep VmHWM /proc/$PPID/status'
        command: Command = ["sh", "-c", script, "sh", PYTHON, PROGRAMS / "counted.py", "allocate", str(count)]
        peak_kib = run([*tare("--memory")[:-1], *command]).split()[1]
        return int(peak_kib) / 1024, report("out.tare")["memory"]["max_rss_bytes"] / MIB

    few, many = (sizes((10_000 if quick else 1_000_000) * factor) for factor in (1, 10))
    names = ("tare's process", "The program with the hooks' tables")
    rows = (
        [name, f"{more / less:.2f}× ({less:.1f} to {more:.1f} MiB)"]
        for name, less, more in zip(names, few, many, strict=True)
    )
    table(["Ten times the allocations", "Peak memory"], rows)


if __name__ == "__main__":
    choose(
        {"cost": cost, "baseline": baseline, "undisturbed": undisturbed, "peak": peak, "growth": growth},
        __doc__,
    )
