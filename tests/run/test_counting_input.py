"""What the counting run is given, where the timed run has used its input up."""

import os
import sys

import pytest
from profiles import warnings
from test_leaks import marked

approx = pytest.approx


def test_the_second_run_gets_what_a_pipe_gave_the_first_and_writes_to_none(sh):
    source = """
        import sys
        kept = open(sys.argv[1].removeprefix("--in="), "rb").read()  # keep
        print(len(kept), file=open(sys.argv[2], "w"))
    """
    sh.write("s.py", source)
    run = f"tare run --memory -o out.tare {sys.executable} s.py --in=<(head -c 9000000 /dev/zero) >(cat)"
    assert sh.check("bash", "-c", run).stdout == "9000000\n"
    assert marked(sh, sh.report("out.tare"), "keep") == approx(9_000_000, rel=0.02)


def test_a_named_pipe_gets_no_second_run(sh):
    os.mkfifo(sh.folder / "pipe")
    done = sh.check("sh", "-c", "echo once > pipe & tare run --io -o out.tare cat pipe")
    assert done.stdout == "once\n" and "counts_missing" in warnings(sh.report("out.tare"))


def test_a_second_run_that_finds_its_input_used_up_gives_no_counts(sh):
    sh.write("queue", "100")
    source = """
        size = int(open("queue").read())
        print(0, file=open("queue", "w"))
        kept = b"x" * (size << 20)
    """
    _, seen = sh.profile_python(source, flags=["--memory"])
    assert "runs_differ" in warnings(seen) and seen["memory"]["peak_heap_bytes"] is None


WORK = {
    "memory": 'kept = b"x" * (turns << 20)',
    "read": 'for _ in range(turns): open("/dev/zero", "rb", 0).read(1 << 17)',
    "wrote": 'for _ in range(turns): open("/dev/null", "wb", 0).write(bytes(1 << 17))',
    "region step": 'for _ in range(turns):\n    with __import__("tare").region("step"): time.sleep(0.004)',
}


def differences(sh, work, turns, flag):
    """Of a program that finds the first number of turns in a file, and leaves the second there."""
    sh.write("state", str(turns[0]))
    source = (
        f'import time\nturns = int(open("state").read())\nprint({turns[1]}, file=open("state", "w"))\n{work}'
    )
    _, seen = sh.profile_python(source, flags=[flag])
    return " ".join(note["message"] for note in seen["warnings"] if note["code"] == "runs_differ")


@pytest.mark.parametrize("sign", WORK)
def test_a_second_run_that_does_more_or_less_of_the_same_is_noticed(sh, sign):
    assert sign in differences(sh, WORK[sign], (100, 60), "--memory")
    assert sign in differences(sh, WORK[sign], (60, 100), "--all")
    assert differences(sh, WORK[sign], (100, 100), "--all") == ""


@pytest.mark.parametrize("turns", [(12, 3), (2, 16)])
def test_a_second_run_that_only_computes_for_another_time_is_noticed(sh, turns):
    work = (
        "import hashlib\nblock = bytes(1 << 20)\nwhile time.process_time() < turns / 10: hashlib.md5(block)"
    )
    assert "CPU time" in differences(sh, work, turns, "--memory")


def test_a_loop_that_counting_slows_before_its_deadline_is_noticed(sh):
    work = "def f(): pass\nwhile time.process_time() < 2:\n    for _ in range(1000): f(), f(), f()"
    assert "deadline" in differences(sh, work, (1, 1), "--calls")
