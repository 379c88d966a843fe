"""Commands as variants: their output, their failures, and hyperfine's flags."""

import csv
import json
import os
import signal
import subprocess
import sys

import pytest
from comparing import ONCE, bench, compare, failure, is_alive, results, run, warnings, written_pid


def test_verdict_gate_and_saved_result(sh):
    words = ["true", "sleep 0.05", "--runs", 16, "--fail-if-slower", 10, "-o", "out.tare"]
    done = run(sh, "compare", *words)
    assert (done.returncode, "gate failed" in done.stderr) == (1, True)
    assert done.stdout.startswith("B is ") and "× slower (" in done.stdout
    assert sh.check("tare", "report", "out.tare").stdout == done.stdout
    document = sh.report("out.tare")
    [result] = document["comparisons"]
    assert (result["verdict"], result["output"], result["rounds"]) == ("slower", "unchecked", 16)
    assert result["variants"][1]["wall_s"]["min"] >= 0.05 > result["variants"][1]["cpu_s"]["min"]
    assert result["variants"][0]["max_rss_bytes"] is result["gap_closed"] is result["explanation"] is None
    assert document["machine"]["fixed_work_before_s"] > 0


def test_a_difference_is_refused_before_anything_is_timed(sh):
    result = compare(sh, "seq 5", r"printf '1\n2\n3\n4.000001\n5\n'", code=1)
    assert (result["verdict"], result["rounds"], result["ratio"]) == ("refused", 0, None)
    assert 'line 4, A has "4" and B has "4.000001"' in result["output_detail"]
    assert compare(sh, "echo 4", "echo 4.000001", "--rtol", 1e-3, *ONCE)["output"] == "close"
    assert compare(sh, "echo 4", "echo 5", "--no-check", *ONCE)["output"] == "unchecked"
    assert compare(sh, "cat /proc/sys/kernel/random/uuid", "echo 5", *ONCE)["output"] == "unstable"


def test_the_reference_does_not_decide(sh):
    result = compare(sh, "echo 4", "printf '4\\n'", "--reference", "echo 5", *ONCE)
    assert (result["output"], result["reference_output"]) == ("identical", "different")


def test_checked_files(sh):
    def check(b, code):
        return compare(sh, "-S", "sh", "echo 1 > out", b, "--check-file", "out", *ONCE, code=code)

    assert check("seq 1 > out", 0)["output"] == "identical"
    assert "at out, line 1" in check("echo 2 > out", 1)["output_detail"]
    assert "B did not write out" in check("true", 1)["output_detail"]
    assert "--check-file typo" in failure(sh, "true", "true", "--check-file", "typo")


def test_large_outputs_are_not_held_in_memory(sh):
    big = "head -c 200000000 /dev/zero"
    command = ["tare", "compare", "-S", "sh", f"{big}; echo a", f"{big}; echo b"]
    done = sh.call("sh", "-c", 'ulimit -d 100000; exec "$@"', "sh", *command)
    assert (done.returncode, "byte 200000000" in done.stdout) == (1, True), done.stderr


def test_guards(sh):
    sh.write("data", "b\na\n")
    assert "same_code" in warnings(compare(sh, "cat data", "cat  'data'", *ONCE))
    assert not warnings(compare(sh, "cat data", "head data", *ONCE))
    assert "--prepare" in warnings(bench(sh, "sort -o data data", *ONCE))["input_mutated"]


def test_a_failure_on_the_third_run_is_shown_and_not_timed(sh):
    sh.write("flaky.sh", "echo >> runs; [ $(wc -l < runs) != 3 ] || { printf 'oops\\033[2J' >&2; exit 7; }")
    message = failure(sh, "true", "sh flaky.sh", "--cleanup", "touch cleaned")
    assert "B (`sh flaky.sh`) exited with code 7" in message and "oops\\x1b" in message
    assert (sh.folder / "cleaned").exists()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("sleep 60 & echo $! > pid; wait", "timed out"),
        ("sleep 60 & echo $! > pid", "left `sleep 60` running"),
        ("setsid sleep 60 & echo $! > pid", "left `sleep 60` running"),
    ],
)
def test_no_process_is_left_behind(sh, script, cause):
    assert cause in failure(sh, "-S", "sh", script, "true", "--timeout", 1.5)
    assert not is_alive(written_pid(sh.folder / "pid"))


def test_the_helpers_of_multiprocessing_are_no_strays(sh):
    sh.write(
        "pool.py",
        """
        import multiprocessing
        if __name__ == "__main__":
            with multiprocessing.get_context("forkserver").Pool(1) as pool: pool.map(abs, [1])
    """,
    )
    assert bench(sh, f"{sys.executable} pool.py", *ONCE)["rounds"] == 1


