"""The export for the Firefox Profiler, read by Mozilla's own loader."""

import json
import sys
import tempfile
import time
from pathlib import Path

import pytest
from known_results import MIB, ODD_NAMES, Recording, odd, training
from known_times import Timed, job

LOADER = Path(__file__).parent / "node_modules/.bin/profiler-cli"


class Viewer:
    def __init__(self, sh, sessions):
        self.sh, self.env = sh, {"PROFILER_CLI_SESSION_DIR": sessions, "PROFILER_CLI_NO_SYMBOLICATE": "1"}

    def attempt(self, *words):
        return self.sh.call(LOADER, *words, "--session", "test", env=self.env)

    def call(self, *words):
        done = self.attempt(*words)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def open(self, name):
        done = self.attempt("load", name)
        # The loader waits only half a second for its daemon, which on a busy machine goes on starting.
        for _ in range(30 if "still starting" in done.stderr else 0):
            if (done := self.attempt("status")).returncode == 0:
                break
            time.sleep(1)
        assert done.returncode == 0, done.stdout + done.stderr

    def load(self, run, *flags):
        saved = run.save(self.sh.folder / "in.tare")
        done = self.sh.check("tare", "report", saved, *flags, "-o", "p.firefox.json")
        self.open("p.firefox.json")
        return done

    def ask(self, *words):
        return json.loads(self.call(*words, "--json"))

    def totals(self, *flags):
        """Milliseconds or samples by function, without its place."""
        found = self.ask("thread", "functions", "--include-idle", *flags)["functions"]
        return {row["name"].split(" (/")[0]: row["totalSamples"] for row in found}


@pytest.fixture
def viewer(sh):
    assert LOADER.exists(), "run: npm install --prefix tests/views"
    # The loader's socket needs a short path.
    with tempfile.TemporaryDirectory() as sessions:
        viewer = Viewer(sh, sessions)
        yield viewer
        viewer.attempt("stop")


def test_samples_markers_and_memory_are_in_time(viewer):
    assert not viewer.load(job()).stderr
    threads = {row["name"]: row for row in viewer.ask("thread", "list")["threads"]}
    assert {name: row["cpuMs"] for name, row in threads.items()} == pytest.approx(
        {"python app.py": 8000, "server": 1000}, abs=2
    )
    expected = {"main": 10_000, "load": 3000, "[garbage collection]": 1000, "train": 5000, "c_dot": 3000}
    assert viewer.totals() == expected | {"save": 2000, "[waiting]": 2000}
    server = viewer.totals("--thread", threads["server"]["threadHandle"])
    assert (server["[waiting for the GIL]"], server["accept"]) == (1000, 8000)

    markers = viewer.ask("thread", "markers", "--list")["flatMarkers"]
    assert [(row["name"], row["duration"]) for row in markers] == [("step", 210)] * 10
    assert markers[1]["start"] == pytest.approx(4190, abs=2)
    [memory] = viewer.ask("counter", "list")["counters"]
    assert memory["category"] == "Memory" and 200 * MIB in [row["value"] for row in memory["stats"]]

    viewer.call("zoom", "push", "0.5,1.5")
    assert viewer.totals() == pytest.approx({"main": 1000, "load": 1000}, abs=2)


def test_it_follows_the_selection(viewer):
    viewer.load(job(), "--from", 4.2, "--to", 4.5, "--thread", "Main*")
    assert viewer.totals() == {"main": 300, "save": 200, "[waiting]": 200, "train": 100, "c_dot": 60}


def test_stacks_briefer_than_a_millisecond_still_add_up(viewer):
    run = Timed()
    for number in range(1000):
        run.at(number, number + 1, ["main", f"brief_{number}"], amount=0.25)
    viewer.load(run)
    assert viewer.totals("--search", "main")["main"] == pytest.approx(250, abs=3)


def test_a_profile_without_times_is_whole_and_says_so(viewer):
    assert "no times" in viewer.load(training()).stderr
    assert viewer.totals().items() >= {"train": 6000, "walk": 2000, "load": 5000}.items()


def test_odd_names_stay_text(viewer):
    viewer.load(odd())
    assert set(ODD_NAMES[:5]) < set(viewer.totals())


def test_time_without_a_stack_loads(viewer):
    viewer.load(Recording().spend([], 1))
    assert viewer.totals() == {"[no stack]": 1000}


def test_python_saves_a_real_recording(sh, viewer):
    source = """
        import json, tare
        from spend import spend
        with tare.profile() as profile:
            spend(0.3)
        profile.save("p.json", format="firefox")
        assert json.loads(profile.report("firefox")) == json.load(open("p.json"))
        print(next(row["total_cpu_s"] for row in profile.to_dict()["functions"] if row["name"] == "spend"))
    """
    spent_s = float(sh.check(sys.executable, sh.write("s.py", source)).stdout)
    viewer.open("p.json")
    [spend] = viewer.ask("thread", "functions", "--search", "spend (", "--include-idle")["functions"]
    assert spend["totalSamples"] >= 1000 * spent_s - 10 > 100
