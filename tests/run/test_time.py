"""Windows, the lengths of entries and slow entries, against the programs' own clocks."""

import json
import os
import subprocess
import sys
import time

import pytest
from profiles import ROOT, build, printed, regions, start, total

approx = pytest.approx
HEADER = '#include "tare.h"\n'
RELEASED_PROBE = ROOT / "tests/run/released_probe"


def slow_lines(seen):
    return [(note["file"], note["line"]) for note in seen["findings"] if note["code"] == "slow_entries"]


def line_of(sh, name, mark):
    path = sh.folder / name
    return str(path), 1 + [mark in line for line in path.read_text().splitlines()].index(True)


def test_a_window_holds_what_ran_waited_and_was_resident_in_it(sh):
    source = """
        import time, tare, spend
        def load(): spend.spend(0.3)
        def train(): spend.spend(0.3)
        load()
        with tare.region("pause"):
            time.sleep(2)
        block = b"x" * (90 << 20)
        train()
    """
    _, whole = sh.profile_python(source)
    # The middle of the pause is the first moment by which the region has been open for a second.
    low, high = 0, whole["wall_s"]
    for _ in range(10):
        middle = (low + high) / 2
        rows = sh.report("out.tare", "--to", middle)["regions"]
        low, high = (low, middle) if rows and rows[0]["total_s"] >= 1 else (middle, high)
    early, late = sh.report("out.tare", "--to", high), sh.report("out.tare", "--from", high)
    assert (total(early, "load"), total(early, "train")) == (total(whole, "load"), 0)
    assert (total(late, "load"), total(late, "train")) == (0, total(whole, "train"))
    assert total(early, "<module>", "total_wait_s") == approx(1, abs=0.25)
    assert early["samples"] + late["samples"] == whole["samples"]
    assert early["window"]["to_s"] == late["window"]["from_s"] == approx(high, abs=0.002)
    peaks = [part["memory"]["peak_anonymous_bytes"] >> 20 for part in (early, late)]
    assert peaks[0] < 50 and peaks[1] >= 90
    assert whole["window"] is None and early["memory"]["max_rss_bytes"] is None


def test_a_region_or_a_thread_is_selected_in_every_format(sh):
    source = """
        import threading, tare, spend
        def inside(): spend.spend(0.2)
        def afterwards(): spend.spend(0.2)
        def helper(): print(threading.get_native_id()); spend.spend(0.2)
        thread = threading.Thread(target=helper)
        thread.start(), thread.join()
        with tare.region("outer"), tare.region("stage"), tare.region("below"):
            inside()
        afterwards()
    """
    done, whole = sh.profile_python(source, flags=["--calls", "--one-run"])
    names = ["inside", "afterwards", "helper"]
    for words, name in [(["--region", "stage"], "inside"), (["--thread", done.stdout.strip()], "helper")]:
        part = sh.report("out.tare", *words)
        assert [total(part, other) for other in names] == [
            total(whole, name) * (other == name) for other in names
        ]
        assert {row["calls"] for row in part["functions"]} == {None}
        for format in ["text", "markdown", "speedscope", "folded"]:
            text = sh.check("tare", "report", "out.tare", *words, "--format", format).stdout
            assert "spend" in text and "afterwards" not in text
        assert name in text
        sh.check("tare", "report", "out.tare", *words, "-o", f"{name}.tare")
        assert sh.report(f"{name}.tare") == part
    assert [(row["name"], row["depth"]) for row in sh.report("inside.tare")["regions"]] == [
        ("stage", 0),
        ("below", 1),
    ]
    assert "Only region stage" in sh.check("tare", "report", "inside.tare").stdout


def test_a_selection_that_cannot_be_names_the_file_and_the_cause(sh):
    sh.profile_python("import tare, time\nwith tare.region('stage'): time.sleep(0.05)")
    sh.write("old.folded", "main;work 10\n")
    for words, cause in [
        (["out.tare", "--from", "999"], "outside the profile"),
        (["out.tare", "--to", "-999"], "outside the profile"),
        (["out.tare", "--from", "0.02", "--to", "0.01"], "window is empty"),
        (["out.tare", "--from", "nan"], "not a number"),
        (["out.tare", "--region", "stag"], 'its regions are "stage"'),
        (["out.tare", "--thread", "\x1b[2J"], "its threads are"),
        (["old.folded", "--from", "1"], "no times"),
        (["old.folded", "--region", "stage"], "no regions"),
    ]:
        done = sh.tare("report", *words)
        assert (done.returncode, done.stdout) == (2, "")
        assert words[0] in done.stderr and cause in done.stderr and "\x1b" not in done.stderr


