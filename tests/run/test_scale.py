"""`tare scale` on real runs. How near its exponents come is for the seeded tests and `benches/scale.py`."""

import json
import signal
import subprocess
import sys
import time

import pytest

SCRIPT = f"{sys.executable} s.py {{n}}"
LIBRARY = """\
TABLE = sum(range(8_000_000))
def add(n):
    sum(range(100_000 * n))
    check(n)
def check(n):
    sum(range(60_000 * n * n))
"""


def scale(sh, values, command, *flags, budget=0.001, code=0, **options):
    words = ["scale", "-L", "n", values, "--format", "json", "--budget", budget, *flags, command]
    done = sh.tare(*words, **options)
    assert done.returncode == code, done.stderr
    return done, json.loads(done.stdout)


def line(seen, number, name="s.py"):
    [row] = [row for row in seen["lines"] if row["line"] == number and row["file"].endswith(name)]
    return row


def codes(seen):
    return [note["code"] for note in seen["warnings"]]


def test_a_square_inside_a_library_is_named_and_its_import_is_fixed(sh):
    sh.write("site-packages/shelf.py", LIBRARY)
    sh.write("s.py", "import shelf, sys\nshelf.add(int(sys.argv[1]))\n")
    path = {"PYTHONPATH": str(sh.folder / "site-packages")}
    _, seen = scale(sh, "4,8,16,32", SCRIPT, budget=3, env=path)
    top = seen["lines"][0]
    assert top == line(seen, 2) and top["exponent_low"] > 0.5
    assert (top["inside"]["function"], top["inside"]["line"]) == ("check", 6)
    assert line(seen, 1)["exponent"] == 0 and line(seen, 1)["inside"] is None
    assert seen["forecast"] == 3200 and sh.report() == seen

    done, seen = scale(sh, "1,2,32", SCRIPT, "--own", "shelf", "--own", "nothing", env=path)
    assert line(seen, 6, "shelf.py")["cpu_s"][-1] > seen["cpu_s"][-1] / 3
    assert done.stderr.count("matches nothing") == 1


def test_native_children_are_followed_and_memory_is_fitted(sh):
    sh.write(
        "m.c",
        """\
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        int main(int count, char **words) {
            long n = atol(words[1]), size = n * n << 20;
            char *volatile block = memset(malloc(size), 1, size);
            for (volatile long turn = 0; turn < n * 20000000; turn++) {}
            return usleep(100000);
        }
        """,
    )
    sh.check("cc", "-g", "-fno-builtin", "m.c", "-o", "m")
    _, seen = scale(sh, "2,4,8", "./m {n}; true", "--shell", "sh", "--memory")
    assert line(seen, 6, "m.c")["peak_exponent"] == pytest.approx(2, abs=0.2)
    assert line(seen, 6, "m.c")["peak_bytes"][-1] == pytest.approx(64 << 20, rel=0.1)
    assert line(seen, 7, "m.c")["cpu_s"][-1] > 0 and line(seen, 7, "m.c")["peak_exponent"] is None


def test_a_step_with_the_value_in_its_name_is_one_row(sh):
    _, seen = scale(sh, "4e6,8e6,16e6", "seq {n} | wc -c", "--shell", "sh")
    assert [row["function"] for row in seen["lines"] if row["function"].startswith("seq")] == ["seq {n}"]


def test_values_are_sorted_and_written_out_and_the_first_run_is_left_out(sh):
    hooks = ["--setup", "echo made {n} >> log", "--prepare", "echo -n . >> log"]
    _, seen = scale(sh, "1e3,10,1_00,10", "echo {n} >> log", "--shell", "sh", *hooks)
    assert (sh.folder / "log").read_text() == "made 10\nmade 100\nmade 1000\n.10\n.10\n.100\n.1000\n"
    assert (seen["values"], seen["runs"]) == ([10, 100, 1000], [1, 1, 1])


def test_a_failure_keeps_the_finished_values(sh):
    sh.write("s.py", "import sys\nprint('chatter')\nassert int(sys.argv[1]) < 3, 'too large'\n")
    done, seen = scale(sh, "1,2,3,4", SCRIPT + " --password=hunter22", code=2)
    assert "s.py 3" in done.stderr and "AssertionError: too large" in done.stderr
    assert seen["partial"] and seen["runs"] == [1, 1, 0, 0] and seen["cpu_s"][2:] == [None, None]
    assert {"run_failed", "forecast_unsupported"} <= set(codes(seen))
    assert {(row["exponent"], row["forecast_s"]) for row in seen["lines"]} == {(None, None)}
    assert sh.report() == seen and "hunter22" not in done.stdout + done.stderr


def test_an_interrupt_keeps_the_finished_values(sh):
    command = "[ {n} -lt 4 ] || { touch begun; exec sleep 60; }"
    words = ["tare", "scale", "-L", "n", "1,2,3,4", "--shell", "sh", command]
    with subprocess.Popen(words, cwd=sh.folder, stdout=subprocess.DEVNULL) as tare:
        while not (sh.folder / "begun").exists() and tare.poll() is None:
            time.sleep(0.01)
        tare.send_signal(signal.SIGINT)
    seen = sh.report()
    assert tare.returncode == -signal.SIGINT
    assert seen["runs"] == [1, 1, 1, 0] and "interrupted" in codes(seen)


def test_a_program_that_waits_is_told_so(sh):
    _, seen = scale(sh, "0.01,0.1,1", "sleep {n}")
    assert "mostly_waiting" in codes(seen) and seen["wall_s"][-1] >= 1


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["1,2", "true {n}"], "three different values"),
        (["1,2,2.0", "true {n}"], "three different values"),
        (["1,2,many", "true {n}"], '"many": give a number'),
        (["-1,1,2", "true {n}"], "above 0"),
        (["1,000,2,000", "true {n}"], "no commas"),
        (["1,2,3", "--forecast", "nan", "true {n}"], "give a number"),
        (["1,2,3", "-L", "m", "1,2,3", "true {n}"], "one parameter"),
        (["1,2,3", "true"], "put {n} where"),
        (["1,2,3", "true", "{n}"], "put quotes"),
        (["1,2,3", "seq {n} | wc"], "--shell"),
        (["1,2,3", "./missing {n}"], "could not be started"),
        (["1,2,3", "false {n}"], "`false 1` exited with code 1"),
        (["1,2,3", "-o", "out.pprof", "true {n}"], "no pprof format"),
    ],
)
def test_bad_usage_names_its_remedy(sh, words, said):
    done = sh.tare("scale", "-L", "n", *words)
    assert (done.returncode, done.stdout) == (2, "") and said in done.stderr
    assert not list(sh.folder.glob(".tare/*.tare"))
