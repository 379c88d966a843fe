"""Each export, read by the tool that it is for."""

import base64
import io
import json
import pstats
import re
import socket
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from known_results import ODD_NAMES, Recording, deep, odd, training
from known_times import Timed, job
from playwright.sync_api import expect

SPEEDSCOPE = Path(__file__).parent / "node_modules/speedscope/dist/release"


def export(sh, run, form):
    sh.check("tare", "report", run.save(sh.folder / "in.tare"), "--format", form, "-o", f"out.{form}")
    return sh.folder / f"out.{form}"


def by_name(stats):
    return {key[2]: row for key, row in stats.items()}


def test_pstats_has_times_calls_and_callers(sh):
    stats = pstats.Stats(str(export(sh, training(), "pstats")), stream=io.StringIO())
    rows = by_name(stats.stats)
    assert stats.total_tt == 10
    assert rows["train"][:4] == (3, 3, 0, 6)
    assert rows["walk"][:4] == (5_000_000_000, 5_000_000_000, 2, 2)
    assert {name: edge[3] for name, edge in by_name(rows["c_dot"][4]).items()} == {"train": 4, "load": 0.5}
    assert [name for name, row in rows.items() if not row[4]] == ["<all threads>"]
    stats.strip_dirs().sort_stats("cumulative").print_stats().print_callers().print_callees()
    assert "app.py:11(train)" in stats.stream.getvalue()


def test_pstats_says_when_samples_stand_in_for_calls(sh):
    done = sh.check("tare", "report", training(counted=False).save(sh.folder / "in.tare"), "-o", "out.pstats")
    rows = by_name(pstats.Stats(str(sh.folder / "out.pstats")).stats)
    assert "stand in for calls" in done.stderr
    assert rows["train"][1] == 1500
    assert any("sample counts" in name for name in rows)
    assert all(row["calls"] is None for row in sh.report("out.pstats")["functions"])


@pytest.mark.chromium_only
def test_snakeviz_draws_every_thread_under_one_root(sh, tab):
    path = export(sh, training(), "pstats")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-u", "-m", "snakeviz", "--server", "-H", "127.0.0.1", "-p", str(port), path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            tab.goto(next(line for line in server.stdout if line.startswith("http://127.0.0.1:")))
            for text in ("(<all threads>)", "10.0 s", "(train)", "6.00 s", "(load)"):
                expect(tab.locator("#chart")).to_contain_text(text)
        finally:
            server.kill()


def in_speedscope(tab, path):
    """The text of speedscope's own table of totals."""
    script = path.with_suffix(".js")
    script.write_text(
        f"speedscope.loadFileFromBase64('x.json', '{base64.b64encode(path.read_bytes()).decode()}')"
    )
    assert SPEEDSCOPE.exists(), "run: npm install --prefix tests/views"
    tab.goto(f"{(SPEEDSCOPE / 'index.html').as_uri()}#localProfilePath={script}&view=sandwich")
    expect(tab.get_by_text("Symbol Name")).to_be_visible()
    return tab.locator("body")


@pytest.mark.chromium_only
def test_speedscope_shows_the_totals(sh, tab):
    path = export(sh, training(), "speedscope")
    document = json.loads(path.read_text())
    jsonschema.validate(document, json.loads((SPEEDSCOPE / "file-format-schema.json").read_text()))
    assert [track["endValue"] for track in document["profiles"]] == [8, 1, 1]
    assert "rank 1 on b" in document["profiles"][2]["name"]
    expect(in_speedscope(tab, path)).to_contain_text(
        re.compile(r"6\.00s \(75%\)\s*0\.00ns \(<0\.01%\)\s*train")
    )


def stretches(path, track=0):
    """Each sample's start and end in milliseconds, and its innermost function."""
    document = json.loads(path.read_text())
    names, track, end = document["shared"]["frames"], document["profiles"][track], 0
    for frames, weight in zip(track["samples"], track["weights"], strict=True):
        start, end = end, end + 1000 * weight
        yield round(start), round(end), names[frames[-1]]["name"] if frames else None


