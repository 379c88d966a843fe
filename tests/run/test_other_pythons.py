"""Free-threaded Python, subinterpreters, the JIT, and a Python that the program loads itself."""

import sys
from pathlib import Path

import pytest
from profiles import MIB, build, printed, share_through, site, total, warnings
from pytest import approx
from unharmed import both_agents, counted, messages, same_as_alone

HOST = """
    #include <dlfcn.h>
    #include <sys/stat.h>
    int main(int count, char **words) {
        spend(0.05);
        void *library = dlopen(words[1], RTLD_NOW | RTLD_GLOBAL);
        int status = ((int (*)(int, char **))dlsym(library, "Py_BytesMain"))(count - 1, words + 1);
        /* A thread that Python has joined may still be in its code. */
        for (struct stat task; !stat("/proc/self/task", &task) && task.st_nlink > 3;) usleep(1000);
        dlclose(library);
        printf("%d\\n", dlopen(words[1], RTLD_NOW | RTLD_NOLOAD) == 0);
        for (int i = 0; i < 100; i++) { void *volatile block = malloc(1000003); free(block); }
        spend(0.05);
        return status;
    }
"""


def line(profile, number, field, name="s.py"):
    rows = (row for row in profile["lines"] if (row["file"] or "").endswith(f"/{name}"))
    return sum(row[field] for row in rows if row["line"] == number)


def test_threads_without_the_gil_have_their_own_lines_and_locks(sh, interpreter):
    source = """\
        import sys, threading, time
        lock, truth = threading.Lock(), []
        def work():
            began = time.thread_time()
            for i in range(6_000_000): i & 3
            truth.append(time.thread_time() - began)
            began = time.monotonic()
            with lock:
                truth.append(time.monotonic() - began)
        threads = [threading.Thread(target=work, name=f"worker {n}") for n in range(2)]
        with lock:
            for thread in threads: thread.start()
            while len(truth) < 2: time.sleep(0.01)
            time.sleep(0.6)
        for thread in threads: thread.join()
        print([int(sys._is_gil_enabled()), sum(truth[:2]), sum(truth[2:])])
    """
    done, seen = sh.profile_python(source, interpreter("3.14t"))
    has_gil, cpu_s, wait_s = printed(done)
    assert not has_gil and total(seen, "work", "gil_wait_s") == 0
    assert line(seen, 5, "cpu_s") == sh.about(cpu_s, 0.06)
    assert line(seen, 8, "wait_s") == approx(wait_s, rel=0.3)
    assert {"worker 0", "worker 1"} <= {row["name"] for row in seen["threads"]}


def test_threads_without_the_gil_lose_no_count(sh, interpreter):
    source = """\
        import threading
        kept = []
        def leaf(): pass
        def work():
            for _ in range(300_007): leaf()
            kept.append(bytes(3_000_017))
            kept.append([float(number) for number in range(500_000)])
        threads = [threading.Thread(target=work) for _ in range(3)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
    """
    _, seen = sh.profile_python(source, interpreter("3.14t"), flags=["--all"])
    assert total(seen, "leaf", "calls") == 3 * 300_007
    assert site(seen, "work", "bytes(", by="allocated_bytes")["allocated_bytes"] == approx(
        3 * 3_000_017, abs=70_000
    )
    # A float takes 40 bytes there, and its place in the list 8.
    assert line(seen, 7, "live_bytes") == approx(1_500_000 * 48, rel=0.15)
    assert line(seen, 7, "peak_resident_bytes") > 55 * MIB


@pytest.mark.parametrize("version", [pytest.param("3.14", marks=pytest.mark.soak), "3.14t", "3.15"])
def test_subinterpreters_have_their_lines_under_the_caller(sh, interpreter, version):
    source = """\
        import time
        from concurrent import futures, interpreters
        from spend import spend
        def pooled(seconds):
            spend(seconds)
            time.sleep(seconds)
        def called(): spend(0.2)
        def main(): interpreters.create().call(called), spend(0.1)
        if __name__ == "__main__":
            with futures.InterpreterPoolExecutor(2) as pool: list(pool.map(pooled, [0.3, 0.3]))
            main()
    """
    _, seen = sh.profile_python(source, interpreter(version), flags=["--calls"])
    assert total(seen, "pooled") == sh.about(0.6, 0.06)
    assert line(seen, 6, "wait_s") == approx(0.6, abs=0.35)
    assert total(seen, "called") == sh.about(0.2, 0.04)
    assert site(seen, "main", "spend(0.1)")["total_cpu_s"] == sh.about(0.1)
    assert share_through(sh, "main", "called") > 0.95
    assert "subinterpreters" in messages(seen, "counts_missing")
    assert {row["calls"] for row in seen["functions"]} == {None}


@pytest.mark.parametrize("version", ["3.13", "3.14", "3.15"])
def test_the_jit_is_named_as_a_limit_only_where_it_ran(sh, interpreter, version):
    source = """
        import time
        def spin():
            value = 0
            for i in range(5_000_000): value += i & 3
        began = time.thread_time()
        spin()
        print(time.thread_time() - began)
    """
    for switch in "01":
        done, seen = sh.profile_python(source, interpreter(version), env={"PYTHON_JIT": switch})
        assert warnings(seen) & {"jit_lines", "jit_unnamed"} == ({"jit_lines"} if switch == "1" else set())
        assert total(seen, "spin") == sh.about(printed(done))


@both_agents
@pytest.mark.parametrize("version", ["3.11", "3.13", "3.14t"])
def test_a_python_that_is_loaded_and_unloaded(sh, interpreter, version, flags):
    home = Path(interpreter(version)).parents[1]
    source = """
        import threading
        from spend import spend
        def work(): return spend(0.2), bytearray(3_000_017)
        thread = threading.Thread(target=work)
        thread.start(), work(), thread.join()
    """
    command = [build(sh, HOST), home / f"lib/libpython{version}.so", "-S", sh.write("s.py", source)]
    was_unloaded, seen = same_as_alone(sh, *command, flags=flags, env={"PYTHONHOME": str(home)})
    assert was_unloaded == "1\n"
    assert site(seen, "work", "spend(0.2)")["total_cpu_s"] == sh.about(0.4, 0.06)
    if flags:
        assert total(seen, "work", "calls") == 2
        assert site(seen, "work", "bytearray(", by="allocated_bytes")["allocated_bytes"] == approx(
            2 * 3_000_017, rel=0.05
        )
        # The interpreter's start adds up to 4 MB.
        assert 100 * 1_000_003 <= counted(seen, "main", "allocated_bytes") < 110_000_000


def test_a_bundle_of_pyinstaller_answers_in_its_script(sh):
    source = """\
        import fractions, spend
        for _ in spend.turns(0.55):
            sum(fractions.Fraction(1, n) for n in range(1, 200))
    """
    sh.check(sys.executable, "-m", "PyInstaller", "--log-level", "ERROR", sh.write("tool/s.py", source))
    _, seen = sh.profile("dist/s/s")
    assert line(seen, 3, "cpu_s") > 0.4
    assert seen["lines"][0]["line"] == 3 and seen["lines"][0]["file"].endswith("/s.py")
