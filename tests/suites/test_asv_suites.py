"""asv's benchmarks under `tare check`, beside what asv's own runner makes of them."""

import itertools
import json
import sys

from projects import AFTER, BEFORE, commit, edit, run

SUITE = {"asv/asv.conf.jsonc": "/* Text. */ {benchmark_dir: 'speed',}", "asv/speed/__init__.py": ""}
LIST = "import sys; from asv_runner.discovery import list_benchmarks as run; run(sys.argv[1], sys.stdout)"


def checked(sh, *words, code):
    done = run(sh, "check", "--format", "json", *words)
    assert done.returncode == code, done.stdout + done.stderr
    seen = json.loads(done.stdout)
    return {row["name"]: row for row in seen["benchmarks"]}, seen


def test_the_names_are_those_that_asv_lists(sh):
    common = """
        import abc
        class Abstract(abc.ABC):
            @abc.abstractmethod
            def size(self): pass
            def time_inherited(self, *_): pass
        def time_imported(): pass
    """
    suite = """
        import colorsys, os
        from time import time_ns
        from ..common import Abstract, time_imported
        class Sizes(Abstract):
            params = [[1, "a-b"], [object(), object()]]
            def size(self): pass
            def TimeCamel(self, *_): assert os.listdir() == []
            def mem_list(self, *_): raise AssertionError
            time_limit = 3
        def chosen(): pass
        chosen.benchmark_name = "custom.time_chosen"
        def time_renamed(): raise AssertionError
        time_renamed.benchmark_name = "custom.track_renamed"
        def time_empty(n): pass
        time_empty.params = [[]]
        def timeraw_import(): return "import json"
        class _Private:
            def time_hidden(self): pass
    """
    files = {
        "asv/speed/common.py": common,
        "asv/speed/inner/__init__.py": "",
        "asv/speed/inner/all.py": suite,
    }
    # Neither is on asv's path, and there is no pytest benchmark to need pytest.
    beside = {"asv/colorsys.py": "raise ImportError\n", "pytest.py": "raise SystemExit('benchmark')\n"}
    commit(sh, SUITE | files | beside)
    edit(sh, {"unused.txt.py": "X = 1\n"})
    listed = json.loads(sh.check(sys.executable, "-B", "-P", "-c", LIST, sh.folder / "asv/speed").stdout)
    expected = {
        row["name"] + (f"({', '.join(values)})" if values else "")
        for row in listed
        for values in itertools.product(*row["params"])
        if row["type"] == "time"
    }
    rows, seen = checked(sh, "--budget", 0.01, "--fail-if-slower", 900, code=0)
    assert set(rows) == expected and len(expected) == 12
    [note] = seen["warnings"]
    assert "inner.all.Sizes.mem_list" in note["message"] and "custom.track_renamed" in note["message"]


def test_set_up_is_as_in_asv(sh):
    suite = f"""
        import library
        class Shared:
            def setup_cache(self):
                open({str(sh.folder / "log")!r}, "a").write("x")
                open("data", "w").write("7")
                return [1]
        class First(Shared):
            def setup(self, items): self.jobs = [int(open("data").read())]
            def teardown(self, items): assert len(self.jobs) < 2
            def time_drain(self, items):
                items.clear()
                library.slow(self.jobs.pop())
        class Second(Shared):
            def time_whole(self, items): library.slow(items[0])
        def timeraw_call():
            return "library.slow(1)", "import library, time; time.sleep(0.03 * library.IS_TIMED)"
    """
    commit(sh, SUITE | {"library.py": BEFORE, "asv/speed/all.py": suite, ".gitignore": "log"})
    edit(sh, {"library.py": AFTER})
    rows, _ = checked(sh, code=1)
    assert [row["status"] for row in rows.values()] == ["slower"] * 3
    assert rows["all.timeraw_call"]["variants"][0]["wall_s"]["min"] < 0.03
    assert (sh.folder / "log").read_text() == "xx"
