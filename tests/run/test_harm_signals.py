"""Signals and job control reach the program as if tare were not there."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

LISTENER = """
    import os, signal, sys
    wanted = {int(word) for word in sys.argv[1:]}
    signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
    print(os.getpid(), flush=True)
    while True: print(int(signal.sigwait(wanted)), flush=True)
"""


@pytest.fixture
def job(sh):
    """Starts a job as a shell does. Gives tare's process, and the id that the program prints first."""
    started = []

    def start(source, *words):
        command = ["tare", "run", "-q", sys.executable, sh.write("s.py", source), *map(str, words)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen(command, cwd=sh.folder, text=True, process_group=0, **pipes))
        return started[-1], int(started[-1].stdout.readline())

    yield start
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def stop_signal(process):
    return os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1])


@pytest.mark.parametrize("number", [signal.SIGTSTP, signal.SIGSTOP, signal.SIGTTIN])
@pytest.mark.parametrize("resume", ["group", "tare", "program"])
def test_tare_stops_and_goes_on_with_the_program(job, number, resume):
    tare, program = job(f"import os\nprint(os.getpid(), flush=True)\nos.kill(os.getpid(), {number})\nexit(3)")
    assert stop_signal(tare) == number
    os.kill({"group": -tare.pid, "tare": tare.pid, "program": program}[resume], signal.SIGCONT)
    assert tare.wait(timeout=30) == 3


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_stop_from_outside_stops_both(job, send):
    tare, program = job("import os\nprint(os.getpid(), flush=True)\ninput()")
    send(tare.pid, signal.SIGTSTP)
    assert stop_signal(tare) == signal.SIGTSTP
    assert Path(f"/proc/{program}/stat").read_text().split()[2] == "T"
    send(tare.pid, signal.SIGCONT)
    tare.communicate("\n", timeout=30)
    assert tare.returncode == 0


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_every_signal_that_can_be_caught_arrives_once(job, send):
    numbers = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
    tare, _ = job(LISTENER, *map(int, numbers))
    for number in numbers:
        send(tare.pid, number)
        assert tare.stdout.readline() == f"{number:d}\n"


def test_a_signal_to_tares_children_does_not_swallow_a_later_one(job):
    tare, _ = job(LISTENER, int(signal.SIGTERM))
    for child in Path(f"/proc/{tare.pid}/task/{tare.pid}/children").read_text().split():
        os.kill(int(child), signal.SIGTERM)
    assert tare.stdout.readline() == "15\n"
    time.sleep(1)
    tare.terminate()
    assert tare.stdout.readline() == "15\n"