@pytest.mark.chromium_only
def test_speedscope_has_the_order_of_time_and_leaves_waiting_blank(sh, tab):
    path = export(sh, job(), "speedscope")
    seen = list(stretches(path))
    assert seen[:3] == [(0, 2000, "load"), (2000, 3000, "[garbage collection]"), (3000, 3006, "c_dot")]
    assert (4200, 4400, None) in seen and seen[-1] == (9796, 9800, "train")
    jsonschema.validate(
        json.loads(path.read_text()), json.loads((SPEEDSCOPE / "file-format-schema.json").read_text())
    )
    expect(in_speedscope(tab, path)).to_contain_text(re.compile(r"5\.00s \(63%\)\s*2\.00s \(25%\)\s*train"))
    assert sh.report(path)["cpu_s"] == pytest.approx(9)


def test_speedscope_spreads_what_is_known_only_roughly(sh):
    run = Timed().at(1000, 9000, ["rare"], amount=80)
    starts = [start for start, _, name in stretches(export(sh, run, "speedscope")) if name]
    assert {start // 1000 for start in starts} == set(range(1, 9))


@pytest.mark.chromium_only
def test_speedscope_keeps_odd_names(sh, tab):
    body = in_speedscope(tab, export(sh, odd(), "speedscope"))
    for name in ODD_NAMES[:5]:
        expect(body).to_contain_text(name)


def pprof(sh, path, *flags):
    """pprof's own (flat, cumulative) for each function."""
    table = sh.check(
        "go", "tool", "pprof", "-top", "-nodefraction=0", *flags, path, env={"GOTOOLCHAIN": "local"}
    )
    rows = re.findall(r"^ *(\S+) +\S+% +\S+% +(\S+) +\S+% +(.+)$", table.stdout, re.MULTILINE)
    assert not table.stderr
    return {name: (flat, cumulative) for flat, cumulative, name in rows if flat != "flat"}


def test_pprof_reads_every_column_and_label(sh):
    path = export(sh, training(), "pprof")
    cpu = pprof(sh, path, "-unit=s")
    assert (cpu["train"], cpu["walk"], cpu["c_dot"]) == (("0", "6s"), ("2s", "2s"), ("4.50s", "4.50s"))
    assert pprof(sh, path, "-sample_index=wait")["load"] == ("3s", "3s")
    assert pprof(sh, path, "-sample_index=alloc_space")["main"] == ("0", "6GB")
    assert pprof(sh, path, "-sample_index=reads")["load"] == ("7", "7")
    assert list(pprof(sh, path, "-tagfocus=host=b")) == ["worker"]
    assert "train /src/app.py:12" in pprof(sh, path, "-lines")


def test_folded_counts_samples_and_keeps_processes_apart(sh):
    lines = export(sh, training(), "folded").read_text().splitlines()
    assert sum(int(line.rsplit(" ", 1)[1]) for line in lines) == 2500
    assert 'process 20:"rank 1 on b:";worker (/src/app.py:62) 250' in lines


def test_odd_names_stay_one_name_each(sh):
    shown = {name.replace("\x1b", r"\x1b").replace("\n", r"\n") for name in ODD_NAMES}
    assert shown < set(pprof(sh, export(sh, odd(), "pprof")))
    assert shown < set(by_name(pstats.Stats(str(export(sh, odd(), "pstats"))).stats))
    folded = export(sh, odd(), "folded")
    assert [line.count(";") for line in folded.read_text().splitlines()] == [1] * len(ODD_NAMES)
    assert {row["name"].replace("；", ";") for row in sh.report(folded)["functions"]} == shown | {"main"}


def test_recursion_counts_once_at_depth_ten_thousand(sh):
    assert by_name(pstats.Stats(str(export(sh, deep(), "pstats"))).stats)["ping"][3] == 3
    assert pprof(sh, export(sh, deep(), "pprof"))["ping"] == ("0", "3s")


@pytest.mark.parametrize("run", [Recording(), Recording().spend([], 1)], ids=["empty", "stackless"])
def test_a_profile_without_stacks_still_loads(sh, run):
    seconds = len(run.data["samples"])
    assert pstats.Stats(str(export(sh, run, "pstats"))).total_tt == seconds
    assert sh.report(export(sh, run, "speedscope"))["cpu_s"] == seconds
    assert list(pprof(sh, export(sh, run, "pprof"))) == ["[no stack]"] * seconds
