"""All that `tare run` costs, beside py-spy, austin and Tachyon, and whether the cost that it prints is true.

Needs tare, py-spy, austin, `cc`, and `python3.15` with NumPy on the path.
"""

import json
import os
import re
import resource
import shutil
import statistics
from functools import partial
from pathlib import Path

from paired import PROGRAMS, Command, choose, differences, figure, ratios, report, rounds, run, table
from profiling import PYTHON, TOOLS, finish, reported, timed_phases
from services import TOOLS as ATTACHING
from services import attached, gaps_program

SAMPLERS = [name for name in TOOLS if name != "cProfile"]
TARE = ["tare", "run", "-q", "-o", "out.tare"]


def own_process(_: bool) -> None:
    rows = {name: [name] for name in [*SAMPLERS, "tare, the whole run", "tare, as it reports that"]}
    shares = Path("share.txt")
    for threads, pause_s in [(0, 0), (0, 0.001), (200, 0)]:
        for tool in SAMPLERS:
            shares.unlink(missing_ok=True)
            words: Command = [PROGRAMS / "steady.py", str(threads), str(pause_s)]
            told = finish(TOOLS[tool][0], words, lambda _: shares.read_text() if shares.exists() else None)
            steady, whole = map(float, told.split())
            rows[tool].append(f"{steady:.2%}")
            if tool == "tare":
                seen = report("out.tare")
                rows["tare, the whole run"].append(f"{whole:.2%}")
                rows["tare, as it reports that"].append(f"{seen['recorder_cpu_s'] / seen['cpu_s']:.2%}")
    table(["Share of a core", "One busy thread", "Sleeps of 1 ms", "200 idle threads"], rows.values())


def loss(quick: bool) -> None:
    """A loop adds up the gaps in its own running. With a free core tare's own process is not among them."""

    def lost(launcher: Command, threads: int) -> tuple[float, float, float]:
        # The peers print to the same stream.
        find_share = re.compile(r"^\d[\d.e-]*$", re.MULTILINE).search
        share = float(finish(launcher, gaps_program(PYTHON, threads, 3)[1:], find_share)[0])
        if launcher != TOOLS["tare"][0]:
            return share, 0, 0
        seen = report("out.tare")
        return share, seen["overhead"], seen["recorder_cpu_s"] / seen["cpu_s"]

    rows = {name: [name] for name in [*SAMPLERS, "tare, with its own process", "tare, as it prints it"]}
    for threads in (1, os.cpu_count() or 2):
        trials = {name: partial(lost, TOOLS[name][0], threads) for name in SAMPLERS}
        runs = rounds(1 if quick else 4, trials | {"plain": partial(lost, [PYTHON], threads)})
        plain = [share for share, _, _ in runs["plain"]]
        added = {name: differences([share for share, _, _ in runs[name]], plain) for name in SAMPLERS}
        beside = [own * (threads == 1) for _, _, own in runs["tare"]]
        added["tare, with its own process"] = [sum(pair) for pair in zip(added["tare"], beside, strict=True)]
        added["tare, as it prints it"] = [printed for _, printed, _ in runs["tare"]]
        for name, values in added.items():
            rows[name].append(figure(values, 1, "", 100))
    table(["Points that a program loses", "One busy thread", "Every core busy"], rows.values())


def long_loss(quick: bool) -> None:
    """Every core is busy for 10 s, so that loading symbols counts for less."""
    program = gaps_program(PYTHON, os.cpu_count() or 2, 1 if quick else 10)
    trials = {
        "plain": lambda: float(run(program).split()[1]),
        "`tare run`": lambda: float(run([*TARE, *program]).split()[1]),
        "`tare attach`": lambda: float(attached(ATTACHING["tare"][0], program)[0]),
    }
    runs = rounds(1 if quick else 3, trials)
    plain = runs.pop("plain")
    cells = [figure(differences(values, plain), 1, "", 100) for values in runs.values()]
    table(["Points lost over 10 s", *runs], [["Every core busy", *cells]])


def one_child(quick: bool) -> None:
    """Single children take turns, which resolves a few microseconds where whole loops do not."""
    Path("empty.c").write_text("int unused;")
    rows = []
    for flags in (["-shared"], ["-shared", "-nostdlib"]):
        run(["cc", *flags, "-fPIC", "-o", "empty.so", "empty.c"])
        words: Command = [PYTHON, PROGRAMS / "children.py", "./empty.so", "20" if quick else "1000"]
        times = json.loads(run([*TARE, *words]))
        empty, agent = (
            statistics.median(differences(times[it], times["plain"])) for it in ("empty", "agent")
        )
        cells = [f"{1e6 * value:.0f} µs" for value in (statistics.median(times["plain"]), empty, agent)]
        rows.append([f"`{' '.join(flags)}`", *cells, f"{agent / empty:.1f}×"])
    table(
        ["An empty library built with", "CPU time of `/bin/true`", "It adds", "The agent adds", "Ratio"], rows
    )


