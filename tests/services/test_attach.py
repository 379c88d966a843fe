"""What `tare attach` reports of programs that time themselves."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile

import pytest
from attaching import (
    attach,
    attach_to_the_end,
    begin,
    build,
    dump,
    forbidding,
    found,
    own,
    total,
    until,
    warnings,
)
from pytest import approx

NAMESPACES = [
    "unshare",
    "--mount",
    "--pid",
    "--fork",
    "--mount-proc",
    *(["--map-root-user"] if os.geteuid() else []),
]


def test_lines_waits_and_native_frames_on_every_python(sh, start, python):
    script = """
        import json, threading, time, zlib
        from spend import spend, turns
        data, naps = bytes(range(256)) * 4000, []
        def nap():
            began = time.monotonic()
            time.sleep(0.6)  # nap
            naps.append(time.monotonic() - began)
        print("ready"); input()
        late = threading.Thread(target=nap, name="late"); late.start()
        spend(0.9)
        for _ in turns(0.9): zlib.compress(data)  # native
        late.join(); print(json.dumps(naps))
    """
    printed, seen = attach_to_the_end(sh, start(python, sh.write("s.py", script)))
    assert [total(seen, "spend"), own(sh, seen, "native", "cpu_s")] == sh.about([0.9, 0.9], 0.25)
    assert own(sh, seen, "nap", "wait_s") == approx(json.loads(printed)[0], abs=0.25)
    assert total(seen, "deflate") > 0.5
    assert {"MainThread", "late"} <= {row["name"] for row in seen["threads"]}
    assert seen["cpu_s"] == sh.about(1.8, 0.2) and seen["exit_code"] is None and not seen["partial"]


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
def test_native_threads_and_the_programs_that_children_execute(sh, start, flags):
    source = """
        #include <sys/wait.h>
        KEEP void *in_thread(void *unused) { spend(0.8); return unused; }
        KEEP void in_fork(void) { spend(0.5); NO_TAIL_CALL; }
        KEEP void after_exec(void) { spend(1.1); NO_TAIL_CALL; }
        int main(int count, char **words) {
            if (count > 1) { after_exec(); return 0; }
            puts("ready"); fflush(stdout); getchar();
            if (!fork()) { in_fork(); execl(words[0], words[0], "again", NULL); }
            pthread_t thread;
            pthread_create(&thread, NULL, in_thread, NULL);
            pthread_join(thread, NULL);
            wait(NULL);
        }
    """
    _, seen = attach_to_the_end(sh, start(build(sh, source, *flags)))
    assert [total(seen, name) for name in ("in_thread", "in_fork", "after_exec")] == sh.about(
        [0.8, 0.5, 1.1], 0.2
    )
    assert len(seen["processes"]) == 2


def test_work_between_sleeps_is_not_put_down_to_the_sleep(sh, start):
    script = """
        import time
        def work():
            end = time.thread_time() + 0.0005
            while time.thread_time() < end: pass
        print("ready"); input()
        for _ in range(2000):
            time.sleep(0.001)  # sleep
            work()
    """
    _, seen = attach_to_the_end(sh, start(sys.executable, sh.write("s.py", script)))
    assert (
        total(seen, "work") > 0.75 * seen["cpu_s"] and own(sh, seen, "sleep", "cpu_s") < 0.2 * seen["cpu_s"]
    )


def test_a_process_in_other_namespaces(sh, start):
    script = """
        import threading
        def crunch():
            while True: sum(range(12_345))
        threading.Thread(target=crunch, name="cruncher").start()
        print("ready"); threading.Event().wait()
    """
    sh.write("s.py", script)
    program = build(sh, "KEEP void hidden(void) { for (;;) spend(1); } int main(void) { hidden(); }")
    (sh.folder / "box").mkdir()
    inside = f"mount -t tmpfs none box; mv {program} box; cp s.py box; box/program &"
    inside += f" exec {sys.executable} box/s.py"
    process = start(*NAMESPACES, "sh", "-c", inside)
    text, seen = attach(sh, process.pid, 2)
    assert not (sh.folder / "box/s.py").exists()
    assert "sum(range(12_345))" in text and total(seen, "hidden") > 0
    [cruncher] = [row for row in seen["threads"] if row["name"] == "cruncher"]
    assert total(seen, "crunch") == approx(cruncher["cpu_s"], rel=0.1) and cruncher["cpu_s"] > 0
    [holder] = until(lambda: [row for row in dump(sh, process.pid)["threads"] if row["holds_gil"]])
    assert holder["name"] == "cruncher"


def test_waits_for_the_gil_and_growing_memory(sh, start):
    script = """
        import threading, time
        kept = []
        def hog():
            while True: sum(range(10_000))  # hog
        for _ in range(2): threading.Thread(target=hog).start()
        print("ready"); began = time.monotonic()
        while True:
            while len(kept) < 30 * (time.monotonic() - began): kept.append(b"x" * 1_000_003)
            time.sleep(0.02)
    """
    _, seen = attach(sh, start(sys.executable, sh.write("s.py", script)).pid, 5)
    assert own(sh, seen, "hog", "gil_wait_s") > 0.5 and found(seen, "gil_contention")
    assert "--leaks" in found(seen, "memory_growth")[0]["message"]


def test_forked_workers_share_their_memory(sh, start):
    script = """
        import os, time
        kept = b"x" * (100 << 20)
        for _ in range(3):
            if not os.fork(): time.sleep(100)
        print("ready"); time.sleep(100)
    """
    _, seen = attach(sh, start(sys.executable, sh.write("s.py", script)).pid, 1)
    assert len(seen["processes"]) == 4
    assert 100 < seen["memory"]["peak_anonymous_bytes"] / (1 << 20) < 125


def test_children_too_brief_to_sample_are_owned_up_to(sh, start):
    process = start("sh", "-c", "echo ready; while :; do /bin/true; done")
    _, seen = attach(sh, process.pid, 2)
    assert "not_sampled" in warnings(seen)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_recording_with_a_report(sh, start, number):
    process = start(sys.executable, sh.write("s.py", "print('ready')\nwhile True: pass"))
    with begin(sh, process.pid) as recorder:
        recorder.send_signal(number)
        assert "Saved to out.tare" in recorder.stderr.read()
    assert (recorder.returncode, process.poll(), sh.report("out.tare")["partial"]) == (0, None, False)


@pytest.mark.parametrize("command", ["attach", "dump", "top"])
def test_refusals_name_the_cause(sh, start, command):
    def refusal(*words):
        done = sh.tare(command, *words)
        assert done.returncode == 125
        return done.stderr

    assert "4194303: there is no such process" in refusal(4_194_303)
    assert "invalid value 'gunicorn'" in refusal("gunicorn")
    traced = start("strace", "-o", "/dev/null", "sh", "-c", "echo $$; exec sleep 100")
    assert f"already traced by process {traced.pid} (strace)" in refusal(traced.first_line, "--stop")
    with subprocess.Popen("true") as ended:
        os.waitid(os.P_PID, ended.pid, os.WEXITED | os.WNOWAIT)
        assert "it has ended" in refusal(ended.pid)
    assert not (sh.folder / ".tare").exists()


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "soon", "1e99"])
def test_a_bad_duration(sh, seconds):
    done = sh.tare("attach", os.getpid(), "--duration", seconds)
    assert done.returncode == 125 and "a number of seconds above 0" in done.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="changes the user")
def test_refusals_of_a_plain_user(sh, start):
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        tare = shutil.copy(shutil.which("tare"), folder)

        def dumped(process, *prefix):
            done = sh.call(*prefix, tare, "dump", process.pid)
            return done.returncode, done.stdout + done.stderr

        sleeper = ["sh", "-c", "echo ready; exec sleep 100"]
        roots, nobodys = start(*sleeper), start(*nobody, *sleeper)
        code, text = dumped(roots, *nobody)
        assert code == 125 and "another user (uid 0)" in text and "sudo" in text
        code, text = dumped(nobodys, "setpriv", "--bounding-set=-sys_ptrace")
        assert code == 125 and "CAP_SYS_PTRACE" in text

        # Yama's setting is injected, beside a process that refuses as Yama would.
        deny = shutil.copy(*forbidding(sh, "process_vm_readv", "ptrace"), folder)
        yama = "mount -t tmpfs none /proc/sys/kernel; cd /proc/sys/kernel; mkdir yama"
        yama += "; echo $0 > yama/ptrace_scope"
        for scope, cause in enumerate(["seccomp", "scope is 1", "scope is 2", "scope is 3"]):
            code, text = dumped(
                nobodys, "unshare", "--mount", "sh", "-c", f'{yama}; exec "$@"', scope, *nobody, deny
            )
            assert code == 125 and cause in text
