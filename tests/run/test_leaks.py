"""`--leaks`, against programs that know what they keep."""

import sys

import pytest
from profiles import build, printed, warnings

approx = pytest.approx


def marked(sh, seen, mark, field="live_bytes", name="s.py"):
    """A figure of the line that ends in a comment with this word."""
    lines = (sh.folder / name).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if line.endswith((f"# {mark}", f"// {mark}"))]
    rows = (row for row in seen["lines"] if row["line"] == number and (row["file"] or "").endswith(name))
    return sum(row[field] or 0 for row in rows)


# At the widest spacing of samples the small objects are known to 4%, so the bounds are five deviations off.
KINDS = """
    import sys
    kept = [None] * 1_200_000
    def work():
        for i in range(500_000):
            scratch = [bytes(70), bytes(7000)]  # scratch
            kept[i] = bytes(127)  # small
            grown = bytearray(1)
            grown += b"x" * 300  # grown
            kept[500_000 + i] = grown
        for i in range(10_000):
            kept[1_000_000 + i] = bytes(3000)  # medium
        for i in range(7):
            kept[1_100_000 + i] = bytes(1_000_003)  # large
    work()
    print(sys.getsizeof(b""))
"""


@pytest.mark.few_pythons
def test_each_kind_of_object_is_held_by_the_line_that_made_it(sh, python):
    done, seen = sh.profile_python(KINDS, python, flags=["--leaks"])
    header = printed(done)
    assert marked(sh, seen, "small") == approx(500_000 * (127 + header), rel=0.25)
    assert marked(sh, seen, "grown") == approx(500_000 * (304 + 32), rel=0.25)
    assert marked(sh, seen, "medium") == approx(10_000 * (3000 + header), rel=0.1)
    assert marked(sh, seen, "large") == approx(7 * (1_000_003 + header), abs=70_000)
    assert marked(sh, seen, "scratch") < 200_000
    assert not warnings(seen) & {"times_distorted", "counts_missing"}


@pytest.mark.parametrize("environment", [{"PYTHONDEVMODE": "1"}, {"PYTHONMALLOC": "malloc"}])
def test_other_object_allocators_are_followed_too(sh, environment):
    _, seen = sh.profile_python(KINDS, flags=["--leaks"], env=environment)
    assert 60_000_000 < marked(sh, seen, "small") < 125_000_000
    assert marked(sh, seen, "scratch") < 200_000


def test_an_object_that_shrank_counts_once(sh):
    source = """
        import os
        (reader, writer), kept, message = os.pipe(), [None] * 200_000, bytes(367)
        for i in range(200_000):
            os.write(writer, message)
            kept[i] = os.read(reader, 4096)  # keep
    """
    _, seen = sh.profile_python(source, flags=["--leaks"])
    assert marked(sh, seen, "keep") == approx(80_000_000, rel=0.25)


@pytest.mark.few_pythons
def test_sampling_objects_does_not_show_in_the_interpreters_accounts(sh, python):
    source = """
        import sys, tracemalloc
        before = sys.getallocatedblocks()
        tracemalloc.start()
        kept = [bytes(100) for _ in range(50_000)]
        sizes = [trace.size for trace in tracemalloc.take_snapshot().traces]
        tracemalloc.stop()
        count = sizes.count(sys.getsizeof(kept[0]))
        del kept, sizes
        print([count, sys.getallocatedblocks() - before])
    """
    done, _ = sh.profile_python(source, python, flags=["--leaks"])
    count, blocks_left = printed(done)
    assert count == 50_000 and blocks_left < 5_000


def test_it_runs_once_beside_other_counts(sh):
    source = "def f(): open('log', 'a').write('x')\nf()\nkept = bytes(5_000_000)  # keep"
    _, seen = sh.profile_python(source, flags=["--leaks", "--calls"])
    assert (sh.folder / "log").read_text() == "x"
    assert marked(sh, seen, "keep") == approx(5_000_000, rel=0.02) and "times_distorted" in warnings(seen)


def test_workers_and_threads_do_not_count_what_they_inherit(sh):
    source = """
        import multiprocessing, threading
        kept = [b"x" * 30_000_000]  # parent
        def keep(): kept.append(b"x" * 7_000_000)  # worker
        def work():
            del kept[0]
            thread = threading.Thread(target=keep)
            thread.start(), thread.join()
        workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(3)]
        [worker.start() for worker in workers], [worker.join() for worker in workers]
    """
    _, seen = sh.profile_python(source, flags=["--leaks"])
    assert marked(sh, seen, "parent") == approx(30_000_000, rel=0.01)
    assert marked(sh, seen, "worker") == approx(21_000_000, rel=0.01)


