"""What a report says below a line, which table leads, and what opening a place shows."""

import re

import pytest
from made_profile import MIB, Made, codes, message, native, py

LIBRARY = "/env/site-packages/hosts/core.py"
CALL = py("<module>", 9, "hosts.encode(name)")


def lib(function, line, first_line=1, **fields):
    return py(function, line, f"step_{line}()", file=LIBRARY, first_line=first_line, **fields)


def spread(name="valid_joiner"):
    """No line of the library stands out, but one function does."""
    made = Made()
    for line in range(141, 149):
        made.add(CALL, lib("encode", 5), lib("label", 20), lib("check", 60), lib(name, line, 140), cpu=0.2)
    return made.add(CALL, lib("encode", 6), cpu=0.4)


def test_a_function_is_named_where_no_line_stands_out(sh):
    assert re.search(r"80% in hosts/core.py:140  valid_joiner\n +← check ← label\n", spread().text(sh))
    inside = spread().report(sh)["lines"][0]["inside"]
    assert (inside["function"], inside["line"], inside["expression"]) == ("valid_joiner", 140, None)
    assert inside["cpu_s"] == pytest.approx(1.6)


def test_the_deepest_function_that_has_most_is_named_where_its_callees_share_the_work(sh):
    made = Made()
    for number in range(8):
        made.add(CALL, lib("encode", 5), lib("merge", 30, 28), lib(f"part_{number}", 70 + number), cpu=0.2)
    assert made.report(sh)["lines"][0]["inside"]["function"] == "merge"


@pytest.mark.parametrize("stands_out", [False, True])
def test_its_name_is_whole_at_80_columns(sh, stands_out):
    name = "StripCommentsFilter._process.<locals>._get_insert_token"
    made = Made().add(CALL, lib("encode", 5), lib(name, 25), cpu=1) if stands_out else spread(name)
    text = made.text(sh)
    assert name in text and max(map(len, text.splitlines())) <= 80


def test_diff_and_memory_look_below_a_line_too(sh):
    Made().add(CALL, lib("encode", 6), cpu=0.4).save(sh, "old.tare")
    assert "valid_joiner" in sh.check("tare", "diff", "old.tare", spread().save(sh)).stdout
    made = Made(counted=["memory"]).add(CALL, cpu=1)
    for line in range(41, 49):
        made.add(CALL, lib("encode", 5), lib("remember", line, 40), peak_resident_bytes=MIB)
    assert "100% in hosts/core.py:40  remember" in made.text(sh)


def test_a_wait_has_its_line_in_the_library(sh):
    made = Made().add(CALL, lib("encode", 6), cpu=0.1)
    made.save(sh, "old.tare")
    made.add(CALL, lib("encode", 5), lib("refresh", 349), native("time.sleep"), wait=2)
    assert "100% in hosts/core.py:349" in made.text(sh)
    assert "mostly at hosts/core.py:349" in message(made.report(sh)["findings"], "mostly_waiting")
    assert "100% of new in hosts/core.py:349" in sh.check("tare", "diff", "old.tare", made.save(sh)).stdout


@pytest.mark.parametrize(
    "place", ["hosts/…re.py:141", "val…joiner", "…joiner", "./core.py:141", LIBRARY + ":141"]
)
def test_a_place_opens_by_any_name_that_a_report_gives_it(sh, place):
    assert "valid_joiner" in spread().text(sh, "--at", place)


def test_a_native_line_names_its_leaf_and_not_the_call_that_it_shows(sh):
    function, site = native("app::main", file="/app/main.rs", origin="user", line=7)
    frames = [native(name, file="/rustc/library/core/src/lib.rs") for name in ("core::mem::drop", "dealloc")]
    frames += [native(name, file="/lib/libc.so.6") for name in ("free", "_int_free")]
    text = Made().add((function, {**site, "expression": "drop(index);"}), *frames, cpu=1).text(sh)
    assert "drop(index); → free" in text


def waiting(wait_s):
    made = Made().add(py("<module>", 2, "total()"), py("total", 5, "sum(items)"), cpu=1)
    for line in range(10, 16):
        made.add(py("<module>", 3, "fetch()"), py("fetch", line, f"get({line})"), wait=wait_s / 6)
    return made


@pytest.mark.parametrize(
    ("wait_s", "flags", "leads"),
    [(3, [], True), (0.6, [], False), (3, ["--measure", "cpu"], False), (0.6, ["--measure", "wait"], True)],
)
def test_the_larger_table_leads_unless_a_measure_is_given(sh, wait_s, flags, leads):
    text = waiting(wait_s).text(sh, *flags)
    assert (text.index("get(10)") < text.index("sum(items)")) == leads
    assert ("get(15)" in text) == leads
    assert text.splitlines()[-1] == f"tare report made.tare --at s.py:{10 if leads else 5} opens a line."


def test_views_rank_by_the_measure(sh):
    for view in "tree", "functions", "source":
        text = waiting(3).text(sh, "--view", view, "--measure", "wall")
        assert text.index("fetch") < text.index("total  s.py") and "75%" in text
    assert re.search(r"25% +1.00 s +1.00 s +0 s  s.py:5", waiting(3).text(sh, "--measure", "wall"))


