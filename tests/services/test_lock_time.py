"""Waiting for a lock, billed to where its holder was."""

import sys

import pytest
from attaching import attach_to_the_end, build, found, marked, own

# The main thread holds the lock for as long as two others wait, so no race decides the truth.
HOLDS = """
    import sys, threading, time
    lock, waited = threading.{kind}(), []
    def want():
        start = time.perf_counter()
        with lock: waited.append(time.perf_counter() - start)
    def compute():
        end = time.perf_counter() + 1.5
        while time.perf_counter() < end: pass  # computes
    print("ready"); sys.stdin.readline()
    threads = [threading.Thread(target=want) for _ in range(2)]
    with lock:
        for thread in threads: thread.start()
        time.sleep(1.5)  # sleeps
        compute()
    for thread in threads: thread.join()
    time.sleep(0.3)  # outside
    print(sum(waited))
"""


def check(sh, profile, waited_s):
    sleeps_s, computes_s = (own(sh, profile, mark, "lock_held_s") for mark in ("sleeps", "computes"))
    assert sleeps_s + computes_s == pytest.approx(waited_s, rel=0.2)
    assert sleeps_s == pytest.approx(computes_s, rel=0.3) and own(sh, profile, "outside", "lock_held_s") == 0
    [finding] = found(profile, "lock_contention")
    assert finding["line"] in (marked(sh, "sleeps"), marked(sh, "computes")) and not found(
        profile, "deadlock"
    )


@pytest.mark.parametrize("kind", ["Lock", "RLock"])
def test_waiting_goes_to_the_holders_line(sh, python, kind):
    done, profile = sh.profile_python(HOLDS.format(kind=kind), python)
    check(sh, profile, float(done.stdout.split()[-1]))
    assert "for a lock" in done.stderr


def test_the_same_from_outside(sh, start):
    process = start(sys.executable, sh.write("s.py", HOLDS.format(kind="Lock")))
    printed, profile = attach_to_the_end(sh, process)
    check(sh, profile, float(printed))


def test_a_native_mutex(sh):
    source = """
        #include <pthread.h>
        pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
        void *want(void *it) { pthread_mutex_lock(&mutex); pthread_mutex_unlock(&mutex); return it; }
        __attribute__((noinline)) void inside(void) { usleep(1000000); __asm__(""); }
        __attribute__((noinline)) void outside(void) { usleep(300000); __asm__(""); }
        int main(void) {
            pthread_t thread;
            pthread_mutex_lock(&mutex); pthread_create(&thread, 0, want, 0);
            inside(); pthread_mutex_unlock(&mutex);
            outside(); pthread_join(thread, 0);
        }
    """
    _, profile = sh.profile(build(sh, source))
    [inside], [outside] = (
        [row for row in profile["lines"] if row["function"] == it] for it in ("inside", "outside")
    )
    assert inside["lock_held_s"] == pytest.approx(inside["wait_s"], rel=0.25) and outside["lock_held_s"] == 0
    assert [note["line"] for note in found(profile, "lock_contention")] == [inside["line"]]


@pytest.mark.parametrize("timeout", [-1, 600])
def test_a_deadlock_is_a_finding_unless_it_will_end(sh, python, timeout):
    source = f"""
        import threading, time
        first, second, both = threading.Lock(), threading.RLock(), threading.Barrier(3)
        def cross(mine, other):
            with mine:
                both.wait()
                other.acquire(timeout={timeout})  # wanted
        threading.Thread(target=cross, args=(first, second), name="left", daemon=True).start()
        threading.Thread(target=cross, args=(second, first), name="right", daemon=True).start()
        both.wait(); time.sleep(1.5)
    """
    _, profile = sh.profile_python(source, python)
    named = [
        (it["line"], "left" in it["message"], "right" in it["message"]) for it in found(profile, "deadlock")
    ]
    assert named == ([(marked(sh, "wanted"), True, True)] if timeout < 0 else [])
    assert bool(found(profile, "lock_contention")) == (timeout > 0)


def test_idle_threads_hold_nothing(sh, python):
    source = """
        import concurrent.futures, queue, threading, time
        signal = threading.Lock(); signal.acquire()
        for wait in threading.Event().wait, queue.Queue().get, signal.acquire:
            threading.Thread(target=wait, daemon=True).start()
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            pool.submit(time.sleep, 0.5).result(); time.sleep(0.5)
    """
    _, profile = sh.profile_python(source, python)
    assert sum(row["lock_held_s"] for row in profile["lines"]) < 0.1
    assert not found(profile, "lock_contention") + found(profile, "deadlock")
