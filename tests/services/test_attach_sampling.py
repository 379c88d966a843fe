"""Samples from outside are true on a crowded machine, as a plain user, and without perf events."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from attaching import attach_to_the_end, build, dump, forbidding, own, stacks, total, until, warnings

ONE_CORE = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
COMPRESSING = """
    import time, zlib
    from spend import spend, turns
    data = bytes(range(256)) * 4000
    print("ready"); input()
    spend(0.7)
    for _ in turns(0.7): zlib.compress(data)  # native
    time.sleep(0.5)  # nap
"""


@pytest.fixture
def plain(sh, monkeypatch):
    """The words that run a command as a plain user, in a folder that is open to it."""
    if os.geteuid() != 0:
        yield []
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        sh.folder = Path(folder)
        shutil.chown(folder, 65534, 65534)
        shutil.copy(shutil.which("tare"), folder)
        shutil.copy(Path(__file__).parents[1] / "programs/spend.py", folder)
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
        yield NOBODY


@pytest.mark.parametrize("is_perf_allowed", [True, False])
def test_a_crowded_core_gives_no_time_to_the_call_at_which_a_thread_is_preempted(sh, start, is_perf_allowed):
    script = """
        import time
        print("ready"); input()
        end = time.thread_time() + 2
        while True:
            sum(range(20_000))  # work
            if time.thread_time() > end: break  # call
    """
    start(*ONE_CORE, "sh", "-c", "echo ready; while :; do :; done")
    prefix = [] if is_perf_allowed else forbidding(sh, "perf_event_open")
    process = start(*ONE_CORE, sys.executable, sh.write("s.py", script))
    _, seen = attach_to_the_end(sh, process, prefix=prefix)
    # It takes under 1%, and would get more than a quarter.
    assert own(sh, seen, "call", "cpu_s") < 0.2 and own(sh, seen, "work", "cpu_s") > 1.4


@pytest.mark.parametrize("prefix", [[], ONE_CORE], ids=["beside", "on one core"])
@pytest.mark.few_pythons("system", "3.14t")
def test_short_native_calls_stay_under_their_own_lines(sh, start, python, prefix):
    script = """
        import binascii, time, zlib
        data = bytes(range(256)) * 60
        def checks(): return zlib.adler32(data), zlib.adler32(data)
        def spells(): return binascii.hexlify(data)
        print("ready"); input()
        end = time.thread_time() + 1.5
        while time.thread_time() < end:
            for _ in range(100): checks(); spells()
    """
    attach_to_the_end(sh, start(*prefix, python, sh.write("s.py", script)), prefix=prefix)

    def samples(caller, callee):
        return sum(count for frames, count in stacks(sh) if caller in frames and callee in " ".join(frames))

    right = samples("checks", "adler32") + samples("spells", "hex")
    wrong = samples("checks", "hex") + samples("spells", "adler32")
    assert right > 0 and wrong <= 2 + right / 10


@pytest.mark.few_pythons("system", "3.14t")
def test_without_perf_events_python_frames_and_waits_remain(sh, start, python):
    prefix = forbidding(sh, "perf_event_open", "ptrace")
    _, seen = attach_to_the_end(sh, start(python, sh.write("s.py", COMPRESSING)), prefix=prefix)
    assert [total(seen, "spend"), own(sh, seen, "native", "cpu_s")] == sh.about([0.7, 0.7], 0.25)
    assert own(sh, seen, "nap", "wait_s") > 0.2 and total(seen, "deflate") == 0
    [note] = [note for note in seen["warnings"] if note["code"] == "native_stacks_missing"]
    assert "--stop" in note["message"]


def test_stops_give_native_frames_without_perf_events(sh, start):
    prefix = forbidding(sh, "perf_event_open")
    process = start(sys.executable, sh.write("s.py", COMPRESSING))
    _, seen = attach_to_the_end(sh, process, "--stop", prefix=prefix)
    assert total(seen, "deflate") > 0.35 and "native_stacks_missing" not in warnings(seen)


def test_a_dump_of_a_native_thread_says_how_to_get_its_stack(sh, start):
    process = start(build(sh, 'int main(void) { puts("ready"); fflush(stdout); for (;;) spend(1); }'))
    prefix = forbidding(sh, "perf_event_open")

    def has_stack(*flags, prefix=()):
        [thread] = dump(sh, process.pid, *flags, prefix=prefix)["threads"]
        return "spend" in [frame["function"] for frame in thread["frames"]]

    until(has_stack)
    assert has_stack("--stop", prefix=prefix) and not has_stack(prefix=prefix)
    assert "--stop" in sh.check(*prefix, "tare", "dump", process.pid).stdout


def test_a_plain_user_gets_native_frames(sh, start, plain):
    process = start(*plain, "/usr/bin/python3", sh.write("s.py", COMPRESSING))
    _, seen = attach_to_the_end(sh, process, prefix=plain)
    assert [total(seen, "spend"), own(sh, seen, "native", "cpu_s")] == sh.about([0.7, 0.7], 0.25)
    assert total(seen, "deflate") > 0.35 and own(sh, seen, "nap", "wait_s") > 0.2


def test_system_calls_are_not_put_down_to_the_code_between_them(sh, start, plain):
    source = """
        #include <sys/random.h>
        static char noise[1 << 19];
        KEEP double draw(void) {
            double began = now(CLOCK_THREAD_CPUTIME_ID);
            return getrandom(noise, sizeof noise, 0) ? now(CLOCK_THREAD_CPUTIME_ID) - began : 0;
        }
        int main(void) {
            puts("ready"); fflush(stdout); getchar();
            for (double drawn_s = 0, last_s; drawn_s < 2.4; drawn_s += last_s)
                spend((last_s = draw()) / 3 * drand48());
        }
    """
    _, seen = attach_to_the_end(sh, start(*plain, build(sh, source)), prefix=plain)
    assert total(seen, "spend") < 0.85 and total(seen, "[kernel]") + total(seen, "draw") > 1.9


def test_a_stack_that_was_shallow_at_first_keeps_its_callers_when_it_gets_deep(sh, start):
    native = """
        #define NOW now(CLOCK_THREAD_CPUTIME_ID)
        #define SPIN for (double end = NOW + 0.7; NOW < end;) \\
            for (volatile int turn = 0; turn < 100000; turn++)
        void shallow(void) { SPIN; }
        __attribute__((noinline)) int deep(void) {
            volatile char room[30000];
            // The kernel's copy ends at a page that was never touched.
            for (int at = 0; at < 30000; at++) room[at] = 0;
            SPIN room[turn & 255] = 1;
            return room[0];
        }
        int outer(void) { return deep() + 1; }
    """
    library = build(sh, native, "-shared", "-fPIC", name="native.so")
    source = f"""
        import ctypes, threading
        it = ctypes.CDLL("{library}")
        print("ready"); input()
        threading.Thread(target=lambda: (it.shallow(), it.outer())).start()
    """
    _, seen = attach_to_the_end(sh, start(sys.executable, sh.write("s.py", source)))
    assert total(seen, "outer") > total(seen, "deep") / 2 > 0
