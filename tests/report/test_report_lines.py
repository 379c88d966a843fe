"""Whose line a cost is, and the views of the main table, on profiles whose every figure is known."""

import json
import random

import pytest
from made_profile import Made, native, py
from pytest import approx

FRAME = "/env/site-packages/frames/core/table.py"
TOP = py("<module>", 20, "main()")
APPLY = py("Table.apply", 700, "each(row)", file=FRAME)


def program():
    made = Made(sources={"/app/s.py": {"3": "    total = left(x) + right(x)  # both"}})
    call = py("main", 2, "table.apply(price)")
    made.add(TOP, call, APPLY, py("each", 41, "box(value)", file=FRAME, first_line=40), cpu=3)
    made.add(TOP, call, APPLY, cpu=1)
    made.add(TOP, call, APPLY, py("price", 9, "row.a * 2", file="/app/util/money.py"), cpu=0.4)
    return made.add(TOP, py("main", 3, "left(x)"), cpu=1).add(TOP, py("main", 3, "right(x)"), cpu=0.6)


def times(report):
    return [(row["file"], row["line"], row["cpu_s"]) for row in report["lines"]]


def words(text):
    return " ".join(text.split())


def test_a_line_adds_up_its_expressions_and_its_libraries(sh):
    report = program().report(sh)
    assert times(report) == [("/app/s.py", 2, 4), ("/app/s.py", 3, 1.6), ("/app/util/money.py", 9, 0.4)]
    inside = {"file": FRAME, "line": 41, "function": "each", "expression": "box(value)", "cpu_s": 3}
    assert [row["inside"] for row in report["lines"]] == [inside, None, None]
    assert report["lines"][1]["expression"] == "left(x)"
    text = words(program().text(sh))
    assert "s.py:2 table.apply(price) → frames Table.apply in main 50% in frames/…/table.py:41" in text
    assert "1.60 s s.py:3 total = left(x) + right(x) in main" in text


def test_your_lines_stand_above_a_larger_row_that_is_not_yours(sh):
    made = program().add(native("[Python start-up and exit]", file=None), cpu=3)
    rows = [row for row in made.text(sh).splitlines() if "% ±" in row]
    names = ["s.py:2", "s.py:3", "money.py:9", "start-up"]
    assert [name for row in rows for name in names if name in row] == names
    assert "start-up" in made.text(sh, "--rows", "2")


def test_a_diff_names_the_library_line_on_the_dearer_side(sh):
    cured = Made().add(TOP, py("main", 2, "table.apply(price)"), APPLY, cpu=0.5)
    names = [program().save(sh, "slow.tare"), cured.save(sh, "cured.tare")]
    for side, pair in {"old": names, "new": names[::-1]}.items():
        text = words(sh.check("tare", "diff", *pair).stdout)
        assert f"75% of {side} in frames/…/table.py:41 box(value)" in text


def test_copies_in_a_library_gain_only_their_own_time(sh):
    made, call = Made(counted=["memory"]), py("main", 2, "table.apply(price)")
    made.add(TOP, call, APPLY, cpu=3)
    made.add(TOP, call, py("stack", 8, "join(rows)", file=FRAME), cpu=1, copied_bytes=2 << 30)
    [finding] = made.report(sh)["findings"]
    assert (finding["code"], finding["line"]) == ("heavy_copies", 2)
    assert "table.py:8 join(rows) in stack, which copies at least 2.00 GiB in 1.00 s" in finding["message"]
    assert "1.33×" in finding["message"]


@pytest.mark.parametrize("glob", ["frames", "fr*", "*", "core/table.py", "frames/", FRAME])
def test_own_looks_inside(sh, glob):
    assert times(program().report(sh, "--own", glob))[0] == (FRAME, 41, 3)


@pytest.mark.parametrize("glob", ["money.py", "util/", "/app/util/*", "./util/money.py", "price"])
def test_no_profiling_takes_paths(sh, glob):
    assert times(program().report(sh, "--no-profiling", glob)) == [
        ("/app/s.py", 2, 4.4),
        ("/app/s.py", 3, 1.6),
    ]


@pytest.mark.parametrize(("flag", "glob"), [("--own", "table"), ("--no-profiling", "*money*")])
def test_a_glob_that_matches_nothing_is_pointed_out(sh, flag, glob):
    assert "matches nothing" in sh.check("tare", "report", program().save(sh), flag, glob).stderr


