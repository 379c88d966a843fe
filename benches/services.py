"""`tare attach` and `tare dump` beside py-spy and Tachyon: harm, loss, errors, and many tasks.

Needs tare, py-spy, `cc`, and `python3.15` with NumPy on the path.
"""

import contextlib
import json
import os
import pty
import random
import socket
import subprocess
import sys
import time
import tty
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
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
        return float(attached(tool, gaps_program(python, threads, 1))[0])

    rows = {name: [name] for name in [*TOOLS, "tare over py-spy"]}
    for threads in (1, 2):
        trials = {name: partial(lost, tool, python, threads) for name, (tool, python) in TOOLS.items()}
        runs = rounds(1 if quick else 20, trials | {"plain": partial(lost, None, PYTHON, threads)})
        added = {name: differences(runs[name], runs["plain"]) for name in TOOLS}
        for name, values in added.items():
            rows[name].append(figure(values, 2, "", 100))
        rows["tare over py-spy"].append(figure(ratios(added["tare"], added["py-spy, native"]), 2, "×"))
    table(["Points that an attached program loses", "One busy thread", "Both cores busy"], rows.values())


def error(quick: bool) -> None:
    @cache
    def units_of(python: str, workload: str) -> str:
        """So many that it takes 20 s on a quiet machine."""
        run([python, PROGRAMS / "workloads.py", workload, "50"])
        return str(round(50 * (1 if quick else 20) / json.loads(Path("truth.json").read_text())["wall_s"]))

    def points(name: str, workload: str, hogs: int) -> str:
        tool, python = TOOLS[name]
        units = units_of(python, workload)
        with contextlib.ExitStack() as stack:
            for _ in range(hogs):
                stack.enter_context(started([PYTHON, "-c", "while True: pass"]))
            process = stack.enter_context(started([python, PROGRAMS / "workloads.py", workload, units]))
            time.sleep(0.2)
            recorder = stack.enter_context(started([*tool, str(process.pid)]))
            process.wait()
            recorder.communicate()
        truth = json.loads(Path("truth.json").read_text())["cpu_s"]
        seen, (first, second) = [reported(name, phase) for phase in truth], truth.values()
        return f"{100 * abs(seen[0] / sum(seen) - first / (first + second)):.1f}"

    for hogs in (0, 2 * len(os.sched_getaffinity(0))):
        table(
            [f"Error in points, beside {hogs} busy processes", *WORKLOADS.values()],
            ([name, *(points(name, it, hogs) for it in WORKLOADS)] for name in TOOLS),
        )


def terminal() -> tuple[int, int]:
    ends = pty.openpty()
    tty.setraw(ends[1])
    return ends


def sockets() -> tuple[int, int]:
    first, second = socket.socketpair()
    return first.detach(), second.detach()


def drain(descriptor: int) -> tuple[int, int]:
    size = checksum = 0
    # A terminal ends with an error.
    with open(descriptor, "rb", 0) as stream, contextlib.suppress(OSError):
        while data := stream.read(1 << 16):
            size, checksum = size + len(data), zlib.crc32(data, checksum)
    return size, checksum


def harm(quick: bool) -> None:
    def through(channel: Callable[[], tuple[int, int]], python: str, looks: list[Command]) -> list[int]:
        """The looks that worked, the bytes that were printed and lost, and whether the rest differ."""
        (reading, writing), pipe = channel(), subprocess.PIPE
        command: Command = [python, "-u", PROGRAMS / "blocks.py"]
        with (
            ThreadPoolExecutor(1) as pool,
            subprocess.Popen(command, stdin=pipe, stdout=writing, stderr=pipe) as process,
        ):
            os.close(writing)
            received = pool.submit(drain, reading)
            time.sleep(0.5)
            commands = ([*words, str(process.pid)] for words in looks)
            worked = sum(not subprocess.run(words, capture_output=True).returncode for words in commands)
            size, checksum = map(int, process.communicate(b"\n")[1].split())
        return [worked, size, size - received.result()[0], received.result() != (size, checksum)]

    # The peers take longer, and get fewer turns.
    spy = ["py-spy", "record", "--native", "-f", "raw", "-o", "out", "-d", "1", "--pid"]
    tools: dict[str, tuple[Command, int, Command, int]] = {
        "tare": ([*TOOLS["tare"][0], "-d", "0.2"], 1000, ["tare", "dump"], 10_000),
        "py-spy, native": (spy, 30, ["py-spy", "dump", "--native", "--pid"], 300),
        "Tachyon": ([*TACHYON, "-a", "-d", "1"], 30, [*TACHYON[:3], "dump"], 300),
    }
    rows = []
    for name, (attach, attaches, dump, dumps) in tools.items():
        looks = [attach] * (3 if quick else attaches) + [dump] * (3 if quick else dumps)
        random.shuffle(looks)
        channels = enumerate([os.pipe, sockets, terminal])
        results = [through(channel, TOOLS[name][1], looks[first::3]) for first, channel in channels]
        worked, printed, lost, changed = map(sum, zip(*results, strict=True))
        counts = [looks.count(attach), looks.count(dump), len(looks) - worked]
        rows.append(
            [name, *(f"{it:,}" for it in counts), f"{printed / 1e9:.1f} GB", f"{lost:,}", f"{changed} of 3"]
        )
    table(["Tool", "Attaches", "Dumps", "Failed", "Printed", "Bytes lost", "Streams that differ"], rows)


HUNDRED_THREADS = {
    "Idle": "for _ in range(99): t.Thread(target=t.Event().wait).start()",
    "Behind one holder": """
lock = t.Lock()
def want():
    with lock: time.sleep(3600)
for _ in range(99): t.Thread(target=want).start()""",
    "Deadlocked in a ring": """
locks, all_in = [t.Lock() for _ in range(99)], t.Barrier(99)
def want(n):
    with locks[n]: all_in.wait(); locks[n - 1].acquire()
for n in range(99): t.Thread(target=want, args=(n,)).start()""",
}


def dump(quick: bool) -> None:
    rows = []
    for case, threads in HUNDRED_THREADS.items():
        source = f"import threading as t, time\n{threads}\ntime.sleep(0.5); print(flush=True); input()"
        with started([PYTHON, "-c", source]) as process:
            assert process.stdout
            process.stdout.readline()
            commands = {"tare": ["tare", "dump"], "py-spy": ["py-spy", "dump", "--native", "--pid"]}
            trials = {name: partial(wall_s, [*words, str(process.pid)]) for name, words in commands.items()}
            times = rounds(1 if quick else 20, trials)
        cells = [figure(values, 1, " ms", 1000) for values in times.values()]
        rows.append([case, *cells, figure(ratios(*times.values()), 2, "×")])
    table(["A dump of 100 threads", "By tare", "By py-spy, native", "Ratio"], rows)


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
    choose({"harm": harm, "loss": loss, "error": error, "dump": dump, "tasks": tasks}, __doc__)