def test_nothing_is_held_across_an_exec(sh):
    source = """
        import os, sys
        if len(sys.argv) == 1:
            kept = b"x" * 30_000_000  # before
            os.execv(sys.executable, [sys.executable, __file__, "again"])
        kept = b"x" * 5_000_000  # after
    """
    _, seen = sh.profile_python(source, flags=["--leaks"])
    assert (marked(sh, seen, "before"), marked(sh, seen, "after")) == (0, approx(5_000_000, rel=0.02))


@pytest.mark.parametrize("ending", ["return 0", "raise(SIGKILL)", "raise(SIGSEGV)"])
def test_native_blocks_are_known_after_any_end(sh, ending):
    source = f"""
        static void *volatile block;
        int main(void) {{
            for (int i = 0; i < 800000; i++) {{
                free(block = malloc(900));  // churn
                block = malloc(100);  // small
            }}
            block = memset(malloc(3000017), 1, 3000017);  // last
            {ending};
        }}
    """
    _, seen = sh.profile(build(sh, source, "-fno-builtin"), flags=["--leaks"])
    held = {mark: marked(sh, seen, mark, name="program.c") for mark in ("churn", "small", "last")}
    assert held == {"churn": 0, "small": approx(80_000_000, rel=0.2), "last": 3_000_017}


def test_a_checkpoint_has_what_is_held_so_far(sh):
    source = """
        import json, shutil, subprocess, time
        kept = b"x" * 9_000_000  # keep
        ask = "LD_PRELOAD= tare report out.tare --format json"
        for _ in range(300):
            time.sleep(0.2)
            shown = subprocess.run(ask, shell=True, capture_output=True).stdout
            if shown and any((row["live_bytes"] or 0) > 8e6 for row in json.loads(shown)["lines"]):
                break
        shutil.copy("out.tare", "early.tare")
    """
    sh.profile_python(source, flags=["--leaks"])
    early = sh.report("early.tare")
    assert early["partial"] and marked(sh, early, "keep") == approx(9_000_000, rel=0.02)


def test_the_second_run_finds_the_same_leak(sh):
    source = """
        import time
        kept, start = [], time.monotonic()
        for turn in range(400):
            kept.append(b"x" * 200_000)  # keep
            # By deadlines, so that both runs take as long, whatever the load.
            time.sleep(max(0, start + turn * 0.005 - time.monotonic()))
    """
    for flag in ("--leaks", "--memory"):
        _, seen = sh.profile(sys.executable, sh.write("s.py", source), flags=[flag])
        assert marked(sh, seen, "keep") == approx(80_000_000, rel=0.01)
        assert marked(sh, seen, "keep", "growth_bytes_per_s") == approx(40_000_000, rel=0.5)


def test_a_leak_is_still_found_after_more_stacks_than_are_kept(sh):
    (sh.folder / "site-packages").mkdir()
    walker = """
        def walk(path, depth, action):
            if depth == 0: return action()
            if path & 1: return walk(path >> 1, depth - 1, action)
            return walk(path >> 1, depth - 1, action)
    """
    sh.write("site-packages/walker.py", walker)
    source = """
        from walker import walk
        from functools import partial
        for path in range(40_000):
            walk(path, 16, partial(bytes, 70_000))  # churn
        kept = [walk(path + 50_000, 16, partial(bytes, 100_000)) for path in range(100)]  # keep
    """
    _, seen = sh.profile_python(source, flags=["--leaks"], env={"PYTHONPATH": "site-packages"})
    assert marked(sh, seen, "keep") == approx(10_000_000, rel=0.03)
    assert "[truncated]" in {row["name"] for row in seen["functions"]}


def test_a_gross_leak_is_found_in_under_a_second_of_growth(sh):
    source = """
        import ctypes, os, time
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        start, turn = time.monotonic(), 0
        while (age_s := time.monotonic() - start) < 1:
            while turn < 10_000 * age_s:
                block, turn = libc.malloc(200_000), turn + 1
                if turn % 8: libc.free(ctypes.c_void_p(block))
        os._exit(0)
    """
    _, seen = sh.profile_python(source, flags=["--leaks"])
    assert [(each["code"], each["line"]) for each in seen["findings"][:1]] == [("memory_growth", 8)]
