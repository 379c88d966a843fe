"""Recordings that are left on, and reports of them by the clock."""

import contextlib
import datetime
import json
import resource
import signal
import subprocess
import sys

import pytest
from attaching import total, until, warnings

SERVER = """
    import sys, threading, time
    def early(): time.sleep(0.01)
    def late(): time.sleep(0.01)
    def rest(): threading.Event().wait()
    told = threading.Event()
    threading.Thread(target=rest, daemon=True).start()
    threading.Thread(target=lambda: (input(), told.set()), daemon=True).start()
    print("ready")
    while not told.is_set(): early()
    print(time.time())
    while True: late()
"""


def files(sh):
    return sorted(sh.folder.glob("log/*.tare"))


def more_files(sh, count):
    wanted = len(files(sh)) + count
    until(lambda: len(files(sh)) >= wanted)


def moment(unix_s):
    return datetime.datetime.fromtimestamp(unix_s, datetime.UTC).isoformat()


@contextlib.contextmanager
def left_on(sh, pid, *flags):
    words = ["tare", "attach", str(pid), "--every", "300ms", "-o", "log", *flags]
    with subprocess.Popen(words, cwd=sh.folder, stderr=subprocess.PIPE, text=True) as recorder:
        try:
            assert "recording process" in recorder.stderr.readline()
            yield recorder
        finally:
            recorder.kill()


def test_an_attach_is_read_by_the_clock(sh, start):
    server = start(sys.executable, sh.write("s.py", SERVER))
    with left_on(sh, server.pid) as recorder:
        until(lambda: files(sh) and total(sh.report("log"), "early", "total_wait_s"))
        print(file=server.stdin, flush=True)
        turn = float(server.stdout.readline())
        until(lambda: total(sh.report("log"), "late", "total_wait_s") > 0.5)
        more_files(sh, 2)
        recorder.send_signal(signal.SIGTERM)
        assert recorder.wait(60) == 0
        assert f"saved {len(files(sh))} files to log" in recorder.stderr.read()

    whole, parts = sh.report("log"), [sh.report(path) for path in files(sh)]
    assert (len(whole["processes"]), whole["gaps"]) == (1, [])
    assert whole["wall_s"] == pytest.approx(sum(part["wall_s"] for part in parts), abs=0.01)
    waits = [total(part, "rest", "total_wait_s") for part in (whole, *parts)]
    assert 0 < waits[0] == pytest.approx(sum(waits[1:]))
    assert all(wait_s <= part["wall_s"] + 0.01 for wait_s, part in zip(waits[1:-1], parts, strict=False))

    after = sh.report("log", "--from", moment(parts[-2]["started_unix_s"]))
    assert total(after, "early", "total_wait_s") == 0 < total(after, "late", "total_wait_s")
    india = datetime.datetime.fromtimestamp(turn, datetime.timezone(datetime.timedelta(hours=5.5)))
    windows = ["--old-to", f"{india:%T.%f}", "--new-from", f"{india:%T.%f}", "--format", "json"]
    diff = json.loads(sh.check("tare", "diff", "log", *windows, env={"TZ": "IST-5:30"}).stdout)
    assert diff["old"]["wall_s"] == pytest.approx(turn - whole["started_unix_s"], abs=0.02)
    assert diff["old"]["wall_s"] + diff["new"]["wall_s"] == pytest.approx(whole["wall_s"], abs=0.02)
    assert " IST\n" in sh.check("tare", "report", "log", env={"TZ": "IST-5:30"}).stdout
    more = sh.report("log", "--from", "-1h")
    assert more["wall_s"] == pytest.approx(whole["wall_s"], abs=0.02)
    assert "window_incomplete" in warnings(more) and "window_incomplete" not in warnings(after)
    sh.check("tare", "report", "log", "--from", moment(turn), "-o", "incident.tare")
    assert " IST\n" in sh.check("tare", "report", "incident.tare", env={"TZ": "IST-5:30"}).stdout
    done = sh.tare("report", "log", "--to", "2020-01-01")
    assert done.returncode == 2 and "what there is covers" in done.stderr


def test_a_disk_without_room_costs_only_its_files(sh, start):
    server = start(sys.executable, sh.write("s.py", SERVER))
    with left_on(sh, server.pid, "--keep", "1h") as recorder:
        more_files(sh, 1)
        limit = resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, (1, limit[1]))
        assert "cannot write in log" in recorder.stderr.readline()
        resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, limit)
        assert "writing in log again" in recorder.stderr.readline()
    assert server.poll() is None
    assert len(sh.report("log")["gaps"]) == 1
    assert "not recorded" in sh.check("tare", "report", "log").stdout


def test_a_run_counts_each_entry_once_and_ends_as_its_program_did(sh):
    source = """
        import glob, os, sys, time, tare
        steps = 0
        while len(glob.glob("log/*.tare")) < 3:
            with tare.region("step"): time.sleep(0.01)
            steps += 1
        print(steps)
        sys.exit(3)
    """
    done = sh.tare("run", "--every", "300ms", "-o", "log/", sys.executable, sh.write("s.py", source))
    assert done.returncode == 3, done.stderr
    whole, first = sh.report("log"), sh.report(files(sh)[0])
    assert [region["calls"] for region in whole["regions"]] == [int(done.stdout)]
    assert (whole["exit_code"], first["exit_code"], first["partial"]) == (3, None, False)
    assert "profiles_differ" not in warnings(whole)


def test_one_file_is_read_by_the_clock_too(sh):
    whole = sh.profile("sleep", "0.5")[1]
    part = sh.report("out.tare", "--from", moment(whole["started_unix_s"] + 0.2))
    assert part["window"]["from_s"] == pytest.approx(0.2, abs=0.002)
    diff = json.loads(sh.check("tare", "diff", "out.tare", "--old-to", 0.1, "--format", "json").stdout)
    assert diff["old"]["wall_s"] == pytest.approx(0.1) and "windows_differ" in warnings(diff)
    assert "what there is covers" in sh.tare("report", "out.tare", "--from", "2999-01-01").stderr


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--keep", "1h"], "add an interval"),
        (["--every", "soon"], "as in 10s"),
        (["--every", "-1m"], "above 0"),
        (["--every", "1m", "--keep", "24"], "or a size"),
        (["--every", "24h", "--keep", "1m"], "keep more"),
        (["--every", "1m", "-o", "out.tare"], "give -o a folder"),
        (["--every", "1m", "--leaks"], "whole run"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(sh, flags, said):
    done = sh.tare("run", *flags, "touch", "ran")
    assert done.returncode == 125 and said in done.stderr
    assert list(sh.folder.iterdir()) == []
