"""`tare check` on the suites of pytest-benchmark, pytest-codspeed and asv."""

import json
import re
from pathlib import Path

import pytest
from projects import AFTER, BEFORE, check, commit, edit, run, statuses

ROOT = Path(__file__).parents[2]
TESTS = """
    import library, pytest
    def test_slow(benchmark): assert benchmark(library.slow, 1) == 2
    def test_other(benchmark): benchmark(library.other, n=1)
"""


def test_a_slowdown_fails_the_gate_and_is_explained(sh):
    busy = "def slow(n):\n    sum(range({}))\n    return n + 1\ndef other(n): return n\n"
    commit(sh, {"library.py": busy.format(20_000), "test_speed.py": TESTS})
    edit(sh, {"library.py": busy.format(400_000)})
    rows = check(sh, "-o", "result.tare", code=1)
    assert statuses(rows) == {"test_slow": "slower", "test_other": "unaffected"}
    slow = rows["test_speed.py::test_slow"]
    # One disturbed round of the second measurement asks for a third.
    assert (slow["fails_gate"], slow["output"]) == (True, "identical") and slow["measurements"] >= 2
    assert (Path(slow["lines"][0]["file"]).name, slow["lines"][0]["line"]) == ("library.py", 2)
    assert sh.check("git", "status", "--porcelain").stdout.split() == ["M", "library.py", "??", "result.tare"]

    for form in ("text", "markdown", "html"):
        text = sh.check("tare", "report", "result.tare", "--format", form).stdout.replace("\\", "")
        assert "Check failed: 1 benchmark slowed by more than 5%" in text
        assert "test_slow" in text and "library.py:2" in text and "test_other" not in text
    assert sh.report("result.tare")["benchmarks"] == list(rows.values())


def test_every_form_of_a_pytest_benchmark_is_timed(sh):
    tests = """
        import library, pytest
        @pytest.fixture(scope="module", params=[1, 2])
        def size(request):
            yield request.param
        def test_fixture(benchmark, size): benchmark(library.other, size)
        def test_decorator(benchmark):
            @benchmark
            def result(): return library.other(2)
            assert result == 4
        def test_pedantic(benchmark):
            def use(items): return library.other(items.pop())
            assert benchmark.pedantic(use, setup=lambda: (([3],), {}), rounds=5) == 6
        @pytest.mark.benchmark
        def test_marked(tmp_path): library.other(1)
        class TestGroup:
            @pytest.mark.benchmark(group="g", min_rounds=9)
            def test_method(self, benchmark):
                benchmark.extra_info["size"] = 1
                benchmark(library.other, 1)
        @pytest.mark.skip
        def test_skipped(benchmark): benchmark(library.other, 1)
        def test_plain(): assert False
    """
    options = "[pytest]\naddopts = --benchmark-skip --strict-markers -n 2 -x --cov\ntestpaths = tests\n"
    commit(sh, {"library.py": BEFORE, "speed/bench_all.py": tests, "pytest.ini": options})
    edit(sh, {"library.py": BEFORE.replace("n * 2", "2 * n")})
    rows = check(sh, "--fail-if-slower", 900, "--budget", 0.01, env={"PYTEST_ADDOPTS": "--assert=plain"})
    names = [
        "test_fixture[1]",
        "test_fixture[2]",
        "test_decorator",
        "test_pedantic",
        "test_marked",
        "test_method",
    ]
    assert sorted(statuses(rows)) == sorted(names)
    assert all(row["rounds"] >= 8 for row in rows.values())
    assert [row["output"] for row in rows.values()].count("identical") == 5


def test_asv_benchmarks_get_their_parameters_and_set_up(sh):
    suite = """
        import library
        class Sizes:
            params = ([1, 2], ["a"])
            def setup_cache(self): return 10
            def setup(self, ten, size, name):
                if size == 2: raise NotImplementedError
                self.n = ten * size
            def time_slow(self, ten, size, name): return library.slow(self.n)
            def mem_list(self, *_): raise AssertionError
        class Consuming:
            number = 1
            def setup(self): self.items = [1]
            def time_pop(self): library.slow(self.items.pop())
        def time_other(): library.other(1)
    """
    configuration = '{\n// "benchmark_dir": "wrong",\n"version": 1, "benchmark_dir": "speed",}'
    files = {"asv/asv.conf.json": configuration, "asv/speed/__init__.py": "", "asv/speed/all.py": suite}
    commit(sh, {"library.py": BEFORE, **files})
    edit(sh, {"library.py": AFTER})
    expected = {
        "all.Sizes.time_slow(1, 'a')": "slower",
        "all.Consuming.time_pop": "slower",
        "all.time_other": "unaffected",
    }
    assert statuses(check(sh, code=1)) == expected


def test_a_changed_output_fails_and_chance_does_not(sh):
    by_chance = """
    DATA = __import__("os").urandom(8)
    def test_random(benchmark): benchmark(library.other, DATA)
    """
    tests = TESTS + by_chance
    commit(sh, {"library.py": BEFORE, "test_speed.py": tests})
    edit(sh, {"library.py": BEFORE.replace("n * 2", "n * 3")})
    rows = check(sh, "--fail-if-slower", 900, code=1)
    assert rows["test_speed.py::test_other"]["status"] == "refused"
    assert rows["test_speed.py::test_random"]["output"] == "unstable"


