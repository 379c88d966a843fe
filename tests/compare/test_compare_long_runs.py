"""Runs that take long, are ended early, or find no room."""

import os
import signal
import subprocess
import sys

import pytest
from comparing import warnings, written_pid


def start(sh, *words):
    command = ["tare", *map(str, words), "--python", sys.executable, "-o", "out.tare"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=sh.folder, env=sh.environment(), text=True, **pipes)


@pytest.mark.parametrize(
    "words",
    [["compare", "sh slow.sh", "true"], ["compare", "slow.py:f", "slow.py:f"], ["bench", "sh slow.sh"]],
)
def test_an_overrun_is_announced_at_once(sh, words):
    sh.write("slow.sh", "sleep 0.5; echo >> calls")
    sh.write("slow.py", "import time\ndef f(): time.sleep(0.5); open('calls', 'a').write('\\n')")
    with start(sh, *words, "--budget", 1) as tare:
        notice = next(line for line in tare.stderr if "s] " not in line)
        calls = len((sh.folder / "calls").read_text())
        tare.terminate()
    assert "8 rounds will take about" in notice and "budget of 1.00 s" in notice and calls < 5


def test_a_log_gets_lines_even_during_one_long_step(sh):
    with start(sh, "bench", "true", "--setup", "sleep 100") as tare:
        line = tare.stderr.readline()
        tare.terminate()
    assert line.startswith("tare: [") and line.endswith(" s] --setup\n")


def test_the_finished_rounds_are_kept_on_sigterm(sh):
    sh.write("b.sh", "echo >> runs; [ $(wc -l < runs) -lt 11 ] || { echo $$ > pid; exec sleep 100; }")
    with start(sh, "compare", "true", "sh b.sh", "--runs", 50, "--cleanup", "touch cleaned") as tare:
        written_pid(sh.folder / "pid")
        tare.terminate()
        report = tare.stdout.read()
    [result] = sh.report("out.tare")["comparisons"]
    assert (tare.returncode, result["rounds"], (sh.folder / "cleaned").exists()) == (-signal.SIGTERM, 9, True)
    assert [variant["calls"] for variant in result["variants"]] == [9, 9] and result["ratio_low"]
    assert "first 9 rounds" in warnings(result)["interrupted"] and "(interrupted)" in report


@pytest.mark.parametrize(
    "words",
    [
        ["seq 1000000", "true"],
        ["sh -c 'seq 1000000 || true'", "true"],
        ["sh -c 'seq 1000000 >&2'", "true"],
        ["v.py:f", "v.py:f"],
        ["--rev", "HEAD", "--rev", ".", "true"],
    ],
    ids=["stdout", "unnoticed", "stderr", "callable", "checkout"],
)
def test_a_full_temporary_folder_is_not_the_variants_fault(sh, words):
    sh.write("v.py", "def f(): return bytes(2_000_000)" + "\n#" * 1_000_000 * ("--rev" in words))
    sh.check(
        "sh", "-c", "git init && git add . && git -c user.name=t -c user.email=t@example.org commit -m v"
    )
    script = 'mkdir full && mount -t tmpfs -o size=512k none full && TMPDIR=$PWD/full exec "$@"'
    private = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else []), "sh", "-c", script, "sh"]
    done = sh.call(*private, "tare", "compare", "--python", sys.executable, *words)
    assert done.returncode == 2 and done.stderr.startswith("tare: cannot "), done.stderr
    assert "set TMPDIR" in done.stderr.splitlines()[0]
