"""pprof files as Go and tare write them, checked against what pprof reads in them."""

import gzip
import re
import zlib

import pytest
from known_results import training
from known_times import job

GO = {"GOTOOLCHAIN": "local", "CGO_ENABLED": "0"}
PROGRAM = """
    package main

    import ("context"; "os"; "runtime"; "runtime/pprof"; "sort"; "time")

    func mix(x int) int { return x*x*31 + x>>3 }

    //go:noinline
    func work(values []int) {
        for at := range values { values[at] = mix(values[at] + at) }
        sort.Ints(values)
    }

    func create(name string) *os.File { file, _ := os.Create(name); return file }

    func main() {
        runtime.SetBlockProfileRate(1)
        pprof.StartCPUProfile(create("cpu.pprof"))
        values := make([]int, 100000)
        for round := 0; round < 60; round++ {
            labels := pprof.Labels("tenant", []string{"ann", "bob"}[round%2], "api_token", "HUSH")
            pprof.Do(context.Background(), labels, func(context.Context) { work(values) })
        }
        pprof.StopCPUProfile()
        <-time.After(100 * time.Millisecond)
        pprof.Lookup("block").WriteTo(create("block.pprof"), 0)
        pprof.WriteHeapProfile(create("heap.pprof"))
    }
"""


def in_pprof(sh, name, *flags):
    """Flat and cumulative seconds by function."""
    words = ["-top", "-nodefraction=0", "-unit=ns", *flags, name]
    table = sh.check("go", "tool", "pprof", *words, env=GO).stdout
    rows = re.findall(
        r"^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)(?:ns)? +\S+% +(.+?)(?: \(\S*inline\))?$", table, re.MULTILINE
    )
    return {name: pytest.approx((int(flat) / 1e9, int(total) / 1e9)) for flat, total, name in rows}


def in_tare(report):
    return {row["name"]: (row["self_cpu_s"], row["total_cpu_s"]) for row in report["functions"]}


def test_the_profiles_of_a_go_program(sh):
    sh.check("go", "run", sh.write("main.go", PROGRAM), env=GO, timeout=600)
    truth = in_pprof(sh, "cpu.pprof")
    assert "main.work" in truth and in_tare(sh.report("cpu.pprof")) == truth
    assert "main.go:" in sh.check("tare", "report", "cpu.pprof").stdout.split("where\n")[1].splitlines()[0]

    part = sh.report("cpu.pprof", "--label", "tenant=a*")
    assert in_tare(part) == in_pprof(sh, "cpu.pprof", "-tagfocus=tenant=ann") != truth
    assert [(row["key"], row["name"]) for row in part["labels"]] == [("api_token", "***"), ("tenant", "ann")]

    sh.check("go", "tool", "pprof", "-proto", "-output=again.pb.gz", "cpu.pprof", env=GO)
    (sh.folder / "plain").write_bytes(gzip.decompress((sh.folder / "again.pb.gz").read_bytes()))
    assert in_tare(sh.report("again.pb.gz")) == truth == in_tare(sh.report("plain"))

    blocked = sh.report("block.pprof")
    assert in_tare(blocked) == in_pprof(sh, "block.pprof")
    assert any("need not be CPU time" in note["message"] for note in blocked["warnings"])
    refused = sh.tare("report", "heap.pprof")
    assert refused.returncode == 2 and "Record a CPU profile" in refused.stderr


def test_tares_own_export_keeps_every_column(sh):
    sh.check("tare", "report", training().save(sh.folder / "in.tare"), "-o", "p.pb.gz")
    fields = ["total_cpu_s", "total_wait_s", "total_samples", "allocated_bytes", "reads", "read_bytes"]

    def figures(report):
        sites = {(row["function"], row["line"]): [row[field] for field in fields] for row in report["sites"]}
        return sites, [(row["pid"], row["rank"], row["host"]) for row in report["processes"]]

    assert figures(sh.report("p.pb.gz")) == figures(sh.report("in.tare"))
    assert sh.report("p.pb.gz", "--thread", "server")["cpu_s"] == 1


@pytest.mark.parametrize("form", ["pprof", "speedscope", "pstats", "folded"])
def test_exports_follow_the_selection(sh, form):
    selection = ["--from", 1.5, "--to", 2.5, "--thread", "Main*"]
    sh.check("tare", "report", job().save(sh.folder / "in.tare"), *selection, "--format", form, "-o", "part")
    seen = {
        row["name"]: row["total_cpu_s"] or row["total_samples"] / 1000
        for row in sh.report("part")["functions"]
    }
    assert seen == pytest.approx({"main": 1, "load": 1, "[garbage collection]": 0.5})


def bomb(start, filling):
    """Two gigabytes in a few megabytes."""
    member = zlib.compress(filling * ((1 << 20) // len(filling)), wbits=31)
    return gzip.compress(start + filling * 1000) + member * 2048


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda plain: gzip.compress(plain[:-3]), "ends early"),
        (lambda plain: gzip.compress(plain + b"\x12\x03\x0a\x01\x63"), "values in place of"),
        (lambda plain: bomb(plain, b"\x12\x00"), "unpacks to over 100 times"),
        (lambda _: bomb(b"", b"\0"), "pstats, pprof, speedscope and folded stacks"),
    ],
    ids=["cut", "no values", "bomb", "zeros"],
)
def test_refusals_name_the_file_and_the_cause(sh, spoil, cause):
    sh.check("tare", "report", training().save(sh.folder / "in.tare"), "-o", "p.pb.gz")
    (sh.folder / "bad.gz").write_bytes(spoil(gzip.decompress((sh.folder / "p.pb.gz").read_bytes())))
    done = sh.tare("report", "bad.gz")
    assert (done.returncode, done.stdout) == (2, "")
    assert "bad.gz" in done.stderr and cause in done.stderr