def test_a_place_has_its_callers_and_only_its_own_callees(sh):
    made = Made()
    for caller, cpu_s in ("load", 0.3), ("save", 0.1):
        walk = [lib("walk", 8), lib("visit", 12)]
        made.add(
            py(caller, 3, "dump()"), py("dump", 7, "emit(rows)"), *walk, *walk, lib("quote", 30), cpu=cpu_s
        )
    made.add(py("load", 3, "dump()"), py("dump", 8, "other()"), lib("elsewhere", 50), cpu=0.6)
    text = made.text(sh, "--at", "s.py:7")
    assert "s.py:7 in dump   400 ms CPU, 40% of all" in text and "elsewhere" not in text
    assert re.search(r"called by\n *30% .* load  s.py:3\n *10% .* save  s.py:3\n", text)
    assert re.findall(r"(\w+)  hosts/core.py", text) == ["walk", "visit", "quote"]
    assert "elsewhere" in made.text(sh, "--at", "dump") and "quote" in made.text(
        sh, "--at", "hosts/core.py:12"
    )


def test_a_long_chain_of_calls_still_shows_its_leaf(sh):
    text = Made().add(CALL, *(lib(f"layer_{n}", n) for n in range(1, 60)), cpu=1).text(sh, "--at", "s.py:9")
    assert "layer_1 " in text and "layer_59" in text and "… layer_" in text and len(text.splitlines()) < 30


def test_files_of_one_name_stay_apart(sh):
    made = Made().add(py("a", 3, "one()", file="/app/a/views.py"), cpu=2)
    made.add(py("b", 3, "two()", file="/app/b/views.py"), cpu=1)
    assert "--at a/views.py:3" in made.text(sh)
    assert "two()" in made.text(sh, "--at", "b/views.py:3")
    assert "Another is at b/views.py:3" in made.text(sh, "--at", "views.py:3")


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--at", "s.py:99"], "the nearest that has one is 9"),
        (["--at", "other.py:9"], "give its name as the report shows it"),
        (["--at", "ncode"], "--view functions"),
        (["--at", ""], "--view functions"),
        (["--at", "s.py:9", "--format", "pprof"], "use text, markdown or html"),
        (["--measure", "memory"], "--leaks or --memory"),
    ],
)
def test_what_the_profile_lacks_gets_its_remedy(sh, flags, remedy):
    done = sh.tare("report", spread().save(sh), *flags)
    assert (done.returncode, done.stdout) == (2, "") and remedy in done.stderr


def test_a_librarys_calls_of_its_own_code_get_no_advice_to_batch(sh):
    own = Made().add(CALL, lib("encode", 5, calls=10**6), lib("check", 60), cpu=1)
    assert own.report(sh)["findings"] == []
    choice = native("RandomState.choice", file="/env/site-packages/numpy/random/mtrand.so")
    findings = Made().add(CALL, lib("encode", 5, calls=10**6), choice, cpu=1).report(sh)["findings"]
    assert "Batching" in message(findings, "many_small_calls")


def test_findings_come_by_what_they_could_gain(sh):
    deepcopy = py("deepcopy", 136, "copier(x)", file="/lib/python3.12/copy.py", origin="runtime")
    search = py("search", 177, "_compile(p)", file="/lib/python3.12/re/__init__.py", origin="runtime")
    for times, order in ((0.6, 0.4), 1), ((0.4, 0.6), -1):
        made = Made().add(py("f", 2, "deepcopy(x)"), deepcopy, cpu=times[0])
        findings = made.add(py("f", 3, "re.search(p, x)"), search, cpu=times[1]).report(sh)["findings"]
        assert [each["code"] for each in findings] == ["deep_copies", "regex_time"][::order]
        assert 2.5 < float(re.search(r"([\d.]+)×", findings[0]["message"])[1]) < 3
    assert not codes(
        Made().add(py("f", 2, "x"), cpu=1).add(py("f", 3, "y"), search, cpu=0.2).report(sh)["findings"]
    )


def test_the_lines_that_make_deep_copies_are_named_and_never_folded(sh):
    deepcopy = py("deepcopy", 136, "copier(x)", file="/lib/python3.12/copy.py", origin="runtime")
    made = Made()
    for line, cpu_s in (70, 0.5), (80, 0.3), (90, 0.2):
        layers = (lib(f"layer_{line}_{n}", n) for n in range(1, 20))
        made.add(CALL, lib("encode", 5), *layers, lib(f"style_{line}", line), deepcopy, cpu=cpu_s)
    said = message(made.report(sh)["findings"], "deep_copies")
    assert re.search("50% at hosts/core.py:70 .*30% at .*style_80.*20% at .*style_90", said)
    assert len(re.findall(r"style_\d+  hosts", made.text(sh, "--at", "s.py:9"))) == 3


def test_what_an_old_file_could_not_see_is_missing(sh):
    seen = spread().report(sh)
    assert (seen["gc_s"], seen["system_s"], seen["page_faults"]) == (None, None, None)
