"""The printed cost, the rates of a long run, and the bounds on deep and on very many stacks."""

import resource

import pytest
from profiles import site, total, warnings

approx = pytest.approx


def allocated(seen, function):
    return site(seen, function, "bytearray(", by="allocated_bytes")["allocated_bytes"]


def test_the_cost_includes_tares_own_process(sh):
    source = """
        import os, time, spend
        spend.spend(1)
        print(time.clock_gettime(~os.getppid() << 3 | 2))
    """
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done, seen = sh.profile_python(source)
    all_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
    # tare goes on for a moment after the program.
    assert 0.7 * float(done.stdout) - 0.01 < seen["recorder_cpu_s"] < all_s - seen["cpu_s"]
    assert seen["overhead"] > seen["recorder_cpu_s"] / seen["cpu_s"]


def test_the_cost_includes_loading_the_agent_into_each_child(sh):
    """Children with and without the agent take turns, so that the machine's load falls on both alike."""
    source = """
        import os, statistics
        def child_s(environment):
            usage = os.wait4(os.posix_spawn("/bin/true", ["true"], environment), 0)[2]
            return usage.ru_utime + usage.ru_stime
        plain = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
        print(200 * statistics.median(child_s(os.environ) - child_s(plain) for _ in range(200)))
    """
    done, seen = sh.profile_python(source)
    # The overhead is what tare took inside and beside the program, over the rest of the program's time.
    inside_s = (seen["overhead"] * seen["cpu_s"] - seen["recorder_cpu_s"]) / (1 + seen["overhead"])
    assert 1 / 3 < inside_s / float(done.stdout) < 3


def test_late_in_a_run_samples_are_rarer_and_times_are_still_true(sh):
    source = """
        import threading, time
        from spend import spend
        def early(): spend(6)
        def late(): spend(2)
        def sleeper():
            wake.wait()
            time.sleep(1)
            threading.Event().wait()
        wake = threading.Event()
        for _ in range(30): threading.Thread(target=threading.Event().wait, daemon=True).start()
        threading.Thread(target=sleeper, daemon=True).start()
        early(); wake.set(); late()
    """
    seen = sh.profile_python(source)[1]
    assert (total(seen, "early"), total(seen, "late")) == sh.about((6, 2), 0.15)
    assert seen["samples"] < 1000 + 135 * seen["cpu_s"] - 400
    [woken] = [row for row in seen["lines"] if row["expression"] == "time.sleep(1)"]
    assert woken["wait_s"] == approx(1, abs=0.35)


@pytest.mark.few_pythons
def test_counts_under_a_deep_stack_keep_their_line_and_say_what_was_cut(sh, python):
    source = """
        import sys
        sys.setrecursionlimit(100_000)
        def down(depth):
            return down(depth - 1) if depth else len(bytearray(7_654_321))
        down(int(sys.argv[1]))
    """
    for depth, is_cut in [(500, False), (10_000, True)]:
        seen = sh.profile(python, sh.write("s.py", source), depth, flags=["--memory"])[1]
        assert ("counted_stacks_truncated" in warnings(seen)) == is_cut
        assert allocated(seen, "down") == approx(7_654_321, rel=0.01)


def test_ever_new_stacks_are_shortened_and_lose_no_bytes(sh):
    source = """
        from random import random
        def left(depth): return (left if random() < 0.5 else right)(depth - 1) if depth else leaf()
        def right(depth): return (left if random() < 0.5 else right)(depth - 1) if depth else leaf()
        def leaf(): return len(bytearray(70_001))
        for _ in range(20_000): left(100)
    """
    seen = sh.profile_python(source, flags=["--memory", "--one-run"])[1]
    assert "counted_stacks_truncated" in warnings(seen)
    assert allocated(seen, "leaf") == approx(20_000 * 70_001, rel=0.01)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (16 << 20, 16 << 20))

    done = sh.tare("report", "out.tare", preexec_fn=cap)
    assert done.returncode == 2 and done.stderr.startswith("tare: out of memory")
