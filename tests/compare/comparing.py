"""Short ways to run `tare compare` and `tare bench`, and to look at what they leave."""

import json
import sys
import time
from pathlib import Path

# One round: enough for all that does not depend on the clock.
ONCE = ("--runs", 1)
# Other work on the machine can bring these about in any comparison, and rightly.
OF_THE_CLOCK = {"drift", "rare_slow_calls"}


def run(sh, verb, *words, **options):
    python = () if "--python" in words else ("--python", sys.executable)
    return sh.tare(verb, *python, *words, **options)


def results(sh, verb, *words, code=0, **options):
    done = run(sh, verb, "--format", "json", *words, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return json.loads(done.stdout)["comparisons"]


def compare(sh, *words, **options):
    [result] = results(sh, "compare", *words, **options)
    return result


def bench(sh, *words, **options):
    [result] = results(sh, "bench", *words, **options)
    return result


def failure(sh, *words, verb="compare"):
    """The message of a run that must end with code 2 and no result."""
    done = run(sh, verb, *words)
    assert (done.returncode, done.stdout) == (2, ""), done.stdout + done.stderr
    assert "panicked" not in done.stderr
    return done.stderr


def warnings(result, without=OF_THE_CLOCK):
    return {note["code"]: note["message"] for note in result["warnings"] if note["code"] not in without}


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def written_pid(path):
    """Waits until a process has written its id."""
    deadline = time.monotonic() + 60
    while not (path.exists() and path.read_text().strip()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return int(path.read_text())
