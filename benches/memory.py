"""`--leaks` and the peak, beside memray and scalene.

Needs tare and cargo on the path, and benches/requirements.txt in this interpreter.
"""

import json
import socket
import statistics
import subprocess
import sys
import urllib.request
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from paired import MIB, Command, choose, figure, ratios, report, rounds, run, table

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ROOT / "benches/memory_programs"
PYTHON = sys.executable
TARE: Command = ["tare", "run", "-q", "-o", "out.tare"]
LEAKS: Command = [*TARE, "--leaks", PYTHON]
MEMRAY: Command = [PYTHON, "-m", "memray", "run", "-q", "-f", "-o", "out.bin"]
SCALENE: Command = [PYTHON, "-m", "scalene", "run", "--memory", "-o", "scalene.json"]


def scalene(script: Path, *arguments: str) -> Command:
    """It can hang in a program that forks."""
    Path("scalene.json").write_text("{}")
    return ["timeout", "-s", "KILL", "30", *SCALENE, script, "---", *arguments]


def scalene_leaks() -> list[tuple[int, float]]:
    """Each line that it suspects, with bytes a second."""
    files = json.loads(Path("scalene.json").read_text()).get("files", {}).values()
    leaks = (leak for file in files for leak in file["leaks"].items())
    return [(int(line), leak["velocity_mb_s"] * MIB) for line, leak in leaks]


def growing(seen: Any) -> list[int | None]:
    return [finding["line"] for finding in seen["findings"] if finding["code"] == "memory_growth"]


def leaking_line(script: Path) -> int:
    return 1 + [line.endswith("# leak") for line in script.read_text().splitlines()].index(True)


def slowdown(quick: bool) -> None:
    """All sides run at once and take short turns, which resolves smaller differences than whole runs do."""

    def start(command: Command) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0
        )

    def turn(worker: subprocess.Popen[bytes]) -> list[float]:
        assert worker.stdin and worker.stdout
        worker.stdin.write(b"\n")
        return [float(seconds) for seconds in worker.stdout.readline().split()]

    def trial(name: str) -> dict[str, list[float]]:
        script = PROGRAMS / "turns.py"
        commands: dict[str, Command] = {
            "plain": [PYTHON, script, name],
            "tare": [*LEAKS, script, name],
            "memray": [*MEMRAY, script, name],
            "scalene": [*SCALENE, script, "---", name],
        }
        with ExitStack() as workers:
            started = {side: workers.enter_context(start(command)) for side, command in commands.items()}
            times = rounds(2 if quick else 21, {side: partial(turn, each) for side, each in started.items()})
            # scalene prints as it ends.
            for worker in started.values():
                worker.communicate()
        clocks = {side: list(zip(*turns, strict=True)) for side, turns in times.items()}
        plain = clocks.pop("plain")
        return {
            side: [statistics.median(ratios(*pair)) for pair in zip(both, plain, strict=True)]
            for side, both in clocks.items()
        }

    cases = {
        "objects": ("A loop that makes small objects", "1.10×"),
        "mixed": ("A loop that makes objects, buffers and arrays", "1.10×"),
        "pandas": ("A pandas job", "1.03×"),
    }

    def row(name: str) -> list[str]:
        trials = [trial(name) for _ in range(1 if quick else 3)]
        ours, *theirs = (figure([each[side][1] for each in trials], 2, "×") for side in trials[0])
        label, target = cases[name]
        return [label, ours, figure([each["tare"][0] for each in trials], 2, "×"), target, *theirs]

    head = ["The program's CPU time over plain", "`--leaks`", "Its wall time", "Target", "memray", "scalene"]
    table(head, map(row, cases))


def leak(quick: bool) -> None:
    script, seconds = PROGRAMS / "leak.py", "2" if quick else "6"
    line, rows = leaking_line(script), []

    def verdict(lines: list[Any], rate: float) -> str:
        error = rate / float(Path("rate.txt").read_text()) - 1
        return f"its line, rate {error:+.1%}" if lines == [line] else f"lines {lines}" if lines else "nothing"

    for size in ("200", "5000", "300000"):
        run([*LEAKS, script, size, seconds])
        seen = report("out.tare")
        own = (row for row in seen["lines"] if (row["file"], row["line"]) == (str(script), line))
        ours = verdict(growing(seen), sum(row["growth_bytes_per_s"] or 0 for row in own))
        run(scalene(script, size, seconds))
        suspects = dict(scalene_leaks())
        rows.append([f"{int(size):,} bytes", ours, verdict(list(suspects), suspects.get(line, 0))])
    table(["A leak of 1%, in blocks of", "tare names; target within 20%", "scalene names"], rows)


