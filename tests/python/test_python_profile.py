"""`tare.profile()` and `tare.load()`, in processes that tare did not start."""

import json
import re
import sys
import textwrap

from python_report import cpu

PRELUDE = "import json, os, signal, sys, threading, time, pytest, tare\nfrom spend import spend\n"


def run(sh, source, *launcher):
    return sh.check(*launcher, sys.executable, sh.write("s.py", PRELUDE + textwrap.dedent(source))).stdout


def test_only_the_block_is_recorded_with_threads_that_already_exist(sh):
    printed = run(
        sh,
        """
        def before(): spend(0.1)
        def inside(): spend(0.3)
        def helper():
            go.wait()
            spend(0.2)
        go = threading.Event()
        thread = threading.Thread(target=helper)
        thread.start()
        profile = tare.profile()
        with profile:
            before()
        before()
        with profile:
            go.set()
            inside()
            thread.join()
        before()
        assert profile.to_dict() == tare.load(profile.save()).to_dict()
        print(profile)
        """,
    )
    report = sh.report()
    assert cpu(report, "before") == 0
    assert [cpu(report, "inside"), cpu(report, "helper")] == sh.about([0.3, 0.2], 0.06)
    assert "sum(range(10_000))" in printed
    assert (sh.folder / ".tare/.gitignore").read_text() == "*\n"


def test_an_exception_ends_it_and_nothing_is_left_behind(sh):
    run(
        sh,
        """
        def traces():
            status = [row for row in open("/proc/self/status") if row[:6] in ("SigCgt", "SigBlk", "Thread")]
            children = open(f"/proc/self/task/{os.getpid()}/children").read()
            timers = open("/proc/self/timers").read() if os.path.exists("/proc/self/timers") else None
            return status, children, timers, os.listdir("/proc/self/fd"), dict(os.environ)
        # The C library installs a handler of its own with the first thread.
        thread = threading.Thread(target=int)
        thread.start()
        thread.join()
        while len(os.listdir("/proc/self/task")) > 1: time.sleep(0.01)
        before = traces()
        for _ in range(20):
            with pytest.raises(KeyError), tare.profile() as profile:
                spend(0.02)
                raise KeyError
            assert profile.to_dict()["wall_s"] >= 0.02
        assert traces() == before, (traces(), before)
        """,
    )


def test_nesting_is_a_clear_error_that_spares_the_outer_block(sh):
    printed = run(
        sh,
        """
        with tare.profile() as outer:
            for inner in (tare.profile(), outer):
                with pytest.raises(RuntimeError, match="already"), inner:
                    pass
            with pytest.raises(RuntimeError, match="no result yet"):
                outer.save()
            spend(0.2)
        print(outer.report("json"))
        """,
    )
    assert cpu(json.loads(printed), "spend") == sh.about(0.2, 0.05)


def test_under_tare_run_it_is_a_clear_error(sh):
    source = """
        with pytest.raises(RuntimeError, match="tare run"), tare.profile():
            pass
    """
    run(sh, source, "tare", "run", "-q")


def test_a_forked_child_leaves_the_block_unharmed(sh):
    printed = run(
        sh,
        """
        with tare.profile(no_profiling="sp*") as profile:
            if (child := os.fork()) == 0:
                sys.exit(3)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
            with tare.region("after"):
                spend(0.2)
        print(profile.report("json"))
        """,
    )
    report = json.loads(printed)
    assert cpu(report, "spend") == 0
    assert cpu(report, "<module>") > 0.15
    assert [(row["name"], row["calls"]) for row in report["regions"]] == [("after", 1)]


