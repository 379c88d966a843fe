"""The pytest plugin, as the installed package registers it."""

import re
import sys

import pytest
from python_report import cpu

SUITE = """
    import sys, time, pytest
    from spend import spend
    def test_heavy(): spend(0.3)
    def test_sleepy(): time.sleep(0.3)
    def test_fails(): assert False
    def test_skips(): pytest.skip()
    @pytest.mark.parametrize("text", ["a|b", "x" * 400])
    def test_odd(text): pass
    def test_benchmark(benchmark): benchmark.pedantic(int)
    def test_profiles_itself():
        import tare
        with tare.profile() as profile:
            spend(0.05)
        assert profile.to_dict()["samples"] > 0
"""


def run(sh, *flags, launcher=()):
    return sh.call(*launcher, sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *flags)


@pytest.mark.parametrize("others", [[], ["-n", "2", "--cov", "."]], ids=["alone", "xdist and cov"])
def test_one_region_for_each_test(sh, others):
    sh.write("test_it.py", SUITE)
    done = run(sh, "--tare", *others)
    assert (done.returncode, "1 failed, 6 passed, 1 skipped in" in done.stdout) == (1, True), done.stdout
    summary = done.stdout[done.stdout.index("tare: slowest tests") :]
    assert re.search(r"test_it.py::test_heavy\n.*\n.*spend.py:\d+ +sum\(range\(10_000\)\)", summary)
    assert re.search(r"test_it.py::test_sleepy\n.*\n.*time.sleep\(0.3\)", summary)
    assert ("TOTAL" in done.stdout) == bool(others)
    report = sh.report()
    regions = {row["name"]: row for row in report["regions"]}
    assert len(regions) == 8
    assert regions["test_it.py::test_heavy"]["total_s"] >= 0.15
    assert cpu(report, "test_heavy") == sh.about(0.3, 0.06)


def test_it_costs_nothing_unless_asked(sh):
    sh.write(
        "test_it.py", "import sys\ndef test(): print(sorted(m for m in sys.modules if m.startswith('tare')))"
    )
    done = run(sh, "-s")
    assert "['tare', 'tare.pytest_plugin']" in done.stdout
    assert not (sh.folder / ".tare").exists()


def test_an_interrupted_run_is_saved_where_asked(sh):
    sh.write("test_it.py", "from spend import spend\ndef test():\n spend(0.1)\n raise KeyboardInterrupt")
    refused = run(sh, "--tare-output=no/run.tare")
    assert (refused.returncode, "no/run.tare" in refused.stderr) == (pytest.ExitCode.USAGE_ERROR, True)
    assert run(sh, "--tare-output=run.tare").returncode == pytest.ExitCode.INTERRUPTED
    assert [row["name"] for row in sh.report("run.tare")["regions"]] == ["test_it.py::test"]


def test_under_tare_run_the_tests_are_its_regions(sh):
    sh.write("test_it.py", "def test(): pass")
    assert run(sh, "--tare", launcher=["tare", "run", "-o", "outer.tare"]).returncode == 0
    assert [row["name"] for row in sh.report("outer.tare")["regions"]] == ["test_it.py::test"]


@pytest.mark.parametrize("flags", [["--tare"], ["-n", "1"]], ids=" ".join)
def test_verdicts_reach_the_summary(sh, flags):
    source = """
        def test_faster(tare_compare):
            result = tare_compare(lambda: sum(range(200_000)), lambda: 199_999 * 100_000, budget=1)
            assert result.output == "identical"
    """
    sh.write("test_it.py", source)
    done = run(sh, *flags)
    assert done.returncode == 0, done.stdout
    summary = done.stdout[done.stdout.index("tare comparisons") :]
    assert summary.count("test_it.py::test_faster\n") >= 1
    assert "faster" in summary.replace("test_faster", "")
