"""The JSON report's figures, on profiles whose truth is known."""

import pytest
from made_profile import MIB, Made, busy_program, codes, named, native, py

TOP = py("<module>", 1, "main()")


def site(report, expression):
    [row] = [row for row in report["sites"] if row["expression"] == expression]
    return row


def test_what_was_not_measured_is_null(sh):
    report = Made().add(TOP, cpu=1).report(sh)
    assert (report["schema"], report["kind"], report["samples"], report["files"]) == (1, "profile", 250, None)
    counts = ["calls", "allocated_bytes", "peak_resident_bytes", "copied_bytes", "reads", "writes", "seeks"]
    assert [site(report, "main()")[key] for key in [*counts, "read_bytes", "written_bytes"]] == [None] * 9
    assert set(report["memory"].values()) == {None}
    assert report["processes"] == [
        {"host": "node", "pid": 7, "rank": None, "command": "python s.py", "cpu_s": 1}
    ]


def test_counts_without_times_have_no_seconds(sh):
    sh.write("old.folded", "main;work 30\nmain 10\n")
    report = sh.report("old.folded")
    main = named(report["functions"], "main")
    assert (main["total_samples"], main["self_samples"]) == (40, 10)
    assert [main["total_cpu_s"], main["total_wait_s"], report["cpu_s"], report["wall_s"]] == [None] * 4


def test_sites_include_their_callees(sh):
    report = busy_program().report(sh)
    top = site(report, "train()")
    assert (top["total_cpu_s"], top["total_wait_s"]) == (2.4, 0.3)
    assert (top["allocated_bytes"], top["copied_bytes"], top["reads"]) == (1080 * MIB, 10 * MIB, 40)
    assert [row["callee"] for row in report["sites"] if row["line"] == 447] == ["RandomState.choice"]
    assert [(row["path"], row["seeks"]) for row in report["files"]] == [("/data/train.bin", 3)]
    assert report["unattributed_io"]["seeks"] is None


def test_a_callee_must_have_most_of_the_time(sh):
    report = Made().add(TOP, cpu=1).add(TOP, native("minor"), cpu=0.8).report(sh)
    assert site(report, "main()")["callee"] is None


def test_recursion_counts_once(sh):
    even, odd = py("even", 2, "odd(n - 1)"), py("odd", 4, "even(n - 1)")
    report = Made().add(TOP, even, odd, even, cpu=1).add(TOP, *[odd, even] * 5000, odd, cpu=2).report(sh)
    totals = {row["name"]: (row["self_cpu_s"], row["total_cpu_s"]) for row in report["functions"]}
    assert totals == {"<module>": (0, 3), "even": (1, 3), "odd": (2, 3)}
    assert {row["total_cpu_s"] for row in report["sites"]} == {3}


def test_rows_with_only_counts_are_kept(sh):
    made = Made().add(TOP, cpu=1)
    made.stack([py("brief", 5, "len(x)", calls=3, entries=2)])
    made.stack([py("never", 6, "len(y)", calls=0, entries=0)])
    report = made.report(sh)
    assert [(row["name"], row["calls"]) for row in report["functions"]] == [("<module>", None), ("brief", 2)]
    assert (site(report, "len(x)")["calls"], site(report, "len(x)")["total_cpu_s"]) == (3, 0)


@pytest.mark.parametrize(("cpu", "warned"), [(0, True), (0.1, True), (1, False)])
def test_few_samples(sh, cpu, warned):
    assert ("few_samples" in codes(Made().add(TOP, cpu=cpu).report(sh)["warnings"])) == warned


def pipeline():
    made = Made()
    top = made.region("frame", 2, self_s=0.25, active_s=4, allocations=300)
    blur = made.region("blur", 1.25, top, self_s=0.5)
    made.region("tone", 0.5, top)
    lum = made.region("lum", 0.75, blur, self_s=0.5)
    made.region("tone", 0.25, lum, calls=7)
    made.region("unused", 0, top, calls=0)
    made.add(
        native("main", origin="user"), native("__GI___libc_malloc"), native("sysmalloc"), cpu=0.5, region=lum
    )
    return made.add(native("main", origin="user"), native("free"), cpu=0.25, region=blur)


def test_stages_follow_their_parents(sh):
    regions = pipeline().report(sh)["regions"]
    tree = [("frame", None), ("blur", "frame"), ("lum", "blur"), ("tone", "lum"), ("tone", "frame")]
    assert [(row["name"], row["parent"]) for row in regions] == tree
    assert [regions[0][key] for key in ("threads", "malloc_cpu_s", "free_cpu_s")] == [2, 0.5, 0.25]


def test_the_stage_table(sh):
    lines = [" ".join(line.split()) for line in pipeline().text(sh).splitlines()]
    assert "Pipeline frame: 2.00 s wall, 2,000 samples, 100 runs, 20.0 ms per run, 2.0" in " ".join(lines)
    assert {"blur 500 ms 25% 100 1.0 – – –", "(malloc) 250 ms 12%", "(free) 125 ms 6%"} <= set(lines)


def test_no_profiling_hands_a_region_to_its_parent(sh):
    regions = pipeline().report(sh, "--no-profiling", "l?m", "--no-profiling", "bl*")["regions"]
    rows = [(row["name"], row["calls"], row["self_s"], row["total_s"]) for row in regions]
    assert rows == [("frame", 100, 1.25, 2), ("tone", 107, 0.75, 0.75)]
    assert regions[0]["malloc_cpu_s"] == 0.5


@pytest.mark.parametrize(("saved", "flags"), [(["helper"], []), ([], ["--no-profiling", "help*"])])
def test_no_profiling_hands_a_function_to_its_caller(sh, saved, flags):
    made = Made(counted=["memory"], no_profiling=saved)
    helper = py("helper", 3, "leaf()")
    made.add(TOP, helper, cpu=1, allocated_bytes=77).add(TOP, helper, py("leaf", 5, "x + 1"), cpu=2)
    report = made.report(sh, *flags)
    rows = [(row["name"], row["self_cpu_s"], row["total_cpu_s"]) for row in report["functions"]]
    assert rows == [("<module>", 1, 3), ("leaf", 2, 2)]
    assert site(report, "main()")["allocated_bytes"] == 77
    assert "helper" not in made.text(sh, *flags, "--format", "folded")


def test_a_glob_that_matches_nothing_is_pointed_out(sh):
    done = sh.check("tare", "report", Made().add(TOP, cpu=1).save(sh), "--no-profiling", "typo")
    assert '"typo" matches nothing' in done.stderr