def test_formats_and_errors(sh):
    run(
        sh,
        """
        import pathlib, pstats
        with tare.profile() as profile:
            spend(0.05)
        assert profile.save("page.html").read_text().lower().startswith("<!doctype html>")
        assert any(key[2] == "spend" for key in pstats.Stats(str(profile.save("x", format="pstats"))).stats)
        assert "spend" in profile._repr_html_()
        files = [profile.save("folder/") for _ in range(2)]
        assert tare.load("folder").to_dict()["samples"] == 2 * profile.to_dict()["samples"]
        files[1].write_bytes(b"")
        for error, cause, attempt in [
            (ValueError, files[1].name, lambda: tare.load("folder")),
            (FileNotFoundError, "gone", lambda: tare.load("gone")),
            (FileNotFoundError, "no/x.tare", lambda: profile.save("no/x.tare")),
            (ValueError, "use one of text", lambda: profile.report("yaml")),
            (ValueError, "binary", lambda: profile.report("pprof")),
            (TypeError, "as text", lambda: tare.profile(no_profiling=[spend])),
        ]:
            with pytest.raises(error, match=cause):
                attempt()
        """,
    )


def test_importing_loads_nothing_else(sh):
    source = "import sys; known = set(sys.modules); import tare; print(set(sys.modules) - known)"
    assert sh.check(sys.executable, "-c", source).stdout == "{'tare'}\n"


def test_the_stubs_match_the_extension(sh):
    sh.check(sys.executable, "-m", "mypy.stubtest", "tare._native")


def test_a_child_of_the_block_can_profile_itself(sh):
    sh.write(
        "child.py", "import tare, spend\nwith tare.profile() as own: spend.spend(0.2)\nown.save('own.tare')"
    )
    source = """
        import subprocess, sys, tare
        with tare.profile(): subprocess.run([sys.executable, "child.py"], check=True)
    """
    sh.check(sys.executable, sh.write("parent.py", source))
    assert cpu(sh.report("own.tare"), "spend") == sh.about(0.2, 0.04)


def test_each_child_of_the_block_lets_the_helper_read_it_under_yama(sh):
    source = """
        import os, subprocess, tare
        with tare.profile():
            if not (fork := os.fork()): os._exit(0)
            os.waitpid(fork, 0)
            child = subprocess.Popen(["true"])
            child.wait()
        print(os.getpid(), fork, child.pid)
    """
    trace = ["strace", "-fqq", "-o", "calls", "-e", "trace=prctl,listen", "-e", "signal=none"]
    family = sh.check(*trace, sys.executable, sh.write("s.py", source)).stdout.split()
    calls = (sh.folder / "calls").read_text()
    [helper] = set(re.findall(r"^(\d+) +listen", calls, re.M))
    assert set(re.findall(r"^(\d+) +prctl\(PR_SET_PTRACER, (\d+)", calls, re.M)) == {
        (pid, helper) for pid in family
    }


def test_a_host_is_not_started_again_as_the_helper(sh):
    sh.write("host", "#!/bin/sh\ntouch started").chmod(0o755)
    source = """
        import os, sys, spend, tare
        sys.executable = os.path.abspath("host")
        with tare.profile() as profile: spend.spend(0.1)
        print(profile.to_dict()["lines"][0]["function"])
        sys.base_exec_prefix = os.getcwd()
        with tare.profile(): pass
    """
    done = sh.call(sys.executable, sh.write("s.py", source))
    assert done.stdout == "spend\n" and "finds no Python executable" in done.stderr
    assert not (sh.folder / "started").exists()


def test_queueing_before_the_block_does_not_count(sh):
    printed = run(
        sh,
        """
        import hashlib
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        data, stop = bytes(1 << 20), threading.Event()
        def crunch():
            while not stop.is_set(): hashlib.sha256(data)
        threads = [threading.Thread(target=crunch) for _ in range(4)]
        for thread in threads: thread.start()
        time.sleep(2)
        profiles = [tare.profile() for _ in range(4)]
        for profile in profiles:
            with profile: spend(0.05)
        stop.set()
        for seen in (profile.to_dict() for profile in profiles):
            print(max(row["queued_s"] or 0 for row in seen["threads"]) / seen["wall_s"])
        """,
    )
    assert 0 < max(map(float, printed.split())) < 1.5
