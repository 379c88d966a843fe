"""Whose line the time goes to, in programs that time themselves."""

import argparse
import json
import sys
from pathlib import Path

import pytest
from profiles import ROOT, build, warnings
from pytest import approx

PROGRAMS = ROOT / "benches" / "lines_programs"
TIMED = {"PYTHONPATH": f"{PROGRAMS}:{ROOT / 'tests' / 'programs'}:{':'.join(sys.path)}"}


def marked(path, marker):
    lines = Path(path).read_text().splitlines()
    [number] = [n for n, text in enumerate(lines, 1) if text.endswith((f"# {marker}", f"// {marker}"))]
    return number


def row(seen, path, marker):
    [found] = [
        row for row in seen["lines"] if (row["file"], row["line"]) == (str(path), marked(path, marker))
    ]
    return found


def truth(done):
    return {name: time for line in done.stdout.splitlines() for name, time in json.loads(line).items()}


def findings(seen):
    return {note["code"]: note for note in seen["findings"]}


def first_row(done):
    return next(line for line in done.stderr.splitlines() if "% ±" in line)


# A pool's work goes to the line at which a look finds its host, and the looks can stall for 0.1 s.
SAMPLED, POOLED = {"rel": 0.05, "abs": 0.03}, {"rel": 0.15, "abs": 0.3}


def agrees(done, seen, path, within):
    assert truth(done)
    for marker, seconds in truth(done).items():
        assert row(seen, path, marker)["cpu_s"] == approx(seconds, **within), marker
    assert sum(line["cpu_s"] for line in seen["lines"]) == approx(seen["cpu_s"], rel=0.01)


@pytest.mark.parametrize(("name", "within"), [("orders_pandas.py", SAMPLED), ("events_polars.py", POOLED)])
def test_a_librarys_time_goes_to_the_line_that_calls_it(sh, name, within):
    done, seen = sh.profile(sys.executable, PROGRAMS / name, env={"POLARS_MAX_THREADS": "2"})
    agrees(done, seen, PROGRAMS / name, within)
    assert f"{name}:{marked(PROGRAMS / name, 'change')}" in first_row(done)
    assert "mostly_waiting" not in findings(seen)


def test_templates_of_the_standard_library_go_to_the_line_that_uses_them(sh):
    sh.check("c++", "-O2", "-g", PROGRAMS / "index.cc", "-o", "index")
    done, seen = sh.profile("./index")
    agrees(done, seen, PROGRAMS / "index.cc", SAMPLED)
    assert "→ std::map::operator[]" in done.stderr


def test_a_build_is_billed_to_its_commands(sh):
    done, _ = sh.profile("make", "-s", "-f", PROGRAMS / "Makefile")
    assert "-c index.cc -o index.o → cc1plus" in first_row(done)


def test_a_server_answers_in_its_handler_and_its_idle_loops_are_set_aside(sh):
    done, seen = sh.profile(PROGRAMS / "shop.sh")
    assert f"shop.py:{marked(PROGRAMS / 'shop.py', 'change')}" in first_row(done)
    assert "mostly_waiting" not in findings(seen)
    assert (
        sum(line["wait_s"] for line in seen["lines"])
        < sum(thread["idle_s"] for thread in seen["threads"]) / 5
    )


def test_pools_and_children_work_for_the_line_that_waits(sh):
    source = """
        import concurrent.futures, multiprocessing, os, subprocess, zlib
        from clock import timed
        data = os.urandom(12_000_000)
        with timed("forked"), multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(zlib.compress, [data] * 3)  # forked
            pool.close(), pool.join()
        with concurrent.futures.ThreadPoolExecutor(2) as pool, timed("threads"):
            list(pool.map(zlib.compress, [data] * 2))  # threads
        with timed("child"):
            subprocess.run(["gzip"], input=data * 2, stdout=subprocess.DEVNULL)  # child
    """
    done, seen = sh.profile_python(source, env=TIMED)
    agrees(done, seen, sh.folder / "s.py", POOLED)
    for marker in truth(done):
        line = row(seen, sh.folder / "s.py", marker)
        assert line["pool_cpu_s"] > 0.7 * line["cpu_s"], marker
    assert "in 2 other processes" in done.stderr
    assert not findings(seen)


def test_a_line_that_computes_has_no_other_process_working_for_it(sh):
    source = """
        import multiprocessing, os, zlib
        data = os.urandom(12_000_000)
        child = multiprocessing.get_context("fork").Process(target=zlib.compress, args=[data * 2])
        child.start()
        while child.is_alive():
            zlib.compress(data)  # own
    """
    _, seen = sh.profile_python(source)
    line = row(seen, sh.folder / "s.py", "own")
    assert line["pool_cpu_s"] < 0.2 * line["cpu_s"]


