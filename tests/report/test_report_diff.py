"""`tare diff`."""

import json
import marshal
import os
import re
import sys

import pytest
from made_profile import MIB, Made, codes, native, py


def diff(sh, old, new):
    names = old.save(sh, "old.tare"), new.save(sh, "new.tare")
    return json.loads(sh.check("tare", "diff", *names, "--format", "json").stdout)


def rows(result):
    keys = ("function", "expression", "old_cpu_s", "new_cpu_s", "significant")
    return [tuple(change[key] for key in keys) for change in result["changes"]]


def version(folder, shift, train_s, load_s=1.0, train="fit(x)"):
    def frame(function, line, expression, file="s.py"):
        return py(function, line + shift, expression, file=f"{folder}/{file}", first_line=line - 1 + shift)

    made = Made().add(frame("train", 5, train), native("gemm"), cpu=train_s)
    made.add(frame("run", 2, "go()", "a/util.py"), cpu=load_s)
    return made.add(frame("run", 2, "go()", "b/util.py"), cpu=0.5)


def test_sites_match_across_worktrees_and_moved_lines(sh):
    result = diff(sh, version("/w/old", 0, 3), version("/x/y/new", 40, 1, load_s=1.04))
    assert (result["schema"], result["kind"], result["changes"][0]["line"]) == (1, "diff", 45)
    expected = [
        ("train", "fit(x)", 3, 1, True),
        ("run", "go()", 1, 1.04, False),
        ("run", "go()", 0.5, 0.5, False),
    ]
    assert rows(result) == expected


def test_edited_arguments_are_the_same_site_and_another_call_is_not(sh):
    edited = diff(sh, version("/a", 0, 3), version("/a", 0, 1, train="fit(x, fast=True)"))
    assert rows(edited)[0] == ("train", "fit(x, fast=True)", 3, 1, True)
    assert edited["changes"][0]["old_expression"] == "fit(x)"
    replaced = diff(sh, version("/a", 0, 3), version("/a", 0, 1, train="guess(x)"))
    assert rows(replaced)[:2] == [("train", "fit(x)", 3, 0, True), ("train", "guess(x)", 0, 1, True)]


def test_one_expression_on_two_lines_stays_two_sites(sh):
    old, new = (Made().add(py("f", n, "g()"), cpu=1).add(py("f", n + 1, "g()"), cpu=n) for n in (3, 1))
    assert [row[2:4] for row in rows(diff(sh, old, new))] == [(3, 1), (1, 1)]


def test_native_time_goes_to_functions_though_the_binary_was_renamed(sh):
    def build(binary, cpu):
        made = Made()
        for line in (4, 5):
            made.add(native("main", binary, "user"), native("blur", binary, "user", line), cpu=cpu)
        return made

    assert rows(diff(sh, build("/bin/v1", 2), build("/bin/v2", 1))) == [("blur", None, 4, 2, True)]


def test_rows_add_up_to_the_kernels_figures(sh):
    old, new = version("/a", 0, 3).add(cpu=0.2), version("/a", 0, 1)
    old.data["cpu_s"] = 5
    changes = diff(sh, old, new)["changes"]
    assert sum(row["new_cpu_s"] - row["old_cpu_s"] for row in changes) == pytest.approx(2.5 - 5)


def test_counts_against_times_are_compared_as_shares(sh):
    sh.write("old.folded", "train (s.py:9) 30\nload (s.py:2) 10\n")
    new = Made().add(py("Model.train", 5, "fit()"), cpu=1).add(py("load", 2, "read()"), cpu=1).save(sh)
    result = json.loads(sh.check("tare", "diff", "old.folded", new, "--format", "json").stdout)
    assert (result["unit"], codes(result["warnings"])) == ("share", {"profiles_differ"})
    shares = {row["function"]: (row["old_cpu_s"], row["old"], row["new"]) for row in result["changes"]}
    assert shares == {"Model.train": (None, 0.75, 0.5), "load": (None, 0.25, 0.5)}


