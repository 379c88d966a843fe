"""`tare history` on histories whose steps are known."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from projects import IS_TIMED, commit, run

ASV = {"asv.conf.json": '{"version": 1, "benchmark_dir": "benchmarks"}', "benchmarks/__init__.py": ""}
SUITE = "import library\ndef time_work(): library.work()\n"
LIBRARY = "def work():\n    sum(range({}))\ndef unused(): return {}\n"
# No load makes a step of this size.
OPTIONS = ("--min-step", 150, "--budget", 0.05)


def start(sh):
    return commit(sh, {**ASV, "benchmarks/speed.py": SUITE, "library.py": LIBRARY.format(2000, 0)})


def history(sh, since, *words):
    done = run(sh, "history", "--since", since, "--format", "json", *OPTIONS, *words)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_steps_gaps_and_commits_that_are_never_built(sh):
    commits = [
        start(sh),
        commit(sh, {"README.md": "a"}),
        commit(sh, {"library.py": LIBRARY.format(2000, 1)}),
        commit(sh, {"docs/a.png": "a"}),
        commit(sh, {"library.py": LIBRARY.format(40_000, 1)}, "Slow <b>down</b> with --password=hunter2"),
        commit(sh, {"library.py": "def (\n"}),
        commit(sh, {"library.py": LIBRARY.format(2000, 1)}),
    ]
    log = sh.write(".git/built", "")
    build = f"git rev-parse HEAD >> {log}; {sys.executable} library.py"
    seen = history(sh, commits[0], "--build", build, "-o", "seen.tare")
    [row] = seen["benchmarks"]
    up, down = row["steps"]
    assert [(step["base"], step["commit"]) for step in (up, down)] == [
        tuple(commits[3:5]),
        (commits[4], commits[6]),
    ]
    assert up["ratio"] > 4 and down["ratio"] < 0.25 and down["old_s"] > down["new_s"]
    for step in (up, down):
        line = step["lines"][0]
        assert (Path(line["file"]).name, line["line"]) == ("library.py", 2)
        assert (line["new_cpu_s"] > line["old_cpu_s"]) == (step is up) and not step["edits_benchmark"]
    assert [(gap["first"], gap["last"]) for gap in row["gaps"]] == [(commits[5], commits[5])]
    assert "SyntaxError" in row["gaps"][0]["failure"]
    assert row["points"][0] == {"commit": commits[0], "ratio": 1, "ratio_low": 1, "ratio_high": 1}
    assert set(log.read_text().split()).isdisjoint(commits[1:3])

    assert sh.report("seen.tare") == seen
    for form in ("text", "markdown", "html"):
        text = " ".join(
            sh.check("tare", "report", "seen.tare", "--format", form).stdout.replace("\\", "").split()
        )
        assert "History of 7 commits: 2 steps (1 slower, 1 faster)" in text and "library.py:2" in text
        assert f"does not build or run at {commits[5][:10]}" in text and "hunter2" not in text


def test_benchmarks_that_appear_go_and_are_edited(sh):
    other = f"def time_other(): sum(range({{}} * {IS_TIMED}))\n"
    first = start(sh)
    added = commit(sh, {"benchmarks/speed.py": SUITE + other.format(2000)})
    commit(sh, {"README.md": "a"})
    edited = commit(sh, {"benchmarks/speed.py": SUITE + other.format(40_000)})
    removed = commit(sh, {"benchmarks/speed.py": "import library\n" + other.format(40_000)})
    last = commit(sh, {"README.md": "b"})
    rows = {row["name"]: row for row in history(sh, first)["benchmarks"]}
    assert [(it["commit"], it["edits_benchmark"]) for it in rows["speed.time_other"]["steps"]] == [
        (edited, True)
    ]
    assert rows["speed.time_work"]["gaps"] == [{"first": removed, "last": last, "failure": None}]
    text = " ".join(sh.check("tare", "report").stdout.split())
    assert f"It appears at {added[:10]}" in text and "edits the benchmark itself" in text


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_finished_points_survive_and_are_reused(sh, number):
    first, hold = start(sh), sh.folder / ".git/hold"
    commit(sh, {"library.py": LIBRARY.format(2001, 0) + "TOKEN = 'hunter2'\n"})
    commit(sh, {"library.py": LIBRARY.format(2002, 0), "last.md": ""})
    hold.touch()
    build = ("--build", f"if [ -e last.md -a -e {hold} ]; then rm {hold}; sleep 600; fi")
    words = ["tare", "history", "--python", sys.executable, "--since", first, *map(str, OPTIONS), *build]
    environment = sh.environment({"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    with subprocess.Popen(
        words, cwd=sh.folder, env=environment, stdout=subprocess.PIPE, text=True, umask=0
    ) as tare:
        while hold.exists() and tare.poll() is None:
            time.sleep(0.05)
        tare.send_signal(number)
        assert ("History interrupted" in tare.communicate()[0]) == (number == signal.SIGINT)
    resumed = history(sh, first, *build)
    assert 0 < resumed["reused_pairs"] < resumed["pairs"]

    commit(sh, {"README.md": "a"})
    again = history(sh, first, *build)
    assert again["reused_pairs"] == again["pairs"] == resumed["pairs"]
    assert again["benchmarks"][0]["points"][:-1] == resumed["benchmarks"][0]["points"]
    [folder] = sh.folder.glob(".tare/history-*")
    assert {path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()]} == {0}
    assert not any(b"hunter2" in path.read_bytes() for path in folder.iterdir())

    if number == signal.SIGKILL:
        assert history(sh, first)["reused_pairs"] == 0
    else:
        for path in folder.iterdir():
            path.write_bytes(path.read_bytes()[:20])
        assert history(sh, first, *build)["reused_pairs"] == 0


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--since", "HEAD"], "does not come before"),
        (["--since", "nowhere"], "--since nowhere is not a commit"),
        (["--since", "HEAD~", "-k", "nothing"], "no benchmark has `nothing`"),
        (["--since", "HEAD~", "missing/"], "there is no missing/"),
        (["--since", "HEAD~", "--build", "echo no compiler >&2; false"], "no compiler"),
        (["--since", "HEAD~", "--min-step", "0"], "must be above 0"),
    ],
)
def test_bad_usage(sh, words, said):
    start(sh)
    commit(sh, {"README.md": "a"})
    done = run(sh, "history", *words)
    assert (done.returncode, done.stdout) == (2, "") and said in done.stderr