def test_a_region_keeps_the_work_that_a_pool_did_for_it(sh):
    source = """
        import concurrent.futures, os, tare, zlib
        from clock import timed
        data = os.urandom(12_000_000)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.submit(zlib.compress, data).result()
            with timed("inside"), tare.region("stage"):
                pool.submit(zlib.compress, data * 2).result()  # inside
    """
    done, _ = sh.profile_python(source, env=TIMED)
    part = sh.report("out.tare", "--region", "stage")
    assert part["cpu_s"] == approx(truth(done)["inside"], rel=0.3)
    assert part["lines"][0]["line"] == marked(sh.folder / "s.py", "inside")


def test_a_built_in_gives_way_to_the_library_that_it_drives(sh):
    program = """
        import pandas
        frame = pandas.DataFrame({"shop": range(10_000)})
        rows = list(frame.iterrows())
    """
    sh.write("s.py", program)
    sh.check("tare", "run", "-o", "out.tare", sys.executable, "s.py")
    text = " ".join(sh.check("tare", "report", "out.tare").stdout.split())
    assert "list(frame.iterrows()) → pandas DataFrame.iterrows" in text


def test_threads_that_only_spin(sh):
    source = """
        int main(void) {
            for (int step = 0; step < 8; step++) {
                #pragma omp parallel num_threads(2)
                spend(0.001);
                usleep(150000);
            }
        }
    """
    spinning = {"OMP_WAIT_POLICY": "active", "GOMP_SPINCOUNT": "infinite"}
    _, seen = sh.profile(build(sh, source, "-fopenmp"), env=spinning)
    assert "1 thread of OpenMP" in findings(seen)["spinning_threads"]["message"]
    assert seen["lines"][0]["function"] == "[spinning]"
    _, seen = sh.profile("./program", env={"OMP_WAIT_POLICY": "passive"})
    assert "spinning_threads" not in findings(seen)


@pytest.mark.few_pythons
def test_idle_threads_are_set_aside_and_real_waits_stay(sh, python):
    source = """
        import concurrent.futures, queue, socketserver, threading, time
        def beat():
            while True: time.sleep(0.05)
        def consume(items):
            while items.get(): pass
        def fetch():
            time.sleep(0.5)  # fetch
        server = socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        items = queue.Queue()
        def serve(): server.serve_forever()
        for target, *args in [(beat,), (consume, items), (serve,)]:
            threading.Thread(target=target, args=args, name=target.__name__, daemon=True).start()
        pool = concurrent.futures.ThreadPoolExecutor(4)
        list(pool.map(time.sleep, [0.001] * 4))
        fetcher = threading.Thread(target=fetch)
        fetcher.start(), fetcher.join()
        # Being queued for a core counts as busy, so a crowded machine needs a longer pause.
        busy_s = sum(map(int, open("/proc/thread-self/schedstat").read().split()[:2])) / 1e9
        time.sleep(max(0.8, 2 * busy_s))  # pause
    """
    done, seen = sh.profile_python(source, python)
    for thread in (row for row in seen["threads"] if row["name"] in ("beat", "consume", "serve")):
        assert thread["idle_s"] > 0.8 and thread["wait_s"] < 0.4, thread
    assert row(seen, sh.folder / "s.py", "fetch")["wait_s"] == approx(0.5, abs=0.2)
    assert findings(seen)["mostly_waiting"]["line"] == marked(sh.folder / "s.py", "pause")
    assert "Set aside as idle" in done.stderr


def test_a_wait_for_the_gil_names_the_line_that_held_it(sh):
    source = """
        import threading
        def crunch():
            for _ in range(12): sum(range(6_000_000))  # holds
        thread = threading.Thread(target=crunch)
        thread.start()
        while thread.is_alive(): sum(range(1000))
    """
    _, seen = sh.profile_python(source)
    assert findings(seen)["gil_contention"]["line"] == marked(sh.folder / "s.py", "holds")


@pytest.mark.few_pythons
def test_calls_are_shown_on_every_python(sh, python):
    sh.write("site-packages/slow/__init__.py", "def pick(items):\n    return sorted(items)[0]\n")
    source = """
        import slow
        items = list(range(300, 0, -1))
        for _ in range(200_000): slow.pick(items)  # loop
    """
    done, seen = sh.profile_python(source, python, flags=["--calls"], env={"PYTHONPATH": "site-packages"})
    assert "200,000" in next(line for line in done.stderr.splitlines() if "% in slow/" in line)
    assert findings(seen)["many_small_calls"]["line"] == marked(sh.folder / "s.py", "loop")
    is_by_function = all(site["calls"] is None for site in seen["sites"])
    assert ("function around the line" in done.stderr) == is_by_function


def test_an_installed_tool_is_shown_in_the_package_that_it_starts_in(sh):
    _, seen = sh.profile(sys.executable, "-m", "pygments", "-o", "out.html", argparse.__file__)
    assert "/pygments/" in next(line["file"] for line in seen["lines"] if line["file"])


@pytest.mark.parametrize(("flags", "said"), [(["-g0"], "by function"), (["-s"], "by address"), ([], None)])
def test_missing_debug_information_is_explained(sh, flags, said):
    done, seen = sh.profile(build(sh, "int main(void) { spend(0.3); }", *flags))
    assert ("no_debug_info" in warnings(seen)) == bool(said)
    assert not said or said in " ".join(done.stderr.split())