def test_without_arguments_it_takes_the_newest_two(sh):
    assert "fewer than two" in sh.tare("diff").stderr
    for name, time, train_s in [("c", 1, 9), ("b", 2, 3), ("a", 3, 1)]:
        os.utime(sh.folder / version("/a", 0, train_s).save(sh, f".tare/{name}.tare"), (time, time))
    words = " ".join(sh.check("tare", "diff").stdout.split())
    assert words.startswith("CPU time: 4.50 s → 2.50 s (-2.00 s")
    assert "-2.00 s 3.00 s 1.00 s s.py:5 fit(x) in train 0 s 1.50 s 1.50 s 2 other lines" in words
    sh.check("tare", "diff", "-o", "diff.md")
    assert "| -2.00 s | 3.00 s | 1.00 s |" in (sh.folder / "diff.md").read_text()
    assert sh.report()["cpu_s"] == 2.5
    assert sh.tare("diff", ".tare/a.tare").returncode == 2


def test_lines_stay_lines_beside_a_run_too_short_to_sample_them(sh):
    old = Made().add(py("score", 6, "a * b", first_line=3), cpu=1)
    new = Made().add(native("_dl_start"), cpu=0.004)
    first = diff(sh, old, new)["lines"][0]
    assert (first["line"], first["old_cpu_s"], first["significant"]) == (6, 1, True)


@pytest.mark.parametrize("inner", ["<lambda>", "<genexpr>"])
@pytest.mark.parametrize("is_called_there", [True, False])
def test_an_edited_line_is_one_row_though_a_lambda_or_generator_held_its_time(sh, inner, is_called_there):
    caller = py("best", 3, "max(rows)", first_line=2) if is_called_there else py("<module>", 9, "list(found)")
    old = Made().add(caller, py(f"best.<locals>.{inner}", 3, "sorted(row)", first_line=3), cpu=3)
    new = Made().add(py("best", 3, "heapq.nlargest(rows)", first_line=2), cpu=1)
    [row] = diff(sh, old, new)["lines"]
    assert (row["function"], row["line"], row["old_cpu_s"], row["new_cpu_s"]) == ("best", 3, 3, 1)


def test_floor_division_is_no_comment(sh):
    names = (
        version("/a", 0, 3, train="x // 2").save(sh, "old.tare"),
        version("/a", 0, 1, train="x // 3").save(sh),
    )
    text = sh.check("tare", "diff", *names).stdout
    assert "x // 3" in text and "was x // 2" in text


def test_a_function_on_the_first_line_of_a_pstats_file_is_not_the_module(sh):
    module, work = ("s.py", 1, "<module>"), ("s.py", 1, "work")
    for name, work_s in [("old.prof", 3.0), ("new.prof", 1.0)]:
        called = {module: (1, 1, work_s, work_s)}
        stats = {module: (1, 1, 0.5, work_s + 0.5, {}), work: (1, 1, work_s, work_s, called)}
        (sh.folder / name).write_bytes(marshal.dumps(stats))
    lines = json.loads(sh.check("tare", "diff", "old.prof", "new.prof", "--format", "json").stdout)["lines"]
    seen = [(row["function"], row["old_cpu_s"], row["new_cpu_s"]) for row in lines]
    assert seen == [("work", 3, 1), ("<module>", 0.5, 0.5)]


def service(cpu=1.0, wait=1.0, held=10, counted=("memory",)):
    made = Made(counted=counted, memory={"peak_anonymous_bytes": (held + 5) * MIB})
    made.add(py("work", 2, "crunch()"), cpu=cpu).add(py("fetch", 5, "get(url)", first_line=4), wait=wait)
    return made.add(
        py("keep", 8, "bytes(size)", first_line=7), peak_resident_bytes=held * MIB if counted else 0
    )


