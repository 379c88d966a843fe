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
