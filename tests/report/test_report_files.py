"""What `tare report` reads, merges and writes, and what it refuses."""

import gzip
import json
import os
import resource
import subprocess
from pathlib import Path

import pytest
from made_profile import Made, busy_program, codes, message, named, pack, py

SAMPLES = Path(__file__).parent / "samples"
HEADER = {"format": "tare", "version": 1, "kind": "profile"}
WORK = py("work", 2, "step()")


def sample(sh, name, version=1):
    (sh.folder / f"{name}.tare").write_bytes(
        gzip.compress((SAMPLES / f"{name}-v{version}.json").read_bytes())
    )
    return f"{name}.tare"


def only(fields, document):
    """The document without the fields that were added since."""
    if isinstance(fields, dict):
        return {name: only(value, document[name]) for name, value in fields.items()}
    if isinstance(fields, list):
        return [only(*pair) for pair in zip(fields, document, strict=True)]
    return document


def test_a_profile_of_version_1_keeps_the_figures_that_its_release_reported(sh):
    released = json.loads((SAMPLES / "profile-v1-report.json").read_text())
    assert only(released, sh.report(sample(sh, "profile"))) == released
    assert sh.tare("report", "profile.tare", "-o", "again.tare").returncode == 0
    assert json.loads(gzip.decompress((sh.folder / "again.tare").read_bytes()))["version"] == 3
    assert only(released, sh.report("again.tare")) == released


@pytest.mark.parametrize("version", [2, 3])
def test_a_later_profile_is_read_with_its_times(sh, version):
    whole = sh.report(sample(sh, "profile", version))
    assert [(row["name"], row["cpu_s"]) for row in whole["threads"]] == [("python", 2)]
    assert sh.report("profile.tare", "--region", "step")["cpu_s"] == 2
    assert [row["name"] for row in whole["functions"]] == ["train", "gemm", "save"]
    finding = whole["findings"][0]
    assert (finding["code"], finding["file"], finding["line"]) == ("slow_entries", "/app/train.py", 7)
    late = sh.report("profile.tare", "--from", -1.5)
    assert (late["cpu_s"], late["samples"], late["memory"]["peak_anonymous_bytes"]) == (1, 250, 300)
    assert [late["regions"][0][field] for field in ("calls", "total_s", "p50_s")] == [50, 1.5, 0.02]


def test_a_selection_that_version_2_saved_still_says_what_it_is(sh):
    saved = json.loads((SAMPLES / "profile-v2.json").read_text())
    saved["data"]["selected"]["regions"] = ["st=*"]
    (sh.folder / "part.tare").write_bytes(pack(saved))
    assert "Only region st=*" in sh.check("tare", "report", "part.tare").stdout


def test_labels_of_any_key_group_and_select(sh):
    def times(*flags):
        rows = sh.report(sample(sh, "profile", 3), *flags)["labels"]
        return {(row["key"], row["name"]): (row["cpu_s"], row["wait_s"]) for row in rows}

    step, train, save = ("region", "step"), ("request", "GET /train"), ("request", "POST /save")
    assert times() == {step: (2, 1), train: (1, 0), save: (0, 1)}
    assert times("--label", "request=GET *") == {step: (1, 0), train: (1, 0)}
    assert times("--label", "request=POST /save", "--region", "step") == {step: (0, 1), save: (0, 1)}
    other = (SAMPLES / "profile-v3.json").read_text().replace('"request"', '"tenant"')
    (sh.folder / "other.tare").write_bytes(gzip.compress(other.encode()))
    assert "1.00 s tenant=GET /train" in " ".join(sh.check("tare", "report", "other.tare").stdout.split())
    # The file does not say which of a region's entries the request had.
    [region] = sh.report("profile.tare", "--label", "request=GET *")["regions"]
    assert (region["total_s"], region["calls"], region["p50_s"]) == (1, None, None)
    for label, words in [
        ("request=PUT *", 'its requests are "GET /train", "POST /save"'),
        ("layer=x", 'its keys are "region", "request"'),
        ("request", "give a key and a value"),
    ]:
        refused = sh.tare("report", "profile.tare", "--label", label)
        assert (refused.returncode, words in refused.stderr) == (2, True)


def test_a_comparison_of_version_1_is_still_read(sh):
    [result] = sh.report(sample(sh, "comparisons"))["comparisons"]
    assert (result["verdict"], result["ratio"], result["output"]) == ("inconclusive", 0.5, "identical")
    assert [variant["wall_s"]["median"] for variant in result["variants"]] == [0.2, 0.1]
    refused = sh.tare("report", "comparisons.tare", "--format", "pprof")
    assert (refused.returncode, "a comparison has no pprof format" in refused.stderr) == (2, True)


