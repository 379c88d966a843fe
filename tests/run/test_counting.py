"""The counting run, against programs whose counts are known."""

import subprocess
import sys

import pytest
from profiles import MIB, build, site, total, warnings

approx = pytest.approx
PEAK = "peak_resident_bytes"


def test_calls_are_exact_in_threads_generators_and_callbacks(sh, python):
    source = """
        import sys, threading
        def leaf(item): return item
        def produce(): yield from range(5)
        def work():
            for _ in range(1009): abs(leaf(1))
        thread = threading.Thread(target=work)
        thread.start(), work(), thread.join()
        sorted(range(101), key=leaf), list(produce()), list(produce())
        print(sys.version_info >= (3, 12))
    """
    done, seen = sh.profile_python(source, python, flags=["--calls"])
    assert [total(seen, name, "calls") for name in ("leaf", "work", "produce")] == [2119, 2, 2]
    if done.stdout == "True\n":
        assert site(seen, "work", "abs(leaf(1))", by="calls")["calls"] == 2018
    else:
        assert {row["calls"] for row in seen["sites"]} == {None}


def test_deep_recursion_is_not_turned_into_a_crash(sh, python):
    source = """
        import sys
        sys.setrecursionlimit(10**6)
        def f(n): return n and f(n - 1)
        f(200_000), print(sys.version_info.minor)
    """
    done, seen = sh.profile_python(source, python, flags=["--calls"])
    assert "runs_differ" not in warnings(seen)
    # Only 3.11 is counted by a frame evaluator, which takes C stack for each call.
    expected = (0, True) if done.stdout == "11\n" else (200_001, False)
    assert (total(seen, "f", "calls"), "counts_missing" in warnings(seen)) == expected


def test_python_objects_and_io(sh, python):
    source = """
        import os
        def odd(): return bytearray(30_000_017)
        def kept(): return [float(number) for number in range(1_000_000)]
        def churned():
            for number in range(1_000_000): bytes(3)
        def scattered():
            with open("data", "wb", buffering=0) as file:
                for place in range(37):
                    file.seek(place * 100)
                    file.write(b"abc")
        held = odd(), kept(), churned(), scattered()
    """
    _, seen = sh.profile_python(source, python, flags=["--memory", "--io"])
    assert site(seen, "odd", "bytearray(", by=PEAK)["allocated_bytes"] == approx(30_000_017, abs=70_000)
    kept_bytes = 56_000_000 if "3.14t" in python else 40_000_000
    assert site(seen, "<module>", "kept()", by=PEAK)[PEAK] == approx(kept_bytes, rel=0.1)
    churned = site(seen, "<module>", "churned()", by="allocated_bytes")
    assert churned["allocated_bytes"] > 25_000_000 and churned[PEAK] <= MIB
    assert site(seen, "scattered", "file.write(", by="writes")["written_bytes"] == 111
    [data] = [row for row in seen["files"] if row["path"].endswith("/data")]
    assert (data["writes"], data["seeks"], data["reads"]) == (37, 37, 0)


def test_the_peak_goes_to_the_line_that_filled_it(sh):
    source = """
        import numpy as np
        def untouched(): return np.zeros(400 << 20, np.uint8)
        def reserve(): return np.empty(100 << 17)
        def fill(array): np.random.default_rng(0).random(out=array)
        def earlier(): return np.ones(60 << 20, np.uint8).sum()
        def mapped(): return np.memmap("data", mode="r").sum()
        open("data", "wb").write(bytes(20 << 20))
        earlier()
        zeros, array = untouched(), reserve()
        fill(array), mapped()
    """
    _, seen = sh.profile_python(source, flags=["--memory"])
    part = {
        name: site(seen, "<module>", f"{name}(", by=PEAK)[PEAK] for name in ("untouched", "fill", "earlier")
    }
    assert part == approx({"untouched": 0, "fill": 100 * MIB, "earlier": 0}, abs=5 * MIB)
    assert 100 * MIB < seen["memory"]["peak_anonymous_bytes"] < 140 * MIB
    assert seen["memory"]["peak_heap_bytes"] > 500 * MIB
    assert 30 * MIB < seen["memory"]["peak_file_bytes"] < 60 * MIB


@pytest.mark.parametrize(("together", "expected_mib"), [(True, 100), (False, 50)])
def test_childrens_peaks_add_up_only_when_they_overlap(sh, together, expected_mib):
    source = f"""
        import multiprocessing, time
        def hold(barrier):
            block = b"x" * (50 << 20)
            barrier.wait(), time.sleep(0.25), barrier.wait()
        context = multiprocessing.get_context("fork")
        barrier = context.Barrier({1 + together})
        workers = [context.Process(target=hold, args=[barrier]) for _ in range(2)]
        for worker in workers:
            worker.start()
            if not {together}: worker.join()
    """
    _, seen = sh.profile_python(source, flags=["--memory"])
    assert site(seen, "hold", 'b"x" *', by=PEAK)[PEAK] == approx(expected_mib * MIB, rel=0.05)


