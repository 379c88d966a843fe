"""Files as the real profilers write them, checked against what each file itself says."""

import json
import marshal
import random
import sys
from collections import Counter
from pathlib import Path

import pytest

TOOLS = Path(sys.executable).parent
# Imports make a large cycle in the call graph; even and odd make a small one.
PROGRAM = """
    import argparse, decimal, email.message, json
    from spend import spend
    def even(n): return spend(0.05) if n == 0 else odd(n - 1)
    def odd(n): return spend(0.05) if n == 0 else even(n - 1)
    def load(): spend(0.1)
    def train(): even(6), odd(2), spend(0.2)
    load(), train()
"""


def assert_matches_pstats(report, stats):
    """Every function that is not a builtin has the file's own time, cumulative time and calls."""
    rows = {(row["file"], row["line"], row["name"]): row for row in report["functions"]}
    listed = {key: row for key, row in stats.items() if key[1] > 0 and row[3] > 0}
    assert listed
    for key, (_, calls, own_s, total_s, _) in listed.items():
        assert rows[key]["self_cpu_s"] == pytest.approx(own_s, abs=1e-6), key
        assert rows[key]["total_cpu_s"] == pytest.approx(total_s, abs=1e-6), key
        assert rows[key]["calls"] == (calls if calls >= 0 else None), key


@pytest.mark.parametrize("writer", ["cProfile", "profile", "pyinstrument -r pstats"])
def test_pstats_totals_are_the_files(sh, writer):
    sh.check(sys.executable, "-m", *writer.split(), "-o", "old.prof", sh.write("my script.py", PROGRAM))
    stats = marshal.loads((sh.folder / "old.prof").read_bytes())
    report = sh.report("old.prof")
    assert_matches_pstats(report, stats)
    assert report["cpu_s"] == pytest.approx(sum(row[2] for row in stats.values()), rel=0.02)
    assert (report["samples"], report["wall_s"]) == (None, None)
    languages = {row["name"]: row["language"] for row in report["functions"]}
    assert (languages["train"], languages["sum"]) == ("python", "native")


@pytest.mark.parametrize("version", [2, 4])
def test_a_dense_graph_of_contradictory_figures_still_matches(sh, version):
    rng = random.Random(1)
    keys = [("s.py", index + 1, f"f{index}") for index in range(120)]
    stats = {key: (1, 2, rng.random(), rng.uniform(1, 200), {}) for key in keys}
    for row in stats.values():
        row[4].update({caller: (1, 1, 0.0, rng.random()) for caller in rng.sample(keys, 60)})
    (sh.folder / "dense").write_bytes(marshal.dumps(stats, version))
    assert_matches_pstats(sh.report("dense"), stats)


def spy(sh, form, *flags):
    script = sh.write("my script.py", PROGRAM)
    # py-spy can lose the race to reap the program, and fail after it has written the file.
    done = sh.call(
        TOOLS / "py-spy", "record", "-f", form, "-o", "spied", *flags, "--", sys.executable, script
    )
    assert (sh.folder / "spied").exists(), done.stderr
    return (sh.folder / "spied").read_text()


def totals(report, field):
    return {row["name"]: row[field] for row in report["functions"]}


def test_py_spy_folded_stacks(sh):
    lines = [line.rsplit(" ", 1) for line in spy(sh, "raw", "--threads", "--subprocesses").splitlines()]
    report = sh.report("spied")
    assert report["samples"] == sum(int(count) for _, count in lines)
    assert totals(report, "total_samples")["train"] == sum(
        int(n) for stack, n in lines if ";train (" in stack
    )
    assert totals(report, "total_cpu_s")["train"] is None
    assert {row["file"] for row in report["functions"] if row["name"] == "train"} == {"my script.py"}
    assert not any(row["name"].startswith(("thread (", "process ")) for row in report["functions"])


def test_py_spy_speedscope(sh):
    document = json.loads(spy(sh, "speedscope"))
    names, truth = [frame["name"] for frame in document["shared"]["frames"]], Counter()
    for track in document["profiles"]:
        for stack, weight in zip(track["samples"], track["weights"], strict=True):
            truth.update({names[frame]: weight for frame in stack})
    report = sh.report("spied")
    assert report["samples"] == sum(len(track["samples"]) for track in document["profiles"])
    for name in ("train", "spend"):
        assert totals(report, "total_cpu_s")[name] == pytest.approx(truth[name])


def test_pyinstrument_evented_speedscope(sh):
    sh.check(
        sys.executable, "-m", "pyinstrument", "-r", "speedscope", "-o", "events", sh.write("s.py", PROGRAM)
    )
    document = json.loads((sh.folder / "events").read_text())
    frames, events = document["shared"]["frames"], document["profiles"][0]["events"]
    opened, closed = (event["at"] for event in events if frames[event["frame"]]["name"] == "train")
    seen = totals(sh.report("events"), "total_cpu_s")
    assert seen["train"] == pytest.approx(closed - opened)
    assert "[self]" not in seen


def austin(mode, *figures):
    stacks = ["P70;T0:70;/app/job.py:<module>:9;/app/job.py:load:3", "P70;T0:71;/app/job.py:save:6;:GC:"]
    samples = "".join(f"{stack} {figure}\n" for stack, figure in zip(stacks, figures, strict=True))
    return f"# austin: 3.7.0\n# interval: 1000\n# mode: {mode}\n\n{samples}\n# duration: 3100\n"


@pytest.mark.parametrize("mode", ["wall", "cpu"])
def test_austin_counts_microseconds(sh, mode):
    report = sh.report(sh.write("out", austin(mode, 2000, 1000)))
    seen = totals(report, "total_cpu_s")
    assert (report["samples"], seen["load"], seen["[garbage collection]"]) == (None, 0.002, 0.001)
    assert sorted(row["tid"] for row in report["threads"]) == [70, 71]
    assert [note["code"] for note in report["warnings"]] == ["wall_clock_times"] * (mode == "wall")


def test_austin_tells_waiting_apart_in_full_mode(sh):
    report = sh.report(sh.write("out", austin("full", "2000,1,-4096", "1000,0,8192")))
    assert (report["cpu_s"], totals(report, "total_wait_s")["load"]) == (0.001, 0.002)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (austin("memory", 4096, -4096).encode(), "holds bytes"),
        (b"P70;T0:70;job.py:load:3 1060\n", "# mode:"),
        (marshal.dumps({("s.py", 1, "f"): (1, 1, 0.5, 0.5, {})})[:-9], "ends early"),
        (marshal.dumps({("s.py", 1, "f"): (1, 1, float("nan"), 0.5, {})}), "finite"),
        (b"main;load 3\r\nmain;train\r\n", "line 2"),
        (b'{"$schema": "https://www.speedscope.app/file-format-schema.json", "profiles": []}', "shared"),
    ],
    ids=["bytes", "no header", "cut", "nan", "no count", "no frames"],
)
def test_refusals_name_the_file_and_the_cause(sh, content, cause):
    (sh.folder / "input.dat").write_bytes(content)
    done = sh.tare("report", "input.dat")
    assert (done.returncode, done.stdout) == (2, "")
    assert "input.dat" in done.stderr and cause in done.stderr
