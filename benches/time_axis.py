"""What the time axis costs: sizes after hours, a window's edge, and speed beside another release.

Needs tare, cargo and git on the path, and tare in this interpreter. TARE_RELEASED may name a checkout of that
release, with the command built in target/release and the extension in python/tare.
"""

import os
import resource
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from paired import MIB, PROGRAMS, Command, choose, figure, ratios, report, rounds, run, table

ROOT = PROGRAMS.parents[1]
MB = 1e6
# Where the replay's first phase ends, as a share of the run.
PHASE = 0.37


def first_phase_end(path: str, high: float) -> tuple[float, float]:
    """The last `--from` that still has some of `load`, and the first `--to` that has some of `train`."""

    def has(name: str, *words: str) -> bool:
        stacks = run(["tare", "report", path, "--format", "folded", *words])
        return any(f";{name} (" in f";{line}" for line in stacks.splitlines())

    def boundary(is_past: Callable[[str], bool]) -> float:
        before, after = 0.0, high
        while after - before > high / 200_000:
            middle = (before + after) / 2
            before, after = (before, middle) if is_past(str(middle)) else (middle, after)
        return after

    return boundary(lambda at: not has("load", "--from", at)), boundary(lambda at: has("train", "--to", at))


def replays(quick: bool) -> None:
    manifest = ROOT / "Cargo.toml"
    run(["cargo", "build", "--release", "--locked", "--manifest-path", manifest, "--example", "replay"])
    lengths = {"A minute": 60, "An hour": 3600, "Ten hours": 36_000}
    sizes, edges = {}, []
    for name, seconds in lengths.items():
        seconds //= 60 if quick else 1
        memory = int(run([ROOT / "target/release/examples/replay", str(seconds), "out.tare"]))
        run(["tare", "report", "out.tare", "-o", "out.html"])
        sizes[name] = [
            Path("out.tare").stat().st_size / MB,
            Path("out.html").stat().st_size / MB,
            memory / MIB,
        ]
        error_s = max(abs(edge - PHASE * seconds) for edge in first_phase_end("out.tare", seconds))
        target = "20 ms" if seconds <= 60 else "0.1%"
        edges.append([name, f"{1000 * error_s:.0f} ms, {error_s / seconds:.3%} of the run", target])
    rows = [
        [name, f"{file:.2f} MB", f"{page:.2f} MB", f"{memory:.0f} MiB"]
        for name, (file, page, memory) in sizes.items()
    ]
    growth = [f"{ratio:.2f}×" for ratio in ratios(sizes["Ten hours"], sizes["An hour"])]
    rows += [["Ten hours over one; target 1.5×", *growth]]
    table(["Eight busy threads", "File; target 10 MB", "Page; target 10 MB", "Memory; target 100 MiB"], rows)
    table(["Replayed", "Error of a window's edge", "Target"], edges)


def live_edge(quick: bool) -> None:
    seconds = 2 if quick else 60
    command: Command = [sys.executable, PROGRAMS / "phases.py", str(seconds)]
    from_end_s = float(run(["tare", "run", "-q", "-o", "out.tare", *command]))
    wall_s = report("out.tare")["wall_s"]
    error_s = max(abs(edge - (wall_s - from_end_s)) for edge in first_phase_end("out.tare", wall_s))
    table(
        ["Recorded", "Error of a window's edge", "Target"],
        [[f"{seconds} s", f"{1000 * error_s:.0f} ms", "20 ms"]],
    )


def cpu_ms(command: Command) -> float:
    """Of the command and its children."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def first_figure(command: Command) -> float:
    return float(run(command).split()[0])


def beside_release(quick: bool) -> None:
    old = os.environ.get("TARE_RELEASED")
    if not old:
        print("Set TARE_RELEASED to a built checkout of another release to compare with it.\n")
        return
    sides: dict[str, Command] = {
        "old": ["env", f"PYTHONPATH={old}/python", f"{old}/target/release/tare"],
        "new": ["env", "tare"],
    }
    Path("empty.py").touch()
    trials: dict[str, dict[str, Callable[[], float]]] = {}
    for side, tare in sides.items():
        record: Command = [*tare, "run", "-q", "-o"]
        Path(side).mkdir()
        Path(side, "tare.h").write_text(run([*tare, "header"]))
        run(["cc", "-O2", f"-I{side}", PROGRAMS / "stages.c", "-o", f"{side}/stages"])
        run(
            [
                *record,
                f"{side}.tare",
                sys.executable,
                PROGRAMS / "workloads.py",
                "numpy",
                "5" if quick else "250",
            ]
        )
        measures = {
            "C probe, ns": partial(first_figure, [*record, "out.tare", f"{side}/stages", "cost"]),
            "C probe without tare, ns": partial(first_figure, [f"{side}/stages", "cost"]),
            "Python region, ns": partial(
                first_figure, [*record, "out.tare", sys.executable, PROGRAMS / "python_probe.py"]
            ),
            "An empty script with its report, ms of CPU": partial(
                cpu_ms, [*tare, "run", "-o", "out.tare", sys.executable, "empty.py"]
            ),
            "Text report of a 5 s run, ms of CPU": partial(cpu_ms, [*tare, "report", f"{side}.tare"]),
            "JSON report of it, ms of CPU": partial(
                cpu_ms, [*tare, "report", f"{side}.tare", "--format", "json"]
            ),
        }
        for name, measure in measures.items():
            trials.setdefault(name, {})[side] = measure

    def row(name: str) -> list[str]:
        before, after = rounds(1 if quick else 21, trials[name]).values()
        target = "1.3×" if name.startswith("Python") else "1×"
        return [
            name,
            figure(before, 2, ""),
            figure(after, 2, ""),
            figure(ratios(after, before), 2, "×"),
            target,
        ]

    table(["Beside the release", "Then", "Now", "Ratio", "Target"], map(row, trials))


if __name__ == "__main__":
    choose({"replays": replays, "edge": live_edge, "release": beside_release}, __doc__)
