"""The peak and its parts, against programs that know what they fill."""

import pytest
from profiles import MIB, build, printed, site
from test_leaks import marked

approx = pytest.approx
PEAK = "peak_resident_bytes"

FAMILY = """
    #include <sys/mman.h>
    #include <sys/wait.h>
    static char *volatile block;
    static void await_children(void) { while (wait(0) > 0); }
"""


def anonymous_mib(seen):
    return seen["memory"]["peak_anonymous_bytes"] / MIB


# Counting each child's pages would give 300 MiB, and missing the copies 60.
@pytest.mark.parametrize("flags", [[], ["--leaks"]])
@pytest.mark.parametrize(
    ("copied_mib", "expected_mib"), [pytest.param(0, 60, marks=pytest.mark.soak), (20, 140)]
)
def test_pages_shared_with_children_count_once_until_they_are_copied(sh, flags, copied_mib, expected_mib):
    source = f"""{FAMILY}
        int main(void) {{
            int ready[2], over[2];
            char byte;
            block = memset(malloc(60 << 20), 1, 60 << 20);
            if (pipe(ready) || pipe(over)) return 1;
            for (int i = 0; i < 4; i++)
                if (!fork()) {{
                    close(over[1]), memset(block, 2, {copied_mib} << 20);
                    _exit(write(ready[1], "", 1) + read(over[0], &byte, 1));
                }}
            for (int i = 0; i < 4; i++) if (read(ready[0], &byte, 1) != 1) return 1;
            sleep(2), close(over[1]), await_children();
        }}
    """
    _, seen = sh.profile(build(sh, source, "-fno-builtin"), flags=flags)
    assert anonymous_mib(seen) == approx(expected_mib, rel=0.06)


def test_workers_that_live_together_and_peak_in_turn_do_not_add_up(sh):
    source = f"""{FAMILY}
        int main(void) {{
            pthread_barrier_t *turn = mmap(0, 4096, 3, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
            pthread_barrierattr_t shared;
            pthread_barrierattr_init(&shared), pthread_barrierattr_setpshared(&shared, 1);
            pthread_barrier_init(turn, &shared, 3);
            for (int worker = 0; worker < 3; worker++)
                if (!fork()) {{
                    size_t size = (40 + 10 * (worker == 1)) << 20;
                    for (int round = 0; round < 3; round++, pthread_barrier_wait(turn))
                        if (round == worker) free(block = memset(malloc(size), 1, size));  // fill
                    _exit(0);
                }}
            await_children();
        }}
    """
    _, seen = sh.profile(build(sh, source, "-fno-builtin"), flags=["--leaks"])
    assert anonymous_mib(seen) == approx(50, rel=0.05)
    assert marked(sh, seen, "fill", PEAK, "program.c") == approx(50 * MIB, rel=0.06)


def test_shared_anonymous_memory_is_no_file_and_counts_once(sh):
    source = f"""{FAMILY}
        int main(void) {{
            block = mmap(0, 80 << 20, 3, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
            memset(block, 1, 80 << 20);
            for (int i = 0; i < 3; i++) if (!fork()) memset(block, 2, 80 << 20), usleep(500000), _exit(0);
            await_children();
        }}
    """
    for flags in ([], ["--leaks"]):
        _, seen = sh.profile(build(sh, source, "-fno-builtin"), flags=flags)
        assert anonymous_mib(seen) == approx(80, rel=0.05) and seen["memory"]["peak_file_bytes"] < 10 * MIB


def test_small_objects_go_to_the_line_that_keeps_them(sh):
    source = """
        kept = [None] * 300_000
        for i in range(len(kept)):
            scratch = [bytes(127) for _ in range(20)]  # scratch
            kept[i] = bytes(127)  # keep
    """
    _, seen = sh.profile_python(source, flags=["--leaks"])
    assert marked(sh, seen, "keep", PEAK) == approx(48_000_000, rel=0.25)
    assert marked(sh, seen, "scratch", PEAK) < MIB


def test_reading_untouched_zeros_fills_nothing(sh):
    source = """
        import numpy as np
        zeros = np.zeros(300 << 20, np.uint8)  # reserve
        zeros.sum()  # read
        filled = np.ones(50 << 20, np.uint8)  # fill
    """
    _, seen = sh.profile_python(source, flags=["--leaks"])
    parts = {mark: marked(sh, seen, mark, PEAK) / MIB for mark in ("reserve", "read", "fill")}
    assert parts == approx({"reserve": 0, "read": 0, "fill": 50}, abs=2.5)


def test_the_parts_are_known_after_sigkill(sh):
    source = """
        import os, time
        kept = []
        for _ in range(100):
            kept.append(b"x" * 1_000_000)  # keep
        time.sleep(0.5), os.kill(os.getpid(), 9)
    """
    _, seen = sh.profile_python(source, flags=["--memory", "--one-run"])
    assert marked(sh, seen, "keep", PEAK) == approx(100_000_000, rel=0.03)


