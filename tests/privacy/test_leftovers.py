"""A job's folders are private, and neither they nor its processes outlast it."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

# It leaves a daemon in a session of its own, and a folder that is read-only.
BUILD = """
    mkdir -p cache/a; chmod 500 cache
    (setsid sh -c 'echo $$ >> "$PIDS"; exec sleep 600' &)
    sleep 600 & echo $! >> "$PIDS"
    echo $PPID > "$PIDS.job"; echo $$ >> "$PIDS"; wait
"""
JOBS = {
    "check": ["check", "--base", "HEAD~"],
    "bisect": ["bisect", "--good", "HEAD~", "true"],
    "compare": ["compare", "--rev", "HEAD~", "--rev", ".", "true"],
}


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def building(sh, request):
    """tare in the middle of a build, the id of its job's process, and the build's folders in /proc."""
    sh.write("a.py", "")
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for words in (["init", "-q"], ["add", "-A"], *[[*author, "commit", "-qm", "A", "--allow-empty"]] * 2):
        sh.check("git", *words)
    (sh.folder / ".git/tmp").mkdir()
    pids = sh.write(".git/pids", "")
    environment = sh.environment({"TMPDIR": str(sh.folder / ".git/tmp"), "PIDS": str(pids)})
    command = ["tare", *JOBS[request.param], "--build", BUILD]
    with subprocess.Popen(command, cwd=sh.folder, env=environment, process_group=0, umask=0) as tare:
        try:
            wait_until(lambda: len(pids.read_text().split()) == 3)
            build = [Path("/proc", pid) for pid in pids.read_text().split()]
            yield tare, int(pids.with_suffix(".job").read_text()), build
        finally:
            tare.kill()


@pytest.mark.parametrize(
    ("building", "number", "victim"),
    [
        *((job, signal.SIGKILL, "tare") for job in JOBS),
        ("check", signal.SIGKILL, "group"),
        ("check", signal.SIGKILL, "job"),
        ("check", signal.SIGTERM, "tare"),
        ("check", signal.SIGHUP, "group"),
    ],
    indirect=["building"],
)
def test_nothing_outlasts_a_killed_job(sh, building, number, victim):
    tare, job, build = building
    scratch = sh.folder / ".git/tmp"
    assert {path.stat().st_mode & 0o777 for path in scratch.iterdir()} == {0o700}
    os.kill({"tare": tare.pid, "group": -tare.pid, "job": job}[victim], number)
    assert tare.wait() == -number
    wait_until(lambda: not os.listdir(scratch))
    assert not any(process.exists() for process in build)


@pytest.mark.parametrize("building", ["check"], indirect=True)
def test_ctrl_z_stops_the_job_until_it_is_continued(building):
    tare, job, _ = building

    def states():
        return {
            Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] for pid in (tare.pid, job)
        }

    os.killpg(tare.pid, signal.SIGTSTP)
    wait_until(lambda: states() == {"T"})
    os.killpg(tare.pid, signal.SIGCONT)
    wait_until(lambda: "T" not in states())