def test_a_server_from_setup_lives_until_the_end(sh):
    bench(sh, "-s", "sleep 60 & echo $! > pid", "-S", "sh", "kill -0 $(cat pid)", "--runs", 3)
    assert not is_alive(written_pid(sh.folder / "pid"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interruption_cleans_up_and_keeps_what_was_finished(sh, number):
    scratch = sh.folder / "scratch"
    scratch.mkdir()
    script = "[ {n} = 1 ] || { echo $$ > pid; exec sleep 60; }"
    command = ["tare", "compare", "-r", "1", "-S", "sh", "-L", "n", "1,2", script, "true", "-o", "out.tare"]
    with subprocess.Popen(command, cwd=sh.folder, env=sh.environment({"TMPDIR": str(scratch)})) as tare:
        pid = written_pid(sh.folder / "pid")
        tare.send_signal(number)
    assert (tare.returncode, is_alive(pid), os.listdir(scratch)) == (-number, False, [])
    assert [result["parameters"] for result in sh.report("out.tare")["comparisons"]] == [{"n": "1"}]


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (["seq 3 | wc", "true"], "--shell"),
        (["true", "seq 3 > out"], "--shell"),
        (["ls *.nothing", "true"], "--shell"),
        (["no-such-program", "true"], "path"),
        (["true"], "two variants"),
        (["true", "echo 'a"], "quote"),
        (["true", ""], "empty"),
        (["true", "true", "--budget", "nan"], "seconds"),
        (["true", "true", "--margin", "-1"], "0 or more"),
        (["true", "true", "--runs", "3", "--fail-if-slower", "1"], "--runs"),
        (["true", "true", "-p", "a", "-p", "b", "-p", "c"], "--prepare"),
        (["true", "true", "--setup", "exit 3"], "--setup `exit 3` exited with code 3"),
        (["true", "true", "--args", "a.py:f"], "--prepare"),
        (["true", "true", "--input", "missing"], "--input"),
        (["true", "true", "--cold", "missing"], "--cold"),
        (["sleep 60", "true", "--export-csv", "no/such/folder"], "no/such/folder"),
        (["true", "--rev", "a"], "twice"),
    ],
)
def test_bad_usage_names_the_remedy(sh, words, remedy):
    assert remedy in failure(sh, *words)


def test_flags_and_exports_match_hyperfine(sh):
    sh.write("in", "text\n")
    words = ["-w", 2, "-r", 3, "-s", "echo s{x} >> log", "-p", "echo p{x} >> log", "-c", "echo c{x} >> log"]
    words += [
        "-S",
        "bash --norc",
        "--input",
        "in",
        "-L",
        "x",
        r"1,a\,b",
        "-L",
        "y",
        "7,8",
        "cat >> log # {x}{y}",
    ]
    words += ["--export-json", "e.json", "--export-csv", "e.csv", "--export-markdown", "e.md"]

    def traces(*tool):
        (sh.folder / "log").write_text("")
        sh.check(*tool, *words)
        log, document, table, page = ((sh.folder / n).read_text() for n in ("log", "e.json", "e.csv", "e.md"))
        keys = ["command", "parameters", "exit_codes"]
        entries = json.loads(document)["results"]
        return {
            "log": log,
            "json": [
                ([e[key] for key in keys], len(e["times"]), set(e) - {"memory_usage_byte"}) for e in entries
            ],
            "csv": [
                row if row[0] == "command" else row[:1] + row[8:] for row in csv.reader(table.splitlines())
            ],
            "markdown": [line.split("|")[1] for line in page.splitlines()],
        }

    assert traces("tare", "bench") == traces("hyperfine")


def test_names_stay_text(sh):
    names = ["=1+1", "a|b `c` <i>\x1b[2J"]
    exports = ["--export-csv", "e.csv", "--export-markdown", "e.md", "-o", "out.tare"]
    done = run(sh, "compare", "true", "true", "-n", names[0], "-n", names[1], *ONCE, *exports)
    assert [variant["name"] for variant in sh.report("out.tare")["comparisons"][0]["variants"]] == names
    page = sh.check("tare", "report", "out.tare", "--format", "markdown").stdout
    for markdown in (page, (sh.folder / "e.md").read_text()):
        assert r"a\|b \`c\` &lt;i&gt;\\x1b" in markdown
    assert (sh.folder / "e.csv").read_text().splitlines()[1].startswith("'=1+1,")
    assert "\x1b" not in done.stdout


def test_long_names_are_shown_whole(sh):
    commands = [f"true {'--a-long-option ' * 5}{end}" for end in "12"]
    text = run(sh, "bench", *commands, *ONCE).stdout
    assert all(command in text for command in commands)


def test_a_benchmark_has_no_verdict(sh):
    [result] = results(sh, "bench", "echo 1", "echo 2", "echo 3", "echo 4", "--budget", 0.01)
    assert (len(result["variants"]), result["rounds"] >= 8, "verdict" in result) == (4, True, False)
    assert sh.report()["kind"] == "bench"


def test_a_terminal_gets_a_progress_bar_and_a_closed_pipe_loses_nothing(sh):
    terminal, follower = os.openpty()
    reader, closed = os.pipe()
    os.close(reader)
    command = ["tare", "bench", "true", "--budget", "0.2", "-o", "out.tare"]
    done = subprocess.run(
        command, cwd=sh.folder, stdout=closed, stderr=follower, env=sh.environment({"TERM": "xterm"})
    )
    shown = os.read(terminal, 1 << 16).decode(errors="replace")
    for descriptor in (terminal, follower, closed):
        os.close(descriptor)
    assert (done.returncode, "0%" in shown, sh.report("out.tare")["kind"]) == (0, True, "bench")