def test_python_selects_as_the_command_does(sh):
    source = """
        import json, tare, spend
        with tare.profile() as whole:
            with tare.region("stage"): spend.spend(0.2)
            spend.spend(0.1)
        whole.save("out.tare")
        print(json.dumps(whole.select(from_s=0.05, to_s=-0.01, region="stage", thread="*").to_dict()))
        whole.select(from_s=999)
    """
    done = sh.call(sys.executable, sh.write("s.py", source))
    words = ["--from", "0.05", "--to", "-0.01", "--region", "stage", "--thread", "*"]
    assert printed(done) == sh.report("out.tare", *words)
    assert "ValueError: cannot select from this profile: the window is outside" in done.stderr


def test_python_entries_of_every_length_agree_with_the_programs_clock(sh):
    source = """
        import asyncio, json, time, tare
        lengths = {"brief": [], "long": [], "awaits": []}
        def spin(seconds):
            end = time.perf_counter() + seconds
            while time.perf_counter() < end: pass
        for name, seconds, entries in [("brief", 30e-6, 5000), ("long", 700e-6, 300)]:
            for _ in range(entries):
                with tare.region(name):
                    start = time.perf_counter()
                    spin(seconds)
                    lengths[name].append(time.perf_counter() - start)
        async def handle():
            with tare.region("awaits"):
                start = time.perf_counter()
                await asyncio.sleep(0.05)
                lengths["awaits"].append(time.perf_counter() - start)
        async def serve(): await asyncio.gather(*(handle() for _ in range(20)))
        asyncio.run(serve())
        print(json.dumps({name: sorted(values) for name, values in lengths.items()}))
    """
    done, seen = sh.profile_python(source)
    for name, lengths in printed(done).items():
        row = regions(seen)[name]
        # A thread that loses its core between the region's clock and its own shifts the ranks.
        low, high = (lengths[len(lengths) * percent // 100] for percent in (40, 55))
        assert 0.85 * low <= row["p50_s"] <= max(1.15 * high, high + 10e-6), name
        assert 0.85 * lengths[len(lengths) * 98 // 100] <= row["p99_s"] <= 1.1 * row["max_s"], name
        assert row["max_s"] >= 0.9 * lengths[-1], name


STEPS = """
    import time, tare, spend
    for step in range(300):
        with tare.region("step"):
            spend.spend(0.003)
            if step % 50 == {rare}:
                {save}  # saves
"""


@pytest.mark.parametrize("save", ["time.sleep(0.2)", "sum(range(10_000_000))"])
def test_slow_entries_name_the_line_that_waits_or_computes(sh, save):
    done, seen = sh.profile_python(STEPS.format(rare=49, save=save))
    assert slow_lines(seen) == [line_of(sh, "s.py", "# saves")]
    assert "of 300 entries of step" in done.stderr and "p99" in done.stderr


@pytest.mark.parametrize("language", ["python", "c"])
def test_time_queued_for_a_core_makes_no_entry_slow(sh, language):
    python = """
        import tare, spend
        for step in range(1500):
            with tare.region("step"): spend.spend(0.0002)
    """
    c = 'int main(void) { for (int step = 0; step < 1500; step++) { TARE_REGION("step"); spend(0.0002); } }'
    sh.write("tare.h", sh.check("tare", "header").stdout)
    program = [sys.executable, sh.write("s.py", python)] if language == "python" else [build(sh, HEADER + c)]
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    hogs = [subprocess.Popen([*pinned, sys.executable, "-c", "while True: pass"]) for _ in range(3)]
    try:
        _, seen = sh.profile(*pinned, *program)
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()
    assert regions(seen)["step"]["max_s"] > 0.003
    # Unless the program's own CPU clock says that an entry was slow.
    assert slow_lines(seen) == [] or sh.overshoot_s() > 0


def test_native_entries_are_timed_without_a_clock(sh):
    source = """
        static KEEP void save(void) {
            spend(0.25); // saves
            NO_TAIL_CALL;
        }
        int main(void) {
            for (int frame = 0; frame < 8; frame++) { TARE_REGION("frame"); usleep(100000); }
            for (int step = 1; step <= 2000; step++) {
                TARE_REGION("step");
                for (volatile int i = 0; i < 20000; i++) {}
                if (step % 500 == 0) save();
            }
        }
    """
    sh.write("tare.h", sh.check("tare", "header").stdout)
    _, seen = sh.profile(build(sh, HEADER + source))
    frame, step = regions(seen)["frame"], regions(seen)["step"]
    assert frame["p50_s"] == approx(0.1, abs=0.03)
    assert step["p50_s"] is None and step["max_s"] > 0.2
    # A stall of the machine makes a frame slow too.
    said = (note["message"] for note in seen["findings"] if note["code"] == "slow_entries")
    assert any("of 2,000 entries of step" in message and "in spend" in message for message in said)


def test_a_checkpoint_holds_the_counts_so_far(sh):
    source = """
        import os, sys
        def step(file): os.write(file, b"x" * 13)
        file = os.open("log", os.O_WRONLY | os.O_CREAT)
        for _ in range(1237): step(file)
        block = bytearray(7_654_321)
        print("ready", flush=True)
        sys.stdin.readline()
    """

    def counts():
        seen = sh.report("out.tare")
        written = sum(row["written_bytes"] for row in seen["files"] or [] if row["path"].endswith("/log"))
        blocks = [row["allocated_bytes"] for row in seen["sites"] if "bytearray" in (row["expression"] or "")]
        return seen["partial"], total(seen, "step", "calls"), written, max(blocks, default=0) >= 7_654_321

    process, _ = start(sh, "--all", "--one-run", sys.executable, sh.write("s.py", source))
    expected, deadline = (True, 1237, 1237 * 13, True), time.monotonic() + 30
    while time.monotonic() < deadline and not ((sh.folder / "out.tare").exists() and counts() == expected):
        time.sleep(0.1)
    process.kill()
    process.wait()
    process.communicate("\n", timeout=60)
    assert counts() == expected


def rust_library(sh, probe, source):
    rustc = ["rustc", "-O", "--edition=2021"]
    sh.check(*rustc, "--crate-type=lib", "--crate-name=tare_probe", probe / "src/lib.rs")
    sh.check(
        *rustc, "--crate-type=cdylib", "--extern=tare_probe=libtare_probe.rlib", sh.write("marked.rs", source)
    )
    return "./libmarked.so"


def marked_library(sh, probe, language):
    """Its `work` enters `outer` once, and `inner` three times for 120 ms."""
    if language == "rust":
        source = """
            #[no_mangle] pub extern "C" fn work() {
                tare_probe::region!("outer");
                for _ in 0..3 {
                    tare_probe::region!("inner");
                    std::thread::sleep(std::time::Duration::from_millis(120));
                }
            }
        """
        return rust_library(sh, probe, source)
    source = """
        void work(void) {
            TARE_REGION("outer");
            for (int i = 0; i < 3; i++) { TARE_REGION("inner"); usleep(120000); }
        }
    """
    return build(sh, HEADER + source, "-shared", "-fPIC", f"-I{probe}/include", name="libmarked.so")


def assert_marked(seen):
    rows = [(row["parent"], row["name"], row["calls"]) for row in seen["regions"]]
    assert rows == [(None, "outer", 1), ("outer", "inner", 3)]
    assert regions(seen)["inner"]["total_s"] > 0.18 and regions(seen)["inner"]["max_s"] > 0.07


@pytest.mark.parametrize("language", ["c", "rust"])
def test_programs_built_with_the_released_probes_keep_their_regions(sh, language):
    library = marked_library(sh, RELEASED_PROBE, language)
    assert_marked(sh.profile_python(f"import ctypes; ctypes.CDLL({library!r}).work()")[1])


@pytest.mark.parametrize("language", ["c", "rust"])
def test_a_probe_that_ran_before_the_recording_is_seen_in_it(sh, language):
    source = f"""
        import ctypes, tare
        work = ctypes.CDLL({marked_library(sh, ROOT / "crates/probe", language)!r}).work
        work()
        with tare.profile() as profile: work()
        print(profile.report("json"))
    """
    assert_marked(json.loads(sh.check(sys.executable, sh.write("s.py", source)).stdout))


def test_a_region_that_only_waits_for_its_workers_says_so_and_promises_no_gain(sh):
    source = """
        import threading, tare
        from spend import spend
        with tare.region("outer"):
            worker = threading.Thread(target=spend, args=[0.6])
            worker.start()
            worker.join()
    """
    whole, part = sh.profile_python(source)[1], sh.report("out.tare", "--region", "outer")
    codes = [{note["code"] for note in it["warnings"] + it["findings"]} for it in (whole, part)]
    assert ["workers_left_out" in it for it in codes] == [False, True] and "mostly_waiting" not in codes[1]
