"""`tare run` beside py-spy, austin, Tachyon and cProfile: slowdown, error and start-up.

Needs tare, py-spy, austin, and `python3.15` with NumPy on the path.
"""

import json
import pstats
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from paired import (
    PROGRAMS,
    Command,
    choose,
    differences,
    figure,
    ratios,
    report,
    rounds,
    run,
    table,
    wall_s,
)

WORKLOADS = {
    "calls": "Tiny calls",
    "numpy": "Small and large NumPy calls",
    "deep": "Depth 200",
    "threads": "Threads",
}
PYTHON, PYTHON_315 = sys.executable, "python3.15"
TACHYON = [PYTHON_315, "-m", "profiling.sampling", "run", "-a", "--mode=cpu", "--collapsed", "-o", "out"]

# Each tool's command before the script, and the plain one that it is paired with.
TOOLS: dict[str, tuple[Command, str]] = {
    "tare": (["tare", "run", "-o", "out.tare", PYTHON], PYTHON),
    "py-spy, native": (["py-spy", "record", "--native", "-f", "raw", "-o", "out", "--", PYTHON], PYTHON),
    "austin": (["austin", "-s", "-i", "1ms", "-o", "out", PYTHON], PYTHON),
    "Tachyon": (TACHYON, PYTHON_315),
    "cProfile": ([PYTHON, "-m", "cProfile", "-o", "out"], PYTHON),
}


def finish(launcher: Command, words: Command, account: Callable[[str], Any]) -> Any:
    """The program's own account of a run. `account` gets what was printed, and gives None if there is none.

    Some peers exit with an error after a good run, and now and then one gives up before the program ends.
    Only a peer gets another try.
    """
    is_peer = launcher[0] != "tare" and len(launcher) > 1
    for _ in range(5 if is_peer else 1):
        if (told := account(run([*launcher, *words], check=not is_peer))) is not None:
            return told
        print(f"{launcher[0]} did not finish {Path(words[0]).name}", file=sys.stderr)
    raise SystemExit(f"{launcher} never finished {words}")


def timed_phases(launcher: Command, words: Command) -> Any:
    truth = Path("truth.json")
    truth.unlink(missing_ok=True)
    return finish(launcher, words, lambda _: json.loads(truth.read_text()) if truth.exists() else None)


def work(launcher: Command, workload: str, units: int) -> Any:
    return timed_phases(launcher, [PROGRAMS / "workloads.py", workload, str(units)])


def slowdown(quick: bool) -> None:
    """Whole runs by the wall clock. tare also gets the CPU time of each run's quickest unit, which holds
    several samples and far less of the machine's noise."""
    rows = []
    for tool, (launcher, plain) in TOOLS.items():
        count, digits = (40, 3) if tool == "tare" else (3, 2)
        whole: list[str] = []
        quickest: list[str] = []
        for workload in WORKLOADS:
            trials = {
                "plain": partial(work, [plain], workload, 10),
                "tool": partial(work, launcher, workload, 10),
            }
            runs = rounds(1 if quick else count, trials)
            for cells, field in ((whole, "wall_s"), (quickest, "quickest_unit_s")):
                times = ([truth[field] for truth in runs[side]] for side in ("tool", "plain"))
                cells.append(figure(ratios(*times), digits, "×"))
        rows += [[tool, *whole]] + [["tare, quickest unit", *quickest]] * (tool == "tare")
    table(["Slowdown; target 1.02×", *WORKLOADS.values()], rows)


def reported(tool: str, phase: str) -> float:
    if tool == "tare":
        return float(
            sum(row["total_cpu_s"] for row in report("out.tare")["functions"] if row["name"] == phase)
        )
    if tool == "cProfile":
        functions = pstats.Stats("out").get_stats_profile().func_profiles
        return functions[phase].cumtime if phase in functions else 0
    lines = Path("out").read_text(errors="replace").splitlines()
    return sum(float(line.rsplit(" ", 1)[1]) for line in lines if phase in line and not line.startswith("#"))


def error(quick: bool) -> None:
    def points(tool: str, workload: str, units: int) -> float:
        launcher, plain = TOOLS[tool]
        truth = work(launcher, workload, units)["cpu_s"]
        seen = [reported(tool, phase) for phase in truth]
        # A tracer's weight is inside the program's own clock, so its truth is a plain run's.
        if tool == "cProfile":
            truth = work([plain], workload, units)["cpu_s"]
        first, second = truth.values()
        return float(100 * abs(seen[0] / sum(seen) - first / (first + second))) if any(seen) else float("nan")

    cases = {tool: (tool, 150) for tool in TOOLS} | {"tare, twenty times as long": ("tare", 3000)}
    rows = (
        [name, *(f"{points(tool, workload, 10 if quick else units):.1f}" for workload in WORKLOADS)]
        for name, (tool, units) in cases.items()
    )
    table(["Error in points", *WORKLOADS.values()], rows)


def start_up(quick: bool) -> None:
    Path("empty.py").touch()
    commands: dict[str, Command] = {plain: [plain] for _, plain in TOOLS.values()}
    commands |= {tool: launcher for tool, (launcher, _) in TOOLS.items()}
    trials: dict[str, Callable[[], float]] = {
        name: partial(wall_s, [*command, "empty.py"], check=False) for name, command in commands.items()
    }
    times = rounds(1 if quick else 20, trials)
    added = {tool: differences(times[tool], times[plain]) for tool, (_, plain) in TOOLS.items()}
    rows = [[tool, figure(values, 1, " ms", 1000)] for tool, values in added.items()]
    share = figure(ratios(added["tare"], added["py-spy, native"]), 2, "×")
    table(["Added to an empty script", "Time"], [*rows, ["tare over py-spy; target 0.25×", share]])


if __name__ == "__main__":
    choose({"slowdown": slowdown, "error": error, "start-up": start_up}, __doc__)