BAD_FILES = {
    "empty": lambda: b"",
    "cut short": lambda: pack({**HEADER, "data": {}})[:-9],
    "not a file of tare's": lambda: b"\x89PNG\r\n\x1a\n" + bytes(range(256)),
    "upgrade tare": lambda: pack({**HEADER, "version": 4, "data": {}}),
    "site 5 does not exist": lambda: pack({**HEADER, "data": {"stacks": [[None, 5]]}}),
    "unpacks to over": lambda: pack({**HEADER, "data": {"command": [" " * 50_000_000]}}),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_named_with_the_cause(sh, cause):
    (sh.folder / "bad.tare").write_bytes(BAD_FILES[cause]())
    for command in (["report", "bad.tare"], ["diff", "bad.tare", "bad.tare"]):
        done = sh.tare(*command)
        assert (done.returncode, done.stdout) == (2, "")
        assert "bad.tare" in done.stderr and cause in done.stderr


def test_nothing_to_read(sh):
    (sh.folder / "hollow").mkdir()
    for words, cause in [
        ([], "no saved result"),
        (["gone"], "gone: No such file"),
        (["hollow"], "holds no files"),
    ]:
        done = sh.tare("report", *words)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_merging_keeps_hosts_and_ranks_apart(sh):
    for rank in range(3):
        notes = [{"code": "lost_samples", "message": "Some were lost."}] if rank else []
        made = Made(rank, f"node{rank % 2}", exit_code=rank % 2, warnings=notes)
        made.add(py("work", 2, "step()", entries=5), cpu=1, region=made.region("epoch", 1))
        made.save(sh, f"ranks/{rank}.tare")
    report = sh.report("ranks", "ranks/0.tare")
    assert [(row["host"], row["rank"]) for row in report["processes"]] == [
        ("node0", 0),
        ("node1", 1),
        ("node0", 2),
    ]
    assert (report["cpu_s"], report["wall_s"], report["exit_code"]) == (3, 1, 1)
    assert [named(report["functions"], "work")[key] for key in ("total_cpu_s", "calls")] == [3, 15]
    assert [(row["name"], row["calls"]) for row in report["regions"]] == [("epoch", 300)]
    assert message(report["warnings"], "lost_samples") == "In 2 of 3 profiles: Some were lost."
    assert "3 processes in 3 ranks on 2 hosts" in sh.check("tare", "report", "ranks").stdout
    sh.check("tare", "report", "ranks", "-o", "all.tare")
    assert sh.report("all.tare") == report


def test_figures_that_only_some_profiles_have_are_left_out(sh):
    report = sh.report(busy_program().save(sh), Made().add(WORK, cpu=1).save(sh, "plain.tare"))
    assert {(row["calls"], row["allocated_bytes"], row["reads"]) for row in report["sites"]} == {(None,) * 3}
    assert "profiles_differ" in codes(report["warnings"])
    sh.write("counts.folded", "main 3\n")
    assert (
        "counts.folded: sample counts without times"
        in sh.tare("report", "plain.tare", "counts.folded").stderr
    )


def test_one_unreadable_file_among_many_is_named(sh):
    for rank in range(2):
        Made(rank).add(WORK, cpu=1).save(sh, f"ranks/{rank}.tare")
    sh.write("ranks/job.log", "main 3\n")
    assert "skipped ranks/job.log" in sh.check("tare", "report", "ranks").stderr
    sh.write("ranks/2.tare", "")
    done = sh.tare("report", "ranks", "--format", "json")
    assert (done.returncode, "ranks/2.tare: the file is empty" in done.stderr) == (2, True)
    report = json.loads(done.stdout)
    assert (report["cpu_s"], "2.tare" in message(report["warnings"], "unreadable_files")) == (2, True)
    assert sh.tare("diff", "ranks", "ranks/0.tare").returncode == 2


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("r.HTML", "html"),
        ("r.md", "markdown"),
        ("r.speedscope.json", "speedscope"),
        ("r.json", "json"),
        ("r", "text"),
    ],
)
def test_the_outputs_name_implies_its_format(sh, name, form):
    made = busy_program()
    assert made.text(sh, "-o", name) == ""
    assert (sh.folder / name).read_text() == made.text(sh, "--format", form, env={"COLUMNS": ""})


def test_no_report_replaces_a_recording(sh):
    name = busy_program().save(sh)
    done = sh.tare("report", name, "--format", "json", "-o", name)
    assert (done.returncode, "holds a recording" in done.stderr) == (2, True)
    assert sh.report(name)["samples"] == 600


def test_a_full_disk_leaves_the_older_file(sh):
    name, older = busy_program().save(sh), sh.write("r.json", "older")
    done = sh.tare(
        "report", name, "-o", older, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))
    )
    assert (done.returncode, "r.json: File too large" in done.stderr) == (2, True)
    assert older.read_text() == "older"
    assert sorted(path.name for path in sh.folder.iterdir()) == [name, "r.json"]


def test_streams(sh):
    name = busy_program().save(sh)
    sh.check("sh", "-c", f"echo first > log; cat {name} | tare report /dev/stdin -o /dev/stdout >> log")
    assert (sh.folder / "log").read_text().startswith("first\npython s.py")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(["tare", "report", name], cwd=sh.folder, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
