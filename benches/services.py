"""`tare attach` and `tare dump` beside py-spy and Tachyon: what the program loses, errors, and many tasks.

Needs tare, py-spy, `cc`, and `python3.15` with NumPy on the path.
"""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean

from paired import PROGRAMS, Command, choose, differences, figure, ratios, report, rounds, run, table, wall_s
from profiling import WORKLOADS, reported

PYTHON, PYTHON_315 = sys.executable, "python3.15"
TACHYON = [PYTHON_315, "-m", "profiling.sampling", "attach", "--collapsed", "-o", "out"]
# Each tool's command before the process id, and the interpreter that it is tried on.
TOOLS: dict[str, tuple[Command, str]] = {
    "tare": (["tare", "attach", "-q", "-o", "out.tare"], PYTHON),
    "py-spy, native": (["py-spy", "record", "--native", "-f", "raw", "-o", "out", "--pid"], PYTHON),
    "Tachyon": ([*TACHYON, "-a", "--mode=cpu"], PYTHON_315),
}


@contextlib.contextmanager
def started(command: Command) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def cpu_s(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)


def attached(tool: Command | None, program: Command, watch_s: float = 0) -> tuple[str, list[float]]:
    """What a program that waits for a line prints, and the tool's share of a core in thirds of `watch_s`."""
    with started(program) as process:
        assert process.stdin and process.stdout
        process.stdout.readline()
        words = [*tool, str(process.pid)] if tool else ["true"]
        with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as recorder:
            time.sleep(1)
            process.stdin.close()
            shares = []
            for _ in range(3 if watch_s else 0):
                before_s = cpu_s(recorder.pid)
                time.sleep(watch_s / 3)
                shares.append((cpu_s(recorder.pid) - before_s) / (watch_s / 3))
            return process.stdout.read(), shares


def gaps_program(python: str, threads: int, seconds: float) -> Command:
    if not Path("gaps.so").exists():
        run(["cc", "-O2", "-shared", "-fPIC", "-o", "gaps.so", PROGRAMS / "gaps.c"])
    return [python, PROGRAMS / "gaps.py", "./gaps.so", str(threads), str(seconds)]


def loss(quick: bool) -> None:
    def lost(tool: Command | None, python: str, threads: int) -> float:
        return float(attached(tool, gaps_program(python, threads, 2))[0])

    rows = {name: [name] for name in [*TOOLS, "tare over py-spy"]}
    for threads in (1, 2):
        trials = {name: partial(lost, tool, python, threads) for name, (tool, python) in TOOLS.items()}
        runs = rounds(1 if quick else 6, trials | {"plain": partial(lost, None, PYTHON, threads)})
        added = {name: differences(runs[name], runs["plain"]) for name in TOOLS}
        for name, values in added.items():
            rows[name].append(figure(values, 1, "", 100))
        rows["tare over py-spy"].append(figure(ratios(added["tare"], added["py-spy, native"]), 2, "×"))
    table(["Points that an attached program loses", "One busy thread", "Both cores busy"], rows.values())


def error(quick: bool) -> None:
    def points(name: str, workload: str) -> str:
        tool, python = TOOLS[name]
        with started([python, PROGRAMS / "workloads.py", workload, "50" if quick else "1000"]) as process:
            time.sleep(0.2)
            with started([*tool, str(process.pid)]) as recorder:
                process.wait()
                recorder.communicate()
        truth = json.loads(Path("truth.json").read_text())["cpu_s"]
        seen, (first, second) = [reported(name, phase) for phase in truth], truth.values()
        return f"{100 * abs(seen[0] / sum(seen) - first / (first + second)):.1f}"

    table(
        ["Error in points", *WORKLOADS.values()],
        ([name, *(points(name, it) for it in WORKLOADS)] for name in TOOLS),
    )


def dump(quick: bool) -> None:
    source = "import threading as t\nfor _ in range(99): t.Thread(target=t.Event().wait).start()\n"
    source += "print(flush=True); input()"
    with started([PYTHON, "-c", source]) as process:
        assert process.stdout
        process.stdout.readline()
        commands = {"tare": ["tare", "dump"], "py-spy": ["py-spy", "dump", "--native", "--pid"]}
        trials = {name: partial(wall_s, [*words, str(process.pid)]) for name, words in commands.items()}
        times = rounds(1 if quick else 20, trials)
    cells = [figure(values, 1, " ms", 1000) for values in times.values()]
    head = ["A dump of 100 threads by tare", "By py-spy, native", "Ratio"]
    table(head, [[*cells, figure(ratios(*times.values()), 2, "×")]])


def tasks(quick: bool) -> None:
    seconds, rows = 2 if quick else 15, []
    cases = {
        "10 handlers": (10, 0),
        "10 handlers, 10,000 idle tasks": (10, 10_000),
        "10,000 handlers": (10_000, 0),
    }
    peers: dict[str, tuple[str, str, Command]] = {
        "3.12": (PYTHON, "py-spy", TOOLS["py-spy, native"][0]),
        "3.15": (PYTHON_315, "Tachyon", [*TACHYON, "--async-aware", "--async-mode=all"]),
    }
    for case, counts in cases.items():
        for version, (python, peer, tool) in peers.items():
            program: Command = [python, PROGRAMS / "tasks.py", *map(str, counts)]
            printed, (first, *later) = attached(TOOLS["tare"][0], [*program, str(seconds)], seconds)
            seen = {row["function"]: row["await_s"] for row in report("out.tare")["lines"] if row["await_s"]}
            errors = (f"{seen.get(name, 0) / truth - 1:+.1%}" for name, truth in json.loads(printed).items())
            peers_share = fmean(attached(tool, [*program, str(seconds / 5)], seconds / 5)[1])
            shares = [f"{first:.1%}", f"{fmean(later):.1%}", f"{peer}: {peers_share:.0%}"]
            rows.append([f"{case}, {version}", ", ".join(errors), *shares])
    table(["Tasks", "Error of two awaits", "tare's share of a core at first", "Later", "The peer's"], rows)


if __name__ == "__main__":
    choose({"loss": loss, "error": error, "dump": dump, "tasks": tasks}, __doc__)
