"""`tare check` on 50 benchmarks: false alarms, a regression, and its time beside pytest-benchmark's.

`replay` applies the rule to the recorded noise in traces/.
`quiet` and `noisy` are live, the latter beside bursty CPU hogs.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

from compare import neighbours, trace_rounds
from paired import choose, run, table, wall_s

ROOT = Path(__file__).resolve().parents[1]
COUNT = 50
# Short, so that three live runs of the whole suite take minutes. That makes a regression harder to catch.
LIVE_BUDGET_S = 2


def replay(quick: bool) -> None:
    suites, rows = 10 if quick else 500, []
    command = ["cargo", "run", "-q", "--release", f"--manifest-path={ROOT}/crates/core/Cargo.toml"]
    for name in ("cmd_quiet", "cmd_noisy", "pyfresh_quiet", "pyfresh_noisy"):
        rounds = [
            f"{len(pairs)} {sum(a for a, _ in pairs)} {sum(b for _, b in pairs)}"
            for pairs in trace_rounds(name)
        ]
        words = [*command, "--example=replay_suite", str(suites)]
        counts = subprocess.run(words, input="\n".join(rounds), stdout=subprocess.PIPE, text=True, check=True)
        rows.append([name, *(f"{count} of {suites}" for count in counts.stdout.split())])
    table(["Replay of", "Unchanged suites that fail the gate", "A 10% regression in one is caught"], rows)


def write_library(slower: range) -> None:
    """The slower functions do a tenth more of the same work."""
    function = "def work_{0}():\n    for _ in range({1}):\n        sum(range({2}))\n    return {0}\n"
    functions = (function.format(n, 110 if n in slower else 100, 100 + 10 * n) for n in range(COUNT))
    Path("library.py").write_text("".join(functions))


def make_project() -> None:
    write_library(range(0))
    tests = (
        f"def test_{n}(benchmark):\n    assert benchmark(library.work_{n}) == {n}\n" for n in range(COUNT)
    )
    Path("test_speed.py").write_text("import library\n" + "".join(tests))
    Path(".gitignore").write_text("__pycache__\n.benchmarks\n.pytest_cache\n")
    author = ["-c", "user.name=bench", "-c", "user.email=bench@example.org"]
    for words in (["init", "-q"], ["add", "-A"], [*author, "commit", "-q", "--allow-empty", "-m", "Base"]):
        run(["git", *words])


def too_slow(*options: str) -> list[str]:
    words = ["tare", "check", "--base=HEAD", "--format=json", f"--python={sys.executable}", *options]
    return [row["name"] for row in json.loads(run(words, check=False))["benchmarks"] if row["fails_gate"]]


def live(load: str, quick: bool) -> None:
    """Each run has 49 unchanged benchmarks and one regression, and so counts towards both figures."""
    make_project()
    runs, alarms, caught = 1 if quick else 3, 0, 0
    with neighbours(3 if load == "noisy" else 0):
        for number in range(runs):
            write_library(range(20 * number, 20 * number + 1))
            names, planted = (
                too_slow("--all", f"--budget={LIVE_BUDGET_S}"),
                f"test_speed.py::test_{20 * number}",
            )
            alarms += any(name != planted for name in names)
            caught += planted in names
    head = ["Live", "Runs in which an unchanged benchmark fails the gate", "A 10% regression is caught"]
    table(head, [[load, f"{alarms} of {runs}", f"{caught} of {runs}"]])


def speed(_: bool) -> None:
    make_project()
    peer = [sys.executable, "-m", "pytest", "-q"]
    peer_s = wall_s(peer)
    write_library(range(10, 12))
    peer_s += wall_s(peer)
    start = time.perf_counter()
    caught = too_slow()
    own_s = time.perf_counter() - start
    head = ["A change that slows 2 of 50", "pytest-benchmark on both revisions", "Ratio", "Caught"]
    table(head, [[f"{own_s:.1f} s", f"{peer_s:.1f} s", f"{own_s / peer_s:.2f}×", f"{len(caught)} of 2"]])


if __name__ == "__main__":
    lives = {"quiet": lambda quick: live("quiet", quick), "noisy": lambda quick: live("noisy", quick)}
    choose({"replay": replay, **lives, "speed": speed}, __doc__)