LIBRARY = """
    #include <sys/mman.h>
    static char *arena;
    static size_t used, wanted;
    static void *volatile block;
    static void dwell(void) { FOR_WALL(0.002) for (volatile int i = 0; i < 20000; i++); }
    static void *fill(void *unused) {
        for (size_t end = used + wanted; used < end; used += 1 << 20)
            memset(arena + used, 1, 1 << 20), dwell();
        return 0;
    }
    static void *allocate(void *unused) {
        for (size_t i = 0; i < wanted >> 20; i++) block = memset(malloc(1 << 20), 1, 1 << 20), dwell();
        return 0;
    }
    size_t take(size_t size, int how) {
        pthread_t thread;
        if (!arena) arena = mmap(0, 1 << 30, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        wanted = size;
        if (how == 0) fill(0);
        else pthread_create(&thread, 0, how == 1 ? fill : allocate, 0), pthread_join(thread, 0);
        return used - size;
    }
    void give_back(size_t start, size_t size) { madvise(arena + start, size, MADV_DONTNEED); }
"""


def library(sh):
    (sh.folder / "site-packages/pool").mkdir(parents=True)
    return build(sh, LIBRARY, "-shared", "-fPIC", "-fno-builtin", name="site-packages/pool/libpool.so")


@pytest.mark.parametrize("how", ["0", "1"], ids=["in the caller", "in its own thread"])
def test_a_librarys_own_arena_goes_to_the_lines_that_filled_what_is_left(sh, how):
    source = f"""
        import ctypes, time
        pool = ctypes.CDLL("{library(sh)}")
        old = pool.take(60 << 20, {how})  # old
        time.sleep(0.3)
        pool.take(40 << 20, {how})  # kept
        time.sleep(0.3), pool.give_back(old, 60 << 20), time.sleep(0.3)
        pool.take(90 << 20, {how})  # later
        time.sleep(0.3)
    """
    _, seen = sh.profile_python(source, flags=["--leaks"])
    for field in (PEAK, "live_bytes"):
        parts = {mark: marked(sh, seen, mark, field) / MIB for mark in ("old", "kept", "later")}
        assert parts == approx({"old": 0, "kept": 40, "later": 90}, abs=8)


def test_what_a_librarys_thread_allocates_goes_to_the_line_that_waits_for_it(sh):
    source = f"""
        import ctypes, time
        pool = ctypes.CDLL("{library(sh)}")
        pool.take(70 << 20, 2)  # first
        time.sleep(0.3)
        pool.take(40 << 20, 2)  # second
    """
    _, seen = sh.profile_python(source, flags=["--leaks"])
    for field in (PEAK, "live_bytes"):
        parts = {mark: marked(sh, seen, mark, field) / MIB for mark in ("first", "second")}
        assert parts == approx({"first": 70, "second": 40}, abs=10)
    assert site(seen, "<module>", "take(70", by="allocated_bytes")["allocated_bytes"] > 40 * MIB


def test_polars(sh):
    source = """
        import time, polars as pl
        large = pl.int_range(30_000_000, eager=True)  # large
        time.sleep(0.3)
        print(large.estimated_size())
    """
    done, seen = sh.profile_python(source, flags=["--leaks"])
    assert marked(sh, seen, "large", PEAK) == approx(printed(done), rel=0.15)


def test_a_peak_during_the_shutdown_still_has_its_lines(sh):
    source = """
        kept = [bytes(127) for _ in range(300_000)]  # keep
        # A pin on every arena, so that freeing the rest gives no memory back.
        pins = kept[::1000]
        class Last:
            def __del__(self, kept=kept, pins=pins):
                kept.clear()
                b"x" * (len(pins) * 30_000)
        last = Last()
    """
    _, seen = sh.profile_python(source, flags=["--leaks"])
    assert marked(sh, seen, "keep", PEAK) == approx(50_000_000, rel=0.15)


def test_names_that_only_the_interpreters_cache_has_are_not_held(sh, python):
    source = """
        import re
        pattern, kept = re.compile("x"), [None] * 400_000
        for i in range(len(kept)):
            pattern.finditer("abc")  # inside
            name = "visit_%d" % (i % 7)  # looked up
            hasattr(pattern, name)
            kept[i] = "kept_%074d" % i  # kept
            hasattr(pattern, kept[i])
    """
    _, seen = sh.profile_python(source, python, flags=["--leaks"])
    assert marked(sh, seen, "inside") + marked(sh, seen, "looked up") < 600_000
    assert marked(sh, seen, "kept") == approx(400_000 * 128, rel=0.3)
