"""Which of a project's tests `tare check` takes for benchmarks, and how it runs them."""

import json

from projects import BEFORE, QUICK_START, commit, edit, run

TEST = "import library\ndef test_it(benchmark): benchmark(library.other, 1)\n"
# It makes tare try every benchmark, and time none.
UNUSED = {"unused.py": "X = 1\n"}


def checked(sh, *words, env=QUICK_START):
    done = run(sh, "check", "--format", "json", *words, env=env)
    assert done.stdout, done.stderr
    seen = json.loads(done.stdout)
    said = " ".join(note["message"] for note in seen["warnings"])
    return {row["name"]: row for row in seen["benchmarks"]}, said


def test_files_are_collected_as_the_project_says(sh):
    script = f"open({str(sh.folder / 'imported')!r}, 'w')\n" + TEST
    options = """
        [pytest]
        testpaths = checks
        python_files = check_*.py
        python_functions = speed_ test_
        norecursedirs = vendor
        addopts = --ignore=checks/benchmarks --doctest-modules
    """
    shared = """
        import pytest
        collect_ignore = ["check_bench_old.py"]
        @pytest.fixture
        def timed(benchmark): return benchmark
    """
    found = {
        "checks/check_wrapped.py": "import library\ndef speed_it(timed): timed(library.other, 1)\n",
        "checks/benchmarks/check_ignored.py": TEST,
        "perf/sorting.py": TEST,
        "tools/bench_tool.py": TEST,
    }
    scripts = [
        "checks/publish.py",
        "checks/check_bench_old.py",
        "checks/vendor/bench_it.py",
        "docs/check_it.py",
    ]
    unrelated = {
        "checks/check_missing.py": "import missing\n",
        "checks/check_exits.py": "raise SystemExit(3)\n",
        "checks/check_index.py": """
            import pytest
            @pytest.mark.parametrize("benchmark", ["an index of shares"])
            def test_it(benchmark): 1 / 0
        """,
        "checks/base.py": "class Base:\n    def test_it(self, benchmark): benchmark(int)\n",
        "checks/check_inherited.py": "from base import Base\nclass TestIt(Base): pass\n",
    }
    files = {"library.py": BEFORE, "pytest.ini": options, "checks/conftest.py": shared}
    commit(sh, files | found | unrelated | dict.fromkeys(scripts, script))
    edit(sh, UNUSED)
    rows, said = checked(sh)
    assert {name.partition("::")[0] for name in rows} == {*found, "checks/check_inherited.py"}
    assert {row["status"] for row in rows.values()} == {"unaffected"}
    assert all(name in said for name in scripts) and "tare check PATH" in said and "base.py" not in said
    assert not (sh.folder / "imported").exists()
    assert list(checked(sh, "checks/publish.py")[0]) == ["checks/publish.py::test_it"]


def test_the_fixture_is_that_of_the_plugins(sh):
    guard = """
        import pytest
        def pytest_collection_modifyitems(config, items):
            wanted = config.getoption("--benchmark-only") and config.getoption("--codspeed")
            if not (wanted and config.pluginmanager.hasplugin("benchmark")):
                items.clear()
        def pytest_benchmark_update_json(): pass
    """
    tests = """
        import gc, time, pytest, unittest
        def test_enabled(benchmark):
            if benchmark.disabled or not benchmark.enabled: pytest.skip()
            benchmark(int)
        @pytest.mark.benchmark(group="g")
        @pytest.mark.parametrize("n", [7])
        def test_param(benchmark, n):
            benchmark(int)
            assert (benchmark.param, benchmark.params, benchmark.group) == ("7", {"n": 7}, "g")
        def test_stats(benchmark):
            waits = [0.3]
            benchmark(lambda: waits and time.sleep(waits.pop()))
            assert benchmark.stats["min"] == benchmark.stats.stats.min < 0.3
        def test_set_up_with_arguments(benchmark):
            assert benchmark.pedantic(list.pop, ([],), setup=lambda items: items.append(3)) == 3
        def test_set_up_without(benchmark):
            items = []
            assert benchmark.pedantic(list.pop, (items,), None, lambda n=3: items.append(n), None, 5) == 3
        @pytest.mark.codspeed_benchmark
        def test_marked(): pass
        class Cases(unittest.TestCase):
            @pytest.mark.benchmark
            def test_marked(self): pass
        class Awaited(unittest.IsolatedAsyncioTestCase):
            @pytest.mark.benchmark
            async def test_marked(self): pass
        def test_deselected(benchmark): benchmark(int)
    """
    options = "--benchmark-disable --benchmark-skip -m 'not benchmark' --deselect test_it.py::test_deselected"
    commit(sh, {"conftest.py": guard, "test_it.py": tests, "pytest.ini": f"[pytest]\naddopts = {options}\n"})
    edit(sh, UNUSED)
    rows, said = checked(sh, env={})
    assert [row["status"] for row in rows.values()] == ["unaffected"] * 8, rows
    assert "test_deselected" in said


