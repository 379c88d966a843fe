"""`tare history` on 200 commits with five planted steps: which it finds, and how many commits it times.

Most of the others edit code that a benchmark runs, without changing its speed.
"""

import json
import random
import sys
import time
from pathlib import Path

from paired import choose, run, table

SUITE = """\
import library

def time_parse():
    library.parse()

def time_render():
    library.render()
"""
FUNCTION = "def {0}():\n    for _ in range({1}):\n        sum(range(200))\n    return {2}\n\n"
# Where in the history each comes, its function, and the new number of turns. The first is undone.
PLANTED = [
    (0.14, "parse", 112),
    (0.17, "parse", 100),
    (0.41, "render", 110),
    (0.66, "parse", 88),
    (0.9, "render", 150),
]
REACHING_SHARE = 0.8
BUDGET_S = 1


def make_history(count: int, planted: dict[int, tuple[str, int]]) -> list[str]:
    Path("benchmarks").mkdir()
    Path("benchmarks/__init__.py").touch()
    Path("benchmarks/speed.py").write_text(SUITE)
    Path("asv.conf.json").write_text('{"version": 1, "benchmark_dir": "benchmarks"}')
    run(["git", "init", "-q"])
    turns = dict.fromkeys(["parse", "render", "unused"], 100)
    results, chance, commits = dict.fromkeys(turns, 0), random.Random(0), []
    for number in range(count):
        if number in planted:
            turns[planted[number][0]] = planted[number][1]
        elif chance.random() < REACHING_SHARE:
            results[chance.choice(["parse", "render"])] = number
        elif chance.random() < 0.5:
            results["unused"] = number
        else:
            Path("README.md").write_text(f"Edition {number}\n")
        Path("library.py").write_text("".join(FUNCTION.format(it, turns[it], results[it]) for it in turns))
        run(["git", "add", "-A"])
        run(
            [
                "git",
                "-c",
                "user.name=bench",
                "-c",
                "user.email=bench@example.org",
                "commit",
                "-qm",
                f"Edit {number}",
            ]
        )
        commits.append(run(["git", "rev-parse", "HEAD"]).strip())
    return commits


def search(quick: bool) -> None:
    count, steps = (6, PLANTED[-1:]) if quick else (200, PLANTED)
    planted = {int(share * count): (function, turns) for share, function, turns in steps}
    commits = make_history(count, planted)
    words = ["tare", "history", f"--since={commits[0]}", f"--budget={BUDGET_S}", f"--python={sys.executable}"]
    results, times_s = [], []
    for _ in range(2):
        start = time.perf_counter()
        results.append(json.loads(run([*words, "--format=json"])))
        times_s.append(time.perf_counter() - start)
    found = {(step["commit"], row["name"]) for row in results[0]["benchmarks"] for step in row["steps"]}
    true = {(commits[number], f"speed.time_{function}") for number, (function, _) in planted.items()}
    head = [
        "Commits that edit running code",
        "Steps found",
        "False steps",
        "Commits timed",
        "Time",
        "Once more",
    ]
    row = [f"{REACHING_SHARE:.0%}", f"{len(found & true)} of {len(true)}", str(len(found - true))]
    table(head, [[*row, f"{results[0]['timed_commits']} of {count}", *(f"{each:.0f} s" for each in times_s)]])


if __name__ == "__main__":
    choose({"search": search}, __doc__)