NATIVE = """
    #include <fcntl.h>
    static void *volatile block;
    static volatile size_t small = 100, large = 1000003;
    KEEP void *take(size_t size) { void *taken = malloc(size); NO_TAIL_CALL; return taken; }
    KEEP void first(void) { block = take(large); free(block); }
    KEEP void second(void) { block = take(3 * large); free(block); }
    KEEP void many(void) { for (int i = 0; i < 300000; i++) block = memset(take(small), 1, small); }
    KEEP void copies(char *to) { for (int i = 0; i < 100000; i++) memcpy(to, to + 4096, small); }
    KEEP void reads(int file) { char to; for (int i = 0; i < 211; i++) small += read(file, &to, 1); }
    static char unhooked[20 << 20];
    KEEP void unseen(void) { block = memset(unhooked, 1, sizeof unhooked); }
    int main(void) {
        static char buffer[8192];
        FILE *out = fopen("out.bin", "w");
        for (int i = 0; i < 7; i++) { first(); second(); }
        many();
        copies(buffer);
        reads(open("/dev/zero", O_RDONLY));
        unseen();
        for (int i = 0; i < 100; i++) fwrite(buffer, 1, 8192, out);
        return fclose(out);
    }
"""


@pytest.mark.parametrize("preload", ["", "libjemalloc.so.2"])
def test_native_counts_by_line_beside_any_allocator(sh, preload):
    done, seen = sh.profile(build(sh, NATIVE), flags=["--all"], env={"LD_PRELOAD": preload})
    assert "cannot be preloaded" not in done.stderr
    assert site(seen, "first", "take(", by="allocated_bytes")["allocated_bytes"] == 7 * 1_000_003
    assert site(seen, "second", "take(", by="allocated_bytes")["allocated_bytes"] == 21 * 1_000_003
    assert site(seen, "many", "take(", by=PEAK)[PEAK] == approx(30_000_000, rel=0.07)
    assert 9_000_000 < site(seen, "copies", "memcpy(", by="copied_bytes")["copied_bytes"] <= 10_000_000
    assert site(seen, "reads", "read(", by="reads")["reads"] == 211
    assert seen["memory"]["unattributed_bytes"] > 19 * MIB
    assert seen["unattributed_io"]["written_bytes"] == 819_200


SIDE_EFFECT = "import sys\nopen('log', 'a').write(sys.stdin.read() + '|')\nprint('out')\n"


def test_the_counting_run_is_announced_and_gets_the_same_pipe(sh):
    text = "line\n" * 100_000
    done, _ = sh.profile_python(SIDE_EFFECT, flags=["--calls"], stdin=text)
    assert (sh.folder / "log").read_text() == f"{text}|{text}|"
    assert done.stdout == "out\n"
    assert "twice" in done.stderr and "--one-run" in done.stderr


def test_the_counting_run_gets_the_same_part_of_a_file(sh):
    with sh.write("input", "skipped read").open("rb", buffering=0) as file:
        file.seek(8)
        command = ["tare", "run", "--io", sys.executable, sh.write("s.py", SIDE_EFFECT)]
        subprocess.run(command, cwd=sh.folder, stdin=file, check=True)
    assert (sh.folder / "log").read_text() == "read|read|"


def test_endless_input_does_not_hang_it(sh):
    assert sh.check("sh", "-c", "yes | tare run -q --io head -n 1", timeout=30).stdout == "y\n"


def test_one_run_runs_once_and_says_that_times_suffer(sh):
    _, seen = sh.profile_python(SIDE_EFFECT, flags=["--all", "--one-run"], stdin="a")
    assert (sh.folder / "log").read_text() == "a|"
    assert "times_distorted" in warnings(seen) and seen["files"]


@pytest.mark.parametrize("second_time", ["sys.exit(4)", "pass"])
def test_a_second_run_that_differs_is_left_out(sh, second_time):
    source = f"""
        import os, sys, spend
        def compute(): spend.spend(0.3)
        if os.path.exists("cache"):
            {second_time}
        else:
            compute(), open("cache", "w")
    """
    done, seen = sh.profile_python(source, flags=["--all"])
    assert done.returncode == 0 and "runs_differ" in warnings(seen)
    assert total(seen, "compute") == sh.about(0.3)
    assert {row["calls"] for row in seen["functions"]} == {None}


def test_messages_on_sockets_count_and_get_no_advice_to_buffer(sh):
    source = """
        import ctypes, socket
        near, far = socket.socketpair()
        def ask(): near.send(b"12345"), near.sendmsg([b"67"])
        def answer(): far.recv(3, socket.MSG_PEEK), far.recv(3), far.recvfrom(2), far.recvmsg(2)
        for _ in range(20_000): ask(), answer()
        libc = ctypes.CDLL(None)
        for _ in range(5000): libc.syscall(1, 1, 0, 0)
    """
    _, seen = sh.profile_python(source, flags=["--io"])
    [row] = [row for row in seen["files"] if row["path"] == "[socket messages]"]
    assert [row[it] for it in ("reads", "read_bytes", "writes", "written_bytes")] == [
        80_000,
        140_000,
        40_000,
        140_000,
    ]
    assert site(seen, "answer", "recvfrom", by="reads")["read_bytes"] == 40_000
    assert "small_reads" not in {note["code"] for note in seen["findings"]}
    assert seen["unattributed_io"]["writes"] >= 5000


def test_coverage_works_beside_counting(sh):
    script = sh.write("s.py", "def used(): pass\nfor _ in range(13): used()\n")
    _, seen = sh.profile(sys.executable, "-m", "coverage", "run", script, flags=["--all", "--one-run"])
    assert total(seen, "used", "calls") == 13
    assert sh.check(sys.executable, "-m", "coverage", "report", "--format=total").stdout == "100\n"