def steady(quick: bool) -> None:
    script, seconds = PROGRAMS / "steady.py", "1" if quick else "6"
    names = run([PYTHON, script]).split()[:: 10 if quick else 1]
    alarms: dict[str, list[str]] = {"tare": [], "scalene": []}
    for name in names:
        run([*LEAKS, script, name, seconds])
        alarms["tare"] += [name] if growing(report("out.tare")) else []
        run(scalene(script, name, seconds), check=False)
        alarms["scalene"] += [name] if scalene_leaks() else []
    rows = ([tool, str(len(found)), ", ".join(found)] for tool, found in alarms.items())
    table([f"{len(names)} programs that do not leak", "With a finding; target none", "Which"], rows)


def peak(quick: bool) -> None:
    script = PROGRAMS / "peaks.py"
    cases = {
        "arrays": "An array beside zeros that were read",
        "objects": "Small objects",
        "inherited": "8 workers that inherit",
        "copied": "4 workers that copy on write",
        "shared": "4 workers with shared memory",
        "in_turn": "4 workers that peak in turn",
    }

    def by_tare(name: str, *flags: str) -> float:
        run([*TARE, *flags, PYTHON, script, name])
        return float(report("out.tare")["memory"]["peak_anonymous_bytes"])

    def by_memray(name: str) -> float:
        run([*MEMRAY, script, name])
        run([PYTHON, "-m", "memray", "stats", "--json", "-f", "-o", "out.json", "out.bin"])
        return float(json.loads(Path("out.json").read_text())["metadata"]["peak_memory"])

    def by_scalene(name: str) -> float:
        run(scalene(script, name), check=False)
        return float(json.loads(Path("scalene.json").read_text()).get("max_footprint_mb", 0)) * MIB

    rows = []
    for name, label in list(cases.items())[: 1 if quick else None]:
        run([PYTHON, script, name])
        truth = int(Path("peak.txt").read_text())
        peaks = [by_tare(name), by_tare(name, "--leaks"), by_memray(name), by_scalene(name)]
        rows.append(
            [
                label,
                f"{truth / MIB:.0f} MiB",
                *(f"{each / truth - 1:+.1%}" if each else "no result" for each in peaks),
            ]
        )
    table(
        [
            "The peak; target 5%",
            "The kernel, without a profiler",
            "`tare run`",
            "`--leaks`",
            "memray",
            "scalene",
        ],
        rows,
    )


def unattributed(quick: bool) -> None:
    def share(name: str) -> float:
        run([*TARE, "--memory", "--one-run", PYTHON, PROGRAMS / "peaks.py", name])
        seen = report("out.tare")
        own = sum(row["peak_resident_bytes"] or 0 for row in seen["lines"] if row["file"])
        return float(1 - own / seen["memory"]["peak_anonymous_bytes"])

    names = ("polars", "arrow", "duckdb")
    rows = ([name, figure([share(name) for _ in range(1 if quick else 5)], 1, "%", 100)] for name in names)
    table(["Library", "Of the peak, on no line of the program's; target 15%"], rows)


def replays(quick: bool) -> None:
    run(
        [
            "cargo",
            "build",
            "--release",
            "--locked",
            "--manifest-path",
            ROOT / "Cargo.toml",
            "--example",
            "replay_memory",
        ]
    )
    sizes = {}
    for name, seconds in {"An hour": 3600, "Ten hours": 36_000}.items():
        memory = int(
            run(
                [
                    ROOT / "target/release/examples/replay_memory",
                    str(seconds // (60 if quick else 1)),
                    "out.tare",
                ]
            )
        )
        sizes[name] = [Path("out.tare").stat().st_size / 1e6, memory / MIB, len(growing(report("out.tare")))]
    rows = [
        [name, f"{file:.2f} MB", f"{memory:.0f} MiB", str(leaks)]
        for name, (file, memory, leaks) in sizes.items()
    ]
    growth = [f"{ratio:.2f}×" for ratio in ratios(sizes["Ten hours"][:2], sizes["An hour"][:2])]
    table(
        ["Replayed", "File", "Memory", "Leaks found, of 1"],
        [*rows, ["Ten hours over one; target 1.5×", *growth, ""]],
    )


def service(quick: bool) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = [
            "--chdir",
            PROGRAMS,
            "--workers",
            "2",
            "--bind",
            f"fd://{listener.fileno()}",
            "--no-control-socket",
        ]
        command = [*LEAKS, "-m", "gunicorn", *map(str, options), "--log-level", "error", "service:app"]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
            client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            try:
                for number in range(500 if quick else 8000):
                    path = "report" if number % 3 else f"search?q=word{number}"
                    client.open(f"http://127.0.0.1:{listener.getsockname()[1]}/{path}", timeout=60).read()
            finally:
                server.terminate()
    seen = report("out.tare")
    is_named = growing(seen) == [leaking_line(PROGRAMS / "service.py")]
    messages = [finding["message"] for finding in seen["findings"] if finding["code"] == "memory_growth"]
    table(["gunicorn with two workers", "Finding"], [["Named" if is_named else "Missed", " ".join(messages)]])


if __name__ == "__main__":
    parts = (slowdown, leak, steady, peak, unattributed, replays, service)
    choose({part.__name__: part for part in parts}, __doc__)
