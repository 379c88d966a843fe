"""`--memory`, `--io`, `--cold` and `--explain`, on variants whose use of each is known."""

import os
import sys
import tempfile

import pytest
from comparing import ONCE, bench, compare, run, warnings

MIB = 1 << 20
VARIANTS = """
    import mmap, os
    import numpy as np
    kept = []
    def scattered():
        source, sink = os.open("data", os.O_RDONLY), os.open(os.devnull, os.O_WRONLY)
        for index in range(300):
            os.lseek(source, index * 8192, 0)
            piece = os.read(source, 100)
        for _ in range(7): os.write(sink, piece)
        os.close(source), os.close(sink)
    def filled(*_): return len(b"x" * (48 << 20))
    def reserved(*_): return len(np.zeros(96 << 20, "u1"))
    def small_objects(*_): return len([bytes(100) for _ in range(100_000)])
    def large_argument(): return (b"x" * (16 << 20),)
    def holds_a_map():
        with open("data") as file: kept.append(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return kept[-1]
"""
STDIO = """
    #include <stdio.h>
    int main(void) { FILE *file = fopen("data", "r"); while (getc(file) != EOF) {} }
"""


@pytest.fixture(autouse=True)
def files(sh):
    (sh.folder / "data").write_bytes(os.urandom(4 * MIB))
    sh.write("v.py", VARIANTS)


def test_io_of_one_call(sh):
    [variant] = bench(sh, "v.py:scattered", "--io", *ONCE)["variants"]
    fields = ["seeks", "reads", "read_bytes", "writes", "written_bytes", "peak_heap_bytes", "max_rss_bytes"]
    assert [variant[field] for field in fields] == [300, 300, 30_000, 7, 700, None, None]


def test_memory_of_one_call_without_its_arguments(sh):
    words = ["v.py:filled", "v.py:reserved", "v.py:small_objects", "--args", "v.py:large_argument"]
    filled, reserved, small = bench(sh, *words, "--memory", "--warmup", 0, *ONCE)["variants"]
    assert [filled["used_bytes"], filled["peak_heap_bytes"]] == pytest.approx([48 * MIB] * 2, rel=0.05)
    assert reserved["peak_heap_bytes"] == pytest.approx(96 * MIB, rel=0.01)
    assert reserved["used_bytes"] < 8 * MIB
    assert small["peak_heap_bytes"] == pytest.approx(100_000 * (sys.getsizeof(bytes(100)) + 8), rel=0.1)
    assert filled["reads"] is None


def test_a_command_has_its_own_peak(sh):
    large, small = bench(sh, "dd if=/dev/zero bs=64M count=1", "true", "--memory", *ONCE)["variants"]
    assert [large["max_rss_bytes"], large["peak_heap_bytes"]] == pytest.approx([64 * MIB] * 2, rel=0.1)
    assert small["max_rss_bytes"] < 4 * MIB


def test_memory_used_is_that_of_all_processes_together(sh):
    source = """
        import multiprocessing, time
        def hold(barrier):
            held = b"x" * (30 << 20)
            barrier.wait(), time.sleep(0.4)
        def spread():
            forking = multiprocessing.get_context("fork")
            barrier = forking.Barrier(3)
            workers = [forking.Process(target=hold, args=[barrier]) for _ in range(3)]
            [worker.start() for worker in workers], [worker.join() for worker in workers]
        if __name__ == "__main__": spread()
    """
    sh.write("p.py", source)
    for variant in bench(sh, "p.py:spread", f"{sys.executable} p.py", "--memory", "--warmup", 0, *ONCE)[
        "variants"
    ]:
        assert 88 * MIB < variant["used_bytes"] < 120 * MIB and variant["max_rss_bytes"] < 60 * MIB


def test_stdio_and_static_programs_do_not_read_as_zero(sh):
    sh.check("cc", sh.write("r.c", STDIO), "-o", "dynamic")
    sh.check("cc", "r.c", "-static", "-o", "static")
    result = bench(sh, "./dynamic", "./static", "--io", "--memory", *ONCE)
    dynamic, static = result["variants"]
    assert [dynamic["read_bytes"], static["read_bytes"]] == pytest.approx([4 * MIB] * 2, rel=0.01)
    assert (dynamic["seeks"], static["seeks"], static["peak_heap_bytes"]) == (0, None, None)
    assert "./static" in warnings(result)["not_counted"]


def test_every_call_finds_the_cache_cold(sh):
    if sh.check("stat", "-f", "-c", "%T", ".").stdout.strip() == "tmpfs":
        pytest.fail("this test needs a disk: set TMPDIR")
    cold = bench(sh, "cat data", "--cold", ".", "--runs", 4)
    assert cold["variants"][0]["disk_read_bytes"] >= 4 * MIB and not warnings(cold)
    assert bench(sh, "cat data", "--io", "--runs", 4)["variants"][0]["disk_read_bytes"] < MIB


def test_a_cache_that_stays_warm_is_named(sh):
    assert "memory map" in warnings(bench(sh, "v.py:holds_a_map", "--cold", "data", *ONCE))["cache_not_cold"]
    with tempfile.NamedTemporaryFile(dir="/dev/shm", buffering=0) as file:
        file.write(b"data")
        assert "tmpfs" in warnings(bench(sh, "true", "--cold", file.name, *ONCE))["cache_not_cold"]


def test_the_table_has_every_column_with_its_unit(sh):
    text = run(sh, "bench", "v.py:scattered", "--io", "--memory", "--cold", "data", *ONCE).stdout
    for heading in ("calls", "wall", "CPU", "seeks", "writes", "from disk", "used", "max RSS", "peak heap"):
        assert heading in text
    assert "29.3 KiB" in text and "700 B" in text


def test_the_explanation_is_per_call_and_adds_up(sh):
    sh.write(
        "e.py",
        """
        from spend import spend
        def old(): return spend(0.02) or sum(range(1_500_000)) * 0
        def new(): return spend(0.02) or 0
    """,
    )
    changes = compare(sh, "e.py:old", "e.py:new", "--explain", "--budget", 1, *ONCE)["explanation"]
    assert (changes[0]["expression"], changes[0]["significant"]) == ("sum(range(1_500_000))", True)
    # A call's overshoot is shared among at least three calls.
    within = 0.004 + sh.overshoot_s() / 3
    assert sum(change["new_cpu_s"] for change in changes) == pytest.approx(0.02, abs=within)
    assert not any("_worker/" in (change["file"] or "") for change in changes)