def test_new_removed_failed_and_mended_benchmarks(sh):
    earlier = """
    def test_gone(benchmark): benchmark(int)
    def test_mended(benchmark): benchmark(int, "x")
    """
    base = TESTS + earlier
    commit(sh, {"library.py": BEFORE, "test_speed.py": base})
    added = """
    def test_mended(benchmark): benchmark(int, "1")
    def test_crash(benchmark): benchmark(__import__("os").abort)
    def test_wrong(benchmark): assert benchmark(int) == 1
    def test_new(benchmark): benchmark(int)
    """
    edit(
        sh,
        {"test_speed.py": TESTS + added, "test_broken.py": "import missing\ndef test_x(benchmark): pass\n"},
    )
    rows = check(sh, "-k", "_", "--budget", 0.01, "--fail-if-slower", 900, code=2)
    expected = {"test_gone": "removed", "test_mended": "new", "test_new": "new"}
    expected |= dict.fromkeys(["test_crash", "test_wrong", "test_broken.py"], "failed")
    assert expected.items() <= statuses(rows).items()
    assert "assert 0 == 1" in rows["test_speed.py::test_wrong"]["detail"]
    assert "SIGABRT" in rows["test_speed.py::test_crash"]["detail"]


# Each returns its own revision's path. So one that is reached is refused, which takes no rounds.
SHARED = """
    import library, pathlib, pytest, subprocess
    def here(_): return __file__
    @pytest.fixture(scope="session")
    def made(): return library.slow(1)
    def test_first(benchmark, made): benchmark(here, made)
    def test_second(benchmark, made): benchmark(here, made)
    def test_reads(benchmark): benchmark(here, pathlib.Path("README.md").read_text())
    def test_plain(benchmark): benchmark(here, library.other(1))
"""
EVERY = {"test_first", "test_second", "test_reads", "test_plain"}
REACHED = {
    "a comment and a docstring": (
        {"library.py": BEFORE.replace("(n):\n", '(n):  # why\n        "Text."\n')},
        set(),
    ),
    "tests and docs": ({"tests/test_new.py": "X = 1\n", "docs/a.png": "x", "tests/a.json": "1"}, set()),
    "a new import and function": ({"library.py": BEFORE + "    import json\n    def new(): pass\n"}, set()),
    "a shared fixture's code": (
        {"library.py": BEFORE.replace("n + 1", "1 + n")},
        {"test_first", "test_second"},
    ),
    "a file that is read": ({"README.md": "b"}, {"test_reads"}),
    "a constant": ({"library.py": BEFORE.replace("LIMIT = 3", "LIMIT = 4")}, EVERY),
    "what cannot be traced": ({"speedups.c": "int x;"}, EVERY),
}


@pytest.mark.parametrize("case", REACHED)
def test_only_what_a_change_reaches_is_compared(sh, case):
    files, expected = REACHED[case]
    commit(sh, {"library.py": BEFORE, "test_speed.py": SHARED, "README.md": "a"})
    edit(sh, files)
    seen = statuses(check(sh, code=int(bool(expected))))
    assert seen == {name: "refused" if name in expected else "unaffected" for name in EVERY}


def test_a_copy_of_the_package_from_elsewhere_is_refused(sh):
    elsewhere = f"import sys; sys.path.insert(0, {str(sh.folder / 'lib')!r})\n"
    commit(sh, {"lib/library.py": BEFORE, "test_speed.py": TESTS, "conftest.py": elsewhere})
    edit(sh, {"lib/library.py": AFTER})
    done = run(sh, "check")
    assert done.returncode == 2 and "in place of its own copy" in done.stderr


def test_the_base_is_the_merge_base_with_the_default_branch(sh):
    base = commit(sh, {"library.py": BEFORE, "test_speed.py": TESTS})
    commit(sh, {"library.py": AFTER})
    sh.check("git", "checkout", "-qb", "topic", base)
    commit(sh, {"README.md": "a"})
    seen = json.loads(run(sh, "check", "--format", "json").stdout)
    assert base.startswith(seen["base"]) and {row["status"] for row in seen["benchmarks"]} == {"unaffected"}


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["-k", "nothing"], "no benchmark has `nothing`"),
        (["missing/"], "there is no missing/"),
        (["library.py"], "no benchmarks were found"),
        (["--base", "nowhere"], "not a commit"),
        (["-o", "out.pstats"], "has no pstats format"),
    ],
)
def test_bad_usage(sh, words, said):
    commit(sh, {"library.py": BEFORE, "test_speed.py": TESTS})
    done = run(sh, "check", *words)
    assert (done.returncode, done.stdout) == (2, "") and said in done.stderr


def test_the_manuals_workflow_is_valid(sh):
    [workflow] = re.findall(r"^```yaml\n(.*?)^```", (ROOT / "docs/checking.md").read_text(), re.M | re.S)
    sh.check("actionlint", sh.write("workflow.yml", workflow))