def test_how_the_base_failed_is_kept(sh):
    fails = "def test_it(benchmark): benchmark(int, 'x')\n"
    wrapped = "def test_it(benchmark): benchmark(int)\n"
    heir = "from base import Base\nclass TestIt(Base): pass\n"
    files = {"library.py": BEFORE, "base.py": "class Base:\n    " + wrapped.replace("(b", "(self, b")}
    commit(sh, files | {"test_a.py": fails, "test_b.py": "import gone\n" + TEST, "test_heir.py": heir})
    edit(sh, dict.fromkeys(["test_a.py", "test_b.py", "test_c.py"], TEST) | {"test_heir.py": "import lost\n"})
    rows, _ = checked(sh)
    assert {name: row["status"] for name, row in rows.items()} == {
        **{f"test_{letter}.py::test_it": "new" for letter in "abc"},
        "test_heir.py": "failed",
    }
    assert "invalid literal" in rows["test_a.py::test_it"]["detail"]
    assert "gone" in rows["test_b.py::test_it"]["detail"]
    assert not rows["test_c.py::test_it"].get("detail")


def test_a_conftest_that_fails_stops_only_its_own_benchmarks(sh):
    files = {"library.py": BEFORE, "tests/conftest.py": "import missing\n", "benchmarks/test_it.py": TEST}
    commit(sh, files | {"benchmarks/conftest.py": "import gone\n"})
    edit(sh, {"benchmarks/conftest.py": ""})
    rows, said = checked(sh)
    [row] = rows.values()
    assert row["status"] == "new" and "gone" in row["detail"] and "missing" in said


def test_timed_workers_load_only_the_files_that_they_time(sh):
    log = f"open({str(sh.folder / 'log')!r}, 'a').write('x')\n"
    timed = """
        import library, pytest, unittest
        class Cases(unittest.IsolatedAsyncioTestCase):
            @pytest.mark.benchmark
            async def test_it(self): library.slow(1)
    """
    files = {
        "library.py": BEFORE,
        "a/test_timed.py": timed,
        "b/test_other.py": log + TEST,
        ".gitignore": "log",
    }
    commit(sh, files)
    edit(sh, {"library.py": BEFORE.replace("n + 1", "1 + n")})
    rows, _ = checked(sh, "--budget", 0.01, "--fail-if-slower", 900)
    assert rows["a/test_timed.py::Cases::test_it"]["rounds"] >= 8
    # Each side finds it, and tries it.
    assert (sh.folder / "log").read_text() == "xxxx"


def test_an_installed_plugin_may_wrap_the_fixture(sh, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    (site / "timing.py").write_text(
        "import pytest\n"
        "@pytest.fixture\ndef inner(benchmark): return benchmark\n"
        "@pytest.fixture\ndef timed(inner): return inner\n"
    )
    commit(sh, {"library.py": BEFORE, "test_it.py": TEST.replace("benchmark", "timed")})
    edit(sh, UNUSED)
    rows, _ = checked(sh, env=QUICK_START | {"PYTHONPATH": str(site), "PYTEST_PLUGINS": "timing"})
    assert list(rows) == ["test_it.py::test_it"]


def test_tests_are_left_alone_where_none_takes_the_fixture(sh):
    imported = f"open({str(sh.folder / 'imported')!r}, 'w')\ndef test_it(): pass\n"
    asv = {"asv.conf.json": "{}", "benchmarks/__init__.py": "", "benchmarks/it.py": "def time_it(): pass\n"}
    commit(sh, asv | {"tests/test_it.py": imported, "other/asv.conf.json": '{"benchmark_dir": "gone"}'})
    for conftest in ("", "import missing\n"):
        edit(sh, UNUSED | {"tests/conftest.py": conftest})
        rows, said = checked(sh)
        assert list(rows) == ["it.time_it"] and not (sh.folder / "imported").exists()
        assert "pytest" not in said and "other/gone" in said