def children_cpu_s() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def script(quick: bool) -> None:
    """All CPU time, to the tool's own end. The part beside the script is far steadier than the whole."""

    def took_s(arrays: int) -> float:
        return statistics.median(
            float(run([PYTHON, PROGRAMS / "script.py", str(arrays)]).split()[-1]) for _ in range(5)
        )

    start_s = took_s(0)
    arrays = round(60 * (1 - start_s) / (took_s(60) - start_s))

    def cpu_s(launcher: Command) -> tuple[float, float, float]:
        before_s = children_cpu_s()

        def account(printed: str) -> tuple[float, float] | None:
            nonlocal before_s
            whole_s, before_s = children_cpu_s() - before_s, children_cpu_s()
            told = re.search(r"script took (\S+)", printed)
            return (whole_s, whole_s - float(told[1])) if told else None

        whole_s, beside_s = finish(launcher, [PROGRAMS / "script.py", str(arrays)], account)
        return whole_s, beside_s, report("out.tare")["overhead"] if launcher[0] == "tare" else 0

    rows = []
    for tool in (tool for tool in SAMPLERS if shutil.which(TOOLS[tool][0][0])):
        launcher, python = TOOLS[tool]
        trials = {"plain": partial(cpu_s, [python]), "tool": partial(cpu_s, launcher)}
        plain, ours = rounds(1 if quick else 21 if tool == "tare" else 5, trials).values()
        pairs = list(zip(ours, plain, strict=True))
        added = [
            figure([(one[at] - other[at]) / other[0] for one, other in pairs], 1, "%", 100) for at in (0, 1)
        ]
        rows.append([tool, *added, figure([run[2] for run in ours], 1, "%", 100) if tool == "tare" else "–"])
    table(["A NumPy script of one second", "CPU time added", "Of it, beside the script", "It prints"], rows)


def children(quick: bool) -> None:
    def cpu_s(launcher: Command, shell: str) -> tuple[float, float]:
        before_s = children_cpu_s()
        run([*launcher, shell, "-c", "i=0; while [ $i -lt 500 ]; do /bin/true; i=$((i+1)); done"])
        whole_s = children_cpu_s() - before_s
        return whole_s, report("out.tare")["overhead"] if launcher else 0

    rows = []
    for shell in ("dash", "bash"):
        trials = {"plain": partial(cpu_s, [], shell), "tare": partial(cpu_s, TARE, shell)}
        plain, ours = rounds(1 if quick else 11, trials).values()
        real = [one[0] / other[0] - 1 for one, other in zip(ours, plain, strict=True)]
        rows.append([shell, figure(real, 0, "%", 100), figure([printed for _, printed in ours], 0, "%", 100)])
    table(["A loop of `/bin/true` in", "All of tare adds", "It prints"], rows)


def paced(quick: bool) -> None:
    """One run's sampling error is as large as the target, so each figure is the median of several."""

    def points(tool: str, hertz: int) -> float | None:
        words: Command = [PROGRAMS / "paced.py", str(hertz), "1" if quick else "10"]
        truth = timed_phases(TOOLS[tool][0], words)["cpu_s"]
        seen, (first, second) = [reported(tool, phase) for phase in truth], truth.values()
        return abs(seen[0] / sum(seen) - first / (first + second)) if any(seen) else None

    def cell(tool: str, hertz: int) -> str:
        errors = [points(tool, hertz) for _ in range(1 if quick else 9 if tool == "tare" else 3)]
        found = [error for error in errors if error is not None]
        return figure(found, 1, "", 100) if found else "–"

    rates = [50, 100]
    rows = ([tool, *(cell(tool, hertz) for hertz in rates)] for tool in SAMPLERS)
    table(["Error in points", *(f"{hertz} Hz" for hertz in rates)], rows)


def depth(quick: bool) -> None:
    def seconds(launcher: Command, frames: int) -> float:
        return float(run([*launcher, PYTHON, PROGRAMS / "recursion.py", "deep", str(frames)]))

    rows = []
    for name, flags, frames in [("Sampling", [], 100_000), ("`--memory`", ["--memory", "--one-run"], 10_000)]:
        sides = {"tare": partial(seconds, [*TARE, *flags], frames), "plain": partial(seconds, [], frames)}
        ratio = figure(ratios(*rounds(1 if quick else 9, sides).values()), 2, "×")
        rows.append([f"{name} at depth {frames:,}", ratio])
    program = f"{PYTHON} {PROGRAMS / 'recursion.py'} random 100; sleep 1; cat /proc/$PPID/status"
    peak = re.search(r"VmHWM:\s*(\d+)", run([*TARE, "--memory", "--one-run", "sh", "-c", program]))
    assert peak
    own = f"{int(peak[1]) >> 10} MiB and {report('out.tare')['recorder_cpu_s']:.1f} s in tare"
    table(["Stacks", "Cost"], [*rows, ["`--memory` on 3 s of random recursion", own]])


if __name__ == "__main__":
    parts = {"process": own_process, "loss": loss, "long-loss": long_loss, "child": one_child}
    choose(parts | {"children": children, "script": script, "paced": paced, "depth": depth}, __doc__)
