"""Where stdout goes, hyperfine's further flags, and the ranking."""

import json
import re

import pytest
from comparing import ONCE, bench, compare, failure, run, warnings

KIND = "stat -L -c %F /proc/$$/fd/1 | cat >> kinds; echo text"


@pytest.mark.parametrize(
    ("flags", "timed"),
    [
        ([], "fifo"),
        (["--stdout", "null"], "character special file"),
        (["--stdout", "out"], "regular empty file"),
    ],
)
def test_what_is_timed_writes_where_what_was_checked_did(sh, flags, timed):
    result = compare(sh, "-S", "sh", KIND, KIND, *ONCE, *flags, env={"LC_ALL": "C"})
    assert (sh.folder / "kinds").read_text().splitlines() == ["fifo"] * 3 + [timed] * 2
    assert ("stdout_differs" in warnings(result)) == ("null" in flags)
    assert "out" not in flags or (sh.folder / "out").read_text() == "text\n"


def test_endless_output_still_times_out(sh):
    assert "timed out" in failure(sh, "yes", "--timeout", 0.3, verb="bench")
    assert "left `yes` running" in failure(sh, "-S", "sh", "yes & sleep 0.1", verb="bench")


def test_output_can_be_shown(sh):
    done = run(sh, "bench", "-S", "sh", "echo $((6*7)); echo $((6*8)) >&2", "--show-output", "--runs", 2)
    assert done.stdout.startswith("42\n42\n") and done.stderr.startswith("48\n48\n")


def test_hyperfines_output_flag_is_pointed_out(sh):
    assert "--stdout null" in run(sh, "bench", "true", *ONCE, "--output", "null").stderr
    assert sh.report("null")["kind"] == "bench"


def test_scan_conclude_and_ignored_failures_match_hyperfine(sh):
    words = ["-P", "x", "0.5", "1.1", "-D", "0.25", "-w", 1, "-m", 2, "-M", 2, "-i", "-S", "sh"]
    words += ["-p", "echo p{x} >> log", "-C", "echo e{x} >> log", "-c", "echo c >> log"]
    words += ["echo {x} >> log; exit 3", "--export-json", "e.json"]

    def traces(*tool):
        (sh.folder / "log").write_text("")
        sh.check(*tool, *words)
        entries = json.loads((sh.folder / "e.json").read_text())["results"]
        return (sh.folder / "log").read_text(), [(e["parameters"], e["exit_codes"]) for e in entries]

    assert traces("tare", "bench") == traces("hyperfine")


def test_each_call_of_a_callable_is_concluded_before_the_next_is_prepared(sh):
    sh.write("v.py", "def f(): open('log', 'a').write('f')")
    compare(sh, "v.py:f", "v.py:f", "-p", "printf p >> log", "-C", "printf c >> log", "--runs", 2)
    assert re.fullmatch("(pfc)+", (sh.folder / "log").read_text())


def test_failures_are_timed_only_on_request(sh):
    assert "add -i" in failure(sh, "false", verb="bench")
    assert "code 1" in failure(sh, "false", "--ignore-failure=2,3", verb="bench")
    result = compare(sh, "true", "false", "-i=1", "--runs", 3)
    assert warnings(result)["failure_ignored"].startswith("B failed in 3 of 3 runs, first with code 1")


def test_least_and_most_rounds(sh):
    def rounds(*words):
        return bench(sh, "true", *words)["rounds"]

    assert [rounds("--budget", 1e-6, "-m", least) for least in (2, 11)] == [2, 11]
    assert rounds("--budget", 1000, "-m", 3, "-M", 5) == 5


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (["-m", 3, "-M", 2], "--min-runs"),
        (["-M", 7, "--fail-if-slower", 5], "--max-runs"),
        (["-P", "n", 0.5, 2], "-D"),
        (["-P", "n", 1, 10**9], "10000"),
        (["-D", 2], "--parameter-scan"),
        (["-i=x"], "codes"),
        (["-u", "hour"], "millisecond"),
        (["--stdout", "no/such/folder"], "--stdout"),
        (["-C", "exit 3"], "--conclude `exit 3` exited with code 3"),
    ],
)
def test_bad_flags_name_the_remedy(sh, words, remedy):
    assert remedy in failure(sh, "true", "true", *words)


def test_a_benchmark_ranks_its_variants(sh):
    def ranked(*words):
        done = run(sh, "bench", "sleep 0.2", "true", "--runs", 2, "--export-markdown", "e.md", *words)
        exported = re.findall("`(.*)`", (sh.folder / "e.md").read_text())
        return re.findall(r"Rank (\d).*: (.*)", done.stdout), exported

    by_time, given = [("1", "true"), ("2", "sleep 0.2")], ["sleep 0.2", "true"]
    assert ranked("--sort", "command") == (by_time[::-1], given)
    assert ranked("--sort", "mean-time") == (by_time, given[::-1])
    assert ranked() == (by_time, given)
    slow, fast = sh.report()["comparisons"][0]["variants"]
    assert (slow["rank"], fast["rank"], fast["ratio"]) == (2, 1, 1) and slow["ratio"] > 1


def test_a_sweep_is_summed_up(sh):
    def last_table(verb, *words):
        text = run(sh, verb, "-L", "n", "0,0.3", *ONCE, *words).stdout
        return text[text.index("\nsweep") :].splitlines()[2:4]

    assert [line.split("  ")[-1] for line in last_table("bench", "sleep {n}", "sleep 0.15")] == [
        "sleep 0",
        "sleep 0.15",
    ]
    assert last_table("bench", "sleep {n}")[0].endswith("1.00×")
    assert [line.split()[-1] for line in last_table("compare", "echo 0", "echo {n}")] == [
        "inconclusive",
        "refused",
    ]


def test_unit_and_style(sh):
    def shown(*words):
        return run(sh, "bench", "true", *ONCE, *words)

    assert re.search(r"wall( +\d+\.\d+ s){4}", shown("-u", "second", "--export-markdown", "e.md").stdout)
    assert "Mean [s]" in (sh.folder / "e.md").read_text()
    assert ["\x1b" in shown("--style", style).stdout for style in ("color", "basic")] == [True, False]
    silent = shown("--style", "none")
    assert (silent.returncode, silent.stdout, silent.stderr) == (0, "", "")
