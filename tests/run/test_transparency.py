"""The program cannot tell that it is profiled, and ends as it would alone."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from profiles import build, printed, site, start, total, warnings

SELF_PORTRAIT = """
    import json, os, pickle, resource, signal, sys, threading
    class Point: pass
    status = dict(line.split(":", 1) for line in open("/proc/self/status"))
    own = ("LD_PRELOAD", "TARE_SESSION")
    print(json.dumps({
        "start": [sys.argv, sys.path, sys.flags, __name__, sys.stdin.read(), os.getcwd()],
        "pickle": pickle.dumps(Point()).hex(),
        "environment": {name: value for name, value in os.environ.items() if name not in own},
        "files": sorted(os.listdir("/proc/self/fd")),
        "threads": status["Threads"],
        "signals": [str(signal.getsignal(number)) for number in sorted(signal.valid_signals())],
        "blocked": status["SigBlk"],
        "limit": resource.getrlimit(resource.RLIMIT_NOFILE),
        "hooks": [sys.getprofile(), sys.gettrace(), sorted(sys.modules)],
    }))
    sys.exit(3)
"""


@pytest.mark.parametrize("way", [["s.py"], ["-m", "s"], ["-I", "s.py"]])
@pytest.mark.parametrize("flags", [[], ["--all", "--one-run"]])
def test_python_sees_what_it_sees_alone(sh, way, flags):
    sh.write("s.py", SELF_PORTRAIT)
    command = [sys.executable, *way, "-o", "x", "--help", "", "a b"]
    done, seen = sh.profile(*command, flags=flags, stdin="hello")
    assert printed(done) == printed(sh.call(*command, stdin="hello"))
    assert done.returncode == seen["exit_code"] == 3


def test_ignored_signals_a_mask_a_limit_and_a_closed_stream_are_inherited(sh):
    setup = "trap '' PIPE INT CHLD; ulimit -Sn 100; exec 0<&-; exec"
    show = "sh -c 'ulimit -n; test -e /proc/self/fd/0 || echo closed; exec grep -E ^SigBlk /proc/self/status'"
    ignored = "awk '/^SigIgn/ { print substr($2, 10) }' /proc/self/status"
    for program in (show, ignored):
        alone = sh.check("bash", "-c", f"{setup} {program}").stdout
        assert sh.check("bash", "-c", f"{setup} tare run -q {program}").stdout == alone != ""


def test_options_after_the_command_are_the_programs(sh):
    assert sh.check("tare", "run", "-q", "echo", "-q", "--all", "--", "-o").stdout == "-q --all -- -o\n"


def test_the_programs_own_preloaded_library_stays(sh):
    library = build(sh, "int getpriority(int a, int b) { return 13; }", "-shared", "-fPIC", name="mine.so")
    done, _ = sh.profile_python("import os; print(os.getpriority(0, 0))", env={"LD_PRELOAD": library})
    assert done.stdout == "13\n"


def test_a_terminal_stays_a_terminal_and_ctrl_c_arrives_once(sh):
    source = """
        import sys, time
        try:
            print("ready", sys.stdin.isatty(), flush=True)
            time.sleep(60)
        finally:
            time.sleep(0.3)
            print("cleaned up", flush=True)
    """
    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(sh.folder)
        os.execvp("tare", ["tare", "run", "--all", sys.executable, sh.write("s.py", source)])
    screen = b""
    while b"ready True" not in screen:
        screen += os.read(terminal, 1000)
    os.write(terminal, b"\x03")
    while b"Saved to" not in screen:
        screen += os.read(terminal, 1000)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGINT
    assert b"cleaned up" in screen and b"runs again" not in screen


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_from_outside_arrives_exactly_once(sh, send, number):
    source = f"""
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [{number}])
        print("ready", flush=True)
        signal.sigwait([{number}])
        print(signal.sigtimedwait([{number}], 0.2))
    """
    process, _ = start(sh, sys.executable, sh.write("s.py", source))
    send(process.pid, number)
    assert process.communicate(timeout=30)[0] == "None\n"
    assert process.returncode == 0


def test_no_system_call_is_interrupted_and_no_signal_is_taken(sh):
    source = """
        #include <poll.h>
        #include <sys/time.h>
        static volatile int ticks;
        static void tick(int number) { ticks++; }
        KEEP void *masked(void *unused) {
            sigset_t all, pending;
            sigfillset(&all);
            pthread_sigmask(SIG_SETMASK, &all, 0);
            spend(0.2);
            sigpending(&pending);
            for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
                if (sigismember(&pending, number)) abort();
            return 0;
        }
        int main(void) {
            int interrupted = 0;
            pthread_t thread;
            for (int number = 1; number <= SIGRTMAX; number++) signal(number, SIG_DFL);
            pthread_create(&thread, 0, masked, 0);
            if (setuid(getuid())) return 1;
            for (int i = 0; i < 1500; i++) {
                spend(0.0001);
                interrupted += (i % 2 ? usleep(50) : poll(0, 0, i % 20 == 0)) != 0;
            }
            pthread_join(thread, 0);
            signal(SIGPROF, tick);
            setitimer(ITIMER_PROF, &(struct itimerval){{0, 10000}, {0, 10000}}, 0);
            // On a crowded machine a thread can run between the kernel's ticks, by which this timer goes.
            for (int i = 0; i < 1000 && ticks <= 3; i++) spend(0.01);
            printf("%d %d", interrupted, ticks > 3);
        }
    """
    done, seen = sh.profile(build(sh, source))
    assert done.stdout == "0 1"
    assert total(seen, "masked") == sh.about(0.2)


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("raise ValueError", 1),
        ("os._exit(7)", 7),
        ("ctypes.string_at(0)", -signal.SIGSEGV),
        ("os.abort()", -signal.SIGABRT),
        ("os.kill(os.getpid(), 9)", -signal.SIGKILL),
        ("os.killpg(0, 15)", -signal.SIGTERM),
        ("os.execvp('false', ['false'])", 1),
    ],
)
def test_the_profile_and_the_status_survive_every_ending(sh, ending, status):
    done, seen = sh.profile_python(f"import ctypes, os, spend\nspend.spend(0.2)\n{ending}")
    assert done.returncode == seen["exit_code"] == status
    assert total(seen, "spend") == sh.about(0.2)
    assert not seen["partial"]


@pytest.mark.parametrize("flags", [[], ["--all", "--one-run"]])
def test_killing_tare_leaves_a_checkpoint_and_a_running_program(sh, flags):
    source = """
        import sys, spend
        spend.spend(0.3)
        print("ready", flush=True)
        sys.stdin.readline()
        for number in range(20_000): exec(f"len('{number}')")
        print("finished")
    """
    process, _ = start(sh, *flags, sys.executable, sh.write("s.py", source))
    deadline = time.monotonic() + 30
    while not (sh.folder / "out.tare").exists() or total(sh.report("out.tare"), "spend") < 0.25:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    process.kill()
    process.wait()
    assert process.communicate("\n", timeout=60)[0] == "finished\n"
    seen = sh.report("out.tare")
    assert seen["partial"] and seen["exit_code"] is None


def test_a_daemon_outlives_tare_unharmed(sh):
    source = """
        import os, subprocess, sys, spend
        if os.fork() == 0:
            sys.stdin.readline()
            spend.spend(0.05)
            subprocess.run(["echo", "still here"], check=True)
        else:
            print("ready", flush=True)
    """
    process, _ = start(sh, "-q", sys.executable, sh.write("s.py", source))
    assert process.wait(timeout=30) == 0
    assert process.communicate("\n", timeout=30) == ("still here\n", "")


def test_a_program_that_scribbles_on_the_shared_memory_still_gets_a_readable_profile(sh):
    source = """
        import ctypes, random, sys, spend
        spans = [line.split()[0].split("-") for line in open("/proc/self/maps") if "memfd:tare" in line]
        size, first = max((int(end, 16) - int(start, 16), int(start, 16)) for start, end in spans)
        random.seed(int(sys.argv[1]))
        for _ in range(40):
            spend.spend(0.003)
            in_ring = size - random.randrange(1 << 21)
            for place in (random.randrange(4096), random.randrange(400_000), in_ring):
                ctypes.memmove(first + min(place, size - 8), random.randbytes(8), 8)
        print("survived")
    """
    for seed in range(8):
        done, seen = sh.profile(sys.executable, sh.write("s.py", source), seed)
        assert (done.stdout, done.returncode) == ("survived\n", 0)
        assert "recording_failed" not in warnings(seen), done.stderr


def test_cprofile_and_another_tare_work_inside(sh):
    script = sh.write("s.py", "import spend; spend.spend(0.3)")
    _, seen = sh.profile(sys.executable, "-m", "cProfile", "-o", "c.prof", script, flags=["--all"])
    assert total(seen, "spend", "calls") == total(sh.report("c.prof"), "spend", "calls") == 1
    _, outer = sh.profile("tare", "run", "-o", "inner.tare", sys.executable, script)
    assert total(sh.report("inner.tare"), "spend") == sh.about(0.3)
    assert "not_sampled" in warnings(outer)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["no-such-program"], 127, "no-such-program"),
        (["./data"], 126, "./data"),
        (["--one-run", "true"], 125, "--calls"),
        (["-o", "no/such/folder/out.tare", "touch", "ran"], 125, "no/such/folder"),
        (["-o", "/dev/full", "true"], 125, "/dev/full"),
    ],
)
def test_tares_own_failures_have_their_own_codes(sh, words, status, message):
    older = sh.write("data", "older")
    done = sh.tare("run", *words)
    assert done.returncode == status and message in done.stderr
    assert older.read_text() == "older" and not (sh.folder / "ran").exists()


def test_a_plain_user_gets_everything():
    source = """