@pytest.mark.parametrize(
    ("view", "shown", "rest"),
    [
        ("lines", "4.00 s s.py:2", "2.00 s 2 other lines"),
        ("functions", "5.60 s 6.00 s 100% main", "400 ms – – 2 other functions"),
        ("tree", "6.00 s 0 s <module>", "6.00 s 3 other calls"),
    ],
)
@pytest.mark.parametrize("form", ["text", "markdown"])
def test_what_rows_cuts_is_summed(sh, view, shown, rest, form):
    text = program().text(sh, "--view", view, "--rows", "1", "--format", form)
    text = words(text.replace("|", "").replace("\\", "").replace("&lt;", "<").replace("&gt;", ">"))
    assert shown in text and rest in text


def test_the_tree_of_imports(sh):
    load = py("_find_and_load", 1, None, file="<frozen importlib._bootstrap>", origin="runtime")
    package = [
        py("<module>", 1, "import frames"),
        load,
        py("<module>", 1, "x", file="/env/site-packages/frames/__init__.py"),
    ]
    made = (
        Made()
        .add(*package, cpu=1)
        .add(*package, load, py("<module>", 1, "y", file=FRAME), cpu=2)
        .add(TOP, cpu=1)
    )
    assert "3.00 s 1.00 s frames 50% ±3 2.00 s 2.00 s frames.core.table" in words(
        made.text(sh, "--view", "imports")
    )
    assert "No sample fell in an import" in program().text(sh, "--view", "imports")


def test_bad_options_are_refused(sh):
    for flags in (["--rows", "0"], ["--view", "flames"]):
        assert sh.tare("report", program().save(sh), *flags).returncode == 2


def test_without_code_of_the_users_the_starting_package_stands_in(sh):
    start = py("main", 5, "run()", file="/env/site-packages/tool/cli.py")
    assert times(Made().add(start, APPLY, cpu=1).report(sh)) == [("/env/site-packages/tool/cli.py", 5, 1)]


def test_a_thin_stripped_executable_yields_to_its_library(sh):
    shell = native("db+0x10", file="/app/db", origin="user")
    made = Made().add(
        shell, native("step", file="/lib/libdb.so"), native("memcpy", file="/lib/libc.so.6"), cpu=2
    )
    made.add(shell, native("parse", file="/lib/libdb.so"), cpu=1)
    assert [row["function"] for row in made.report(sh)["lines"]] == ["step", "parse"]


def test_code_without_names_is_explained(sh):
    unknown = native("[unknown code]", file=None)
    for cpu, expected in [(1, ["jit_unnamed"]), (0.04, [])]:
        report = Made().add(TOP, unknown, cpu=cpu).add(TOP, cpu=1).report(sh)
        assert [note["code"] for note in report["warnings"]] == expected


def test_a_long_name_keeps_its_method(sh):
    name = f"geometry::Mesh<{', '.join(['std::vector<float>'] * 9)}>::subdivide"
    assert "geometry::Mesh::subdivide" in Made().add(native(name, file="/app/m", origin="user"), cpu=1).text(
        sh
    )


def test_a_diff_adds_up_a_line_and_sums_the_noise(sh):
    for name, each_s in [("old.tare", 0.04), ("new.tare", 0)]:
        made = Made().add(TOP, py("main", 8, "steady()"), cpu=5 + each_s * 4)
        for term in range(23):
            made.add(TOP, py("main", 3, f"x[{term}]"), cpu=each_s)
        made.save(sh, name)
    first = json.loads(sh.check("tare", "diff", "old.tare", "new.tare", "--format", "json").stdout)["lines"][
        0
    ]
    assert (first["line"], first["old_cpu_s"], first["new_cpu_s"], first["significant"]) == (3, 0.92, 0, True)
    text = sh.check("tare", "diff", "old.tare", "new.tare").stdout
    assert "1 other line" in text and "steady" not in text
    assert "steady" in sh.check("tare", "diff", "old.tare", "new.tare", "--rows", "2").stdout


@pytest.mark.parametrize("seed", range(10))
def test_every_cost_is_in_one_row(sh, seed):
    rng, made, all_s = random.Random(seed), Made(threads=3), [0, 0]
    frames = [
        TOP,
        APPLY,
        py("f", 3, "q.get()"),
        py("g", 3, "b"),
        native("nanosleep"),
        native("k", origin="user"),
    ]
    for _ in range(30):
        cpu, wait = rng.randrange(9), rng.randrange(9)
        made.add(*rng.choices(frames, k=rng.randrange(4)), cpu=cpu, wait=wait, thread=rng.randrange(3))
        all_s = [all_s[0] + cpu, all_s[1] + wait]
    report = made.report(sh)
    for rows in (report["lines"], report["threads"]):
        assert [
            sum(row["cpu_s"] for row in rows),
            sum(row["wait_s"] + row["idle_s"] for row in rows),
        ] == approx(all_s)
    places = [(row["file"], row["line"]) for row in report["lines"] if row["line"]]
    assert len(places) == len(set(places))