def sections(sh, old, new, *flags):
    text = sh.check("tare", "diff", old.save(sh, "old.tare"), new.save(sh, "new.tare"), *flags).stdout
    return re.findall(r"^(?:### )?([A-Z][A-Za-z ]+): \d", text, re.M), " ".join(text.split())


def test_lines_that_only_wait_or_hold_memory_have_rows(sh):
    def figures(old, new):
        keys = ("old_wait_s", "new_wait_s", "old_peak_bytes", "new_peak_bytes")
        return {line["function"]: [line[key] for key in keys] for line in diff(sh, old, new)["lines"]}

    assert figures(service(), service(wait=3, held=90)) == {
        "work": [0, 0, 0, 0],
        "fetch": [1, 3, 0, 0],
        "keep": [0, 0, 10 * MIB, 90 * MIB],
    }
    unmeasured = service(counted=(), wait=0)
    unmeasured.data["measured"]["waiting"] = False
    assert figures(service(), unmeasured)["keep"] == [0, None, 10 * MIB, None]
    assert sections(sh, service(), unmeasured)[0] == ["CPU time"]


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_a_measure_has_a_table_if_it_changed_and_the_larger_time_is_first(sh, form):
    for new, titles in [
        (service(wait=1.03), ["CPU time"]),
        (service(cpu=4, wait=2), ["CPU time", "Waiting"]),
        (service(cpu=2, wait=4, held=90), ["Waiting", "CPU time", "Peak memory"]),
    ]:
        found, text = sections(sh, service(), new, "--format", form)
        assert found == titles
    text = text.replace(" | ", " ")
    assert "+3.00 s 1.00 s 4.00 s s.py:5 get(url)" in text and text.count("get(url)") == 1
    assert "+80.0 MiB 10.0 MiB 90.0 MiB s.py:8" in text and "5.00 MiB 5.00 MiB unattributed" in text


def test_a_higher_peak_without_lines_says_how_to_get_them(sh):
    text = sections(sh, service(counted=()), service(counted=(), held=90))[1]
    assert "Peak memory: 15.0 MiB → 95.0 MiB" in text and "--memory" in text


def test_real_runs_differ_in_waiting_awaiting_and_memory(sh):
    source = """
        import asyncio, sys, time
        scale = int(sys.argv[1])
        held = b"x" * ((20 + 100 * scale) << 20)
        time.sleep(scale)
        async def fetch():
            await asyncio.sleep(scale)
        asyncio.run(fetch())
    """
    for scale, name in enumerate(["old.tare", "new.tare"]):
        sh.check("tare", "run", "--leaks", "-o", name, sys.executable, sh.write("s.py", source), scale)
    rows = json.loads(sh.check("tare", "diff", "old.tare", "new.tare", "--format", "json").stdout)["lines"]
    lines = {row["line"]: row for row in rows}
    assert lines[4]["new_peak_bytes"] - lines[4]["old_peak_bytes"] == pytest.approx(100 * MIB, rel=0.1)
    assert lines[5]["new_wait_s"] - lines[5]["old_wait_s"] > 0.5
    assert lines[7]["new_await_s"] - lines[7]["old_await_s"] > 0.5
    text = sh.check("tare", "diff", "old.tare", "new.tare").stdout
    assert all(title in text for title in ("Waiting: ", "Awaiting: ", "Peak memory: "))


def test_a_renamed_script_matches_though_its_imports_were_sampled_differently(sh):
    old, new = (Made().add(py("<module>", 1, "import big", file=file), cpu=1) for file in ("/a.py", "/b.py"))
    top = py("<module>", 1, "import big", file="/b.py")
    new.add(top, py("<module>", 3, "build()", file="/site-packages/big/rare.py"), cpu=1)
    assert [(line["old_cpu_s"], line["new_cpu_s"]) for line in diff(sh, old, new)["lines"]] == [(1, 2)]