import os, time
def work(): return sum(range(10_000_000))
def nap(): time.sleep(0.4)
def read(): return os.read(os.open("/dev/zero", 0), 77)
work(), nap(), read()
print(os.getuid())
"""
    user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o777)
        tare = shutil.copy(shutil.which("tare"), folder)
        (folder / "s.py").write_text(source)

        def run(*words):
            environment = {"PATH": "/usr/bin:/bin"}
            return subprocess.check_output([tare, *words], cwd=folder, env=environment, text=True, **user)

        assert run("run", "-q", "--all", "s.py") != "0\n"
        seen = json.loads(run("report", "--format", "json"))
    assert total(seen, "work") > 0.02 and total(seen, "work", "calls") == 1
    assert total(seen, "nap", "total_wait_s") > 0.2
    assert site(seen, "read", "os.read(", by="reads")["read_bytes"] == 77


def test_without_the_right_to_read_memory_waits_have_no_stacks_and_it_says_so(sh):
    source = (
        "#include <sys/prctl.h>\nint main(void) { prctl(PR_SET_DUMPABLE, 0); spend(0.1); usleep(300000); }"
    )
    drop = ["setpriv", "--bounding-set=-sys_ptrace"] if os.geteuid() == 0 else []
    sh.check(*drop, "tare", "run", "-o", "out.tare", build(sh, source))
    seen = sh.report("out.tare")
    assert "wait_stacks_missing" in warnings(seen)
    assert total(seen, "spend") == sh.about(0.1)
