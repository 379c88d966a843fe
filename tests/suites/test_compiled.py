"""`tare check` on programs of Google Benchmark and Catch2, and on the benches of criterion and divan."""

import json
import shlex
from pathlib import Path

import pytest
from projects import commit, edit, run

WORK = """
    int changed() {{
        volatile int sum = 0; for (int i = 0; i < {}; i++) sum = sum + i;
        return sum;
    }}
    int kept() {{
        volatile int sum = 0; for (int i = 0; i < 2000; i++) sum = sum + i;
        return sum;
    }}
    bool is_later() {{ return {}; }}
"""
EARLIER, LATER = WORK.format(500, "false"), WORK.format(10_000, "true")
DECLARED = "int changed(); int kept(); bool is_later();\n"
# Only a slowdown of several times fails, so that load cannot.
GATE = ("--fail-if-slower", 400)


def project(sh, outside, suite, *libraries):
    """The suite is compiled once, and each revision links it with its own work. Returns the options."""
    (outside / "suite.cc").write_text(DECLARED + suite)
    sh.check("g++", "-c", outside / "suite.cc", "-o", outside / "suite.o", timeout=900)
    commit(sh, {"tests/work.cc": EARLIER, ".gitignore": "speed\n"})
    edit(sh, {"tests/work.cc": LATER})
    build = f"g++ -O1 -g tests/work.cc {outside}/suite.o -o speed {' '.join(libraries)}"
    return ("--base", "HEAD", "--build", build, "--executable", "speed")


def report(sh, *words, code):
    done = run(sh, "check", "--format", "json", *words)
    assert done.returncode == code and done.stdout, done.stdout + done.stderr
    seen = json.loads(done.stdout)
    return seen, {row["name"]: row for row in seen["benchmarks"]}


def first_line(row):
    return Path(row["lines"][0]["file"]).name, row["lines"][0]["line"]


def time_s(row):
    return row["variants"][1]["wall_s"]["median"]


GOOGLE = r"""
#include <benchmark/benchmark.h>
#include <unistd.h>
#include <cstdio>
#include <cstdlib>
using benchmark::State;
void Changed(State& state) { for (auto _ : state) changed(); }
void Manual(State& state) {
    for (auto _ : state) state.SetIterationTime(0.01 * state.range(0));
    state.counters["rate"] = 0.0 / (state.range(0) - state.range(0));
    puts("}");
}
void Cold(State& state) {
    static int calls;
    for (auto _ : state) state.SetIterationTime(calls++ ? 0.001 : 0.1);
}
void Breaks(State& state) { if (is_later()) state.SkipWithError("no file"); for (auto _ : state) kept(); }
void Mended(State& state) { if (!is_later()) abort(); for (auto _ : state) kept(); }
BENCHMARK(Changed);
BENCHMARK(Manual)->Name("-odd<a, b[2]>(x+y)*{1}|$")->Arg(1)->UseManualTime()->Unit(benchmark::kMillisecond);
BENCHMARK(Manual)->Arg(2)->UseManualTime()->Iterations(3)->Repetitions(2)->ReportAggregatesOnly();
BENCHMARK(Manual)->Name("Twice")->Arg(3)->Arg(3)->UseManualTime();
BENCHMARK(Cold)->UseManualTime();
BENCHMARK(Breaks);
BENCHMARK(Mended)->Threads(2);
int main(int count, char** words) {
    printf("starting\nprocess %d\nloading %d... ", getpid(), getpid());
    benchmark::Initialize(&count, words);
    benchmark::RunSpecifiedBenchmarks();
    puts("done");
}
"""


def test_google_benchmark(sh, tmp_path_factory):
    options = project(sh, tmp_path_factory.mktemp("suite"), GOOGLE, "-lbenchmark")
    _, rows = report(sh, *options, *GATE, "--budget", 0.01, code=2)
    changed, breaks, mended = (
        rows.pop(f"speed::{name}") for name in ("Changed", "Breaks", "Mended/threads:2")
    )
    assert (changed["fails_gate"], first_line(changed)) == (True, ("work.cc", 3))
    assert breaks["status"] == "failed" and "no file" in breaks["detail"]
    assert mended["status"] == "new" and "SIGABRT" in mended["detail"]
    assert {name: time_s(row) for name, row in rows.items()} == pytest.approx(
        {
            "speed::-odd<a, b[2]>(x+y)*{1}|$/1/manual_time": 0.01,
            "speed::Manual/2/iterations:3/repeats:2/manual_time": 0.02,
            "speed::Twice/3/manual_time": 0.03,
            "speed::Twice/3/manual_time #2": 0.03,
            "speed::Cold/manual_time": 0.001,
        }
    )


IS_CATCH_2 = Path("/usr/include/catch2/catch.hpp").exists()
CATCH2 = r"""
#if __has_include(<catch2/catch.hpp>)
#define CATCH_CONFIG_MAIN
#define CATCH_CONFIG_ENABLE_BENCHMARKING
#include <catch2/catch.hpp>
#else
#include <catch2/catch_all.hpp>
#endif
#include <cstdio>
#include <cstdlib>
int printed = printf("loading... ");
// Spares each process the seconds in which Catch2 measures the clock.
namespace Catch { namespace Benchmark { namespace Detail {
using Known = decltype(measure_environment<default_clock>());
template <> Known measure_environment<default_clock>() {
    Known known{};
    known.clock_resolution.mean = decltype(known.clock_resolution.mean)(100);
    return known;
}
}}}
TEST_CASE("crashes", "[!benchmark]") { if (is_later()) abort(); BENCHMARK("lost") { return kept(); }; }
TEST_CASE("~odd, \"name\" [x] \\ <&>", "[!benchmark]") {
    puts("<printed");
    BENCHMARK("kept") { return kept(); };
    BENCHMARK("changed") { return changed(); };
}
TEST_CASE("parts", "[.]") {
    SECTION("a") { (void)GENERATE(1, 2); BENCHMARK("same") { return kept(); }; }
    SECTION("b") { BENCHMARK("same") { return kept(); }; }
}
TEST_CASE("mends") { REQUIRE(is_later()); BENCHMARK("mended") { return kept(); }; }
TEST_CASE("plain") { FAIL("is no benchmark"); }
TEST_CASE("harmful", "[.]") { fclose(fopen(getenv("MARK"), "w")); }
"""


def test_catch2(sh, tmp_path_factory, monkeypatch):
    outside = tmp_path_factory.mktemp("suite")
    monkeypatch.setenv("MARK", str(outside / "mark"))
    options = project(sh, outside, CATCH2, *([] if IS_CATCH_2 else ["-lCatch2Main", "-lCatch2"]))
    seen, rows = report(sh, *options, *GATE, "--budget", 0.01, code=2)
    changed, lost, mended = (rows.pop(f"speed::{name}") for name in ("changed", "lost", "mended"))
    assert (changed["fails_gate"], first_line(changed)) == (True, ("work.cc", 3))
    assert 7 not in [line["line"] for line in changed["lines"] if Path(line["file"] or "").name == "work.cc"]
    assert lost["status"] == "failed" and "SIGABRT" in lost["detail"]
    assert mended["status"] == "new" and "REQUIRE(is_later())" in mended["detail"]
    assert set(rows) == {
        f"speed::{name}" for name in ("kept", "parts/a/same", "parts/a/same #2", "parts/b/same")
    }
    assert all(row["rounds"] >= 8 for row in rows.values())
    assert seen["skipped"] == ["speed::harmful"] and not (outside / "mark").exists()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--executable", "speed"], "give --build the command"),
        (["--executable", "speed", "--build", "true"], "is not there after --build"),
        (["--executable", "speed", "--build", "mkdir speed"], "is a folder"),
        (["--executable", "speed", "--build", "touch speed"], "could not be started"),
        (["--executable", "speed", "--build", "cp /bin/true speed"], "is no program of Google Benchmark"),
        (["--executable", "speed", "--build", "ln -s /bin/true speed"], "the same file for both"),
        (["--executable", "/bin/true"], "the same file for both"),
        (["--executable", "kept"], "is kept in git"),
    ],
)
def test_a_program_that_cannot_be_compared(sh, words, said):
    sh.check("cp", "/bin/true", "kept")
    commit(sh, {"work.cc": EARLIER})
    edit(sh, {"work.cc": LATER})
    done = run(sh, "check", "--base", "HEAD", *words)
    assert (done.returncode, done.stdout) == (2, "") and said in done.stderr


MANIFEST = """
    [package]
    name = "demo"
    edition = "2021"
    [features]
    extra = []
    [dev-dependencies]
    criterion = { version = "0.5", default-features = false, features = ["cargo_bench_support"] }
    divan = "0.1"
    [[bench]]
    name = "first"
    harness = false
    required-features = ["extra"]
    [[bench]]
    name = "sec-ond"
    harness = false
    [[bench]]
    name = "mended"
    harness = false
    [[bench]]
    name = "own"
    harness = false
"""
WORKSPACE = """
    [workspace]
    members = ["demo"]
    resolver = "2"
    [profile.bench]
    opt-level = 0
    # Unoptimised, divan's calibration takes longer than the bench.
    [profile.bench.package.divan]
    opt-level = 1
"""
CRITERION = """
    use criterion::measurement::{Measurement, ValueFormatter};
    use std::time::Duration;
    fn all(c: &mut criterion::Criterion) {
        c.bench_function("sum (1+2)", |b| b.iter(demo::sum));
        // Every batch has a long set-up, after which its first call is cold.
        c.bench_function(&"cold ".repeat(30), |b| b.iter_custom(|calls| {
            let time = Duration::from_nanos(3000 + 34 * calls);
            std::thread::sleep(if calls < 4 { Duration::from_millis(60) } else { time });
            time
        }));
    }
    criterion::criterion_group! {
        name = benches;
        config = criterion::Criterion::default().output_directory("elsewhere".as_ref());
        targets = all
    }
    struct Bytes;
    impl Measurement for Bytes {
        type Intermediate = ();
        type Value = u64;
        fn start(&self) {}
        fn end(&self, _: ()) -> u64 { 0 }
        fn add(&self, a: &u64, b: &u64) -> u64 { a + b }
        fn zero(&self) -> u64 { 0 }
        fn to_f64(&self, value: &u64) -> f64 { *value as f64 }
        fn formatter(&self) -> &dyn ValueFormatter { self }
    }
    impl ValueFormatter for Bytes {
        fn scale_values(&self, _: f64, _: &mut [f64]) -> &'static str { "bytes" }
        fn scale_throughputs(&self, _: f64, _: &criterion::Throughput, _: &mut [f64]) -> &'static str { "" }
        fn scale_for_machines(&self, _: &mut [f64]) -> &'static str { "bytes" }
    }
    fn sized(c: &mut criterion::Criterion<Bytes>) {
        c.bench_function("size", |b| b.iter_custom(|calls| {
            std::thread::sleep(Duration::from_micros(calls));
            64 * calls + 1
        }));
    }
    criterion::criterion_group! {
        name = sizes;
        config = criterion::Criterion::default().with_measurement(Bytes);
        targets = sized
    }
    criterion::criterion_main!(benches, sizes);
"""
DIVAN = r"""
    fn main() { print!("loading... "); divan::main() }
    #[divan::bench(args = ["a  │ b", "c\nd::"])] fn prints(_: &str) { print!("x\ny") }
    #[divan::bench(types = [Vec<u8>], threads = [1, 2])] fn make<T: Default>() -> T { T::default() }
    #[divan::bench(ignore)] fn off() {}
    #[divan::bench(args = [1])] fn sum(_: u8) -> u64 { demo::sum() }
"""
LIBRARY = "pub fn sum() -> u64 {{\n    (0..{}).sum()\n}}\n"


@pytest.mark.soak
def test_criterion_and_divan(sh):
    benches = {
        "first": CRITERION,
        "sec-ond": DIVAN,
        "mended": "fn main() { missing() }",
        "own": "fn main() {}",
        "libtest": "#![feature(test)]\n#[bench]\nfn nightly(_: &mut test::Bencher) {}\n",
    }
    files = {f"demo/benches/{name}.rs": source for name, source in benches.items()}
    commit(
        sh,
        {
            "Cargo.toml": WORKSPACE,
            "demo/Cargo.toml": MANIFEST,
            "demo/src/lib.rs": LIBRARY.format(1000),
            **files,
        },
    )
    # The harnesses stay compiled from one test run to the next, and each revision starts from a copy.
    built = Path(__file__).parents[2] / "target/harnesses"
    debug = {"CARGO_PROFILE_BENCH_DEBUG": "line-tables-only"}
    sh.check("cargo", "bench", "--no-run", "--bench", "own", "--target-dir", built, env=debug, timeout=1800)
    commit(sh, {})
    edit(sh, {"demo/src/lib.rs": LIBRARY.format(40_000)})
    edit(sh, {"demo/benches/mended.rs": "fn main() { divan::main() }\n#[divan::bench] fn runs() {}"})
    options = ("--base", "HEAD", "--build", f"cp -a {shlex.quote(str(built))} target")
    seen, rows = report(sh, *options, "--fail-if-slower", 500, "--budget", 0.01, code=1)
    for row in (rows.pop("demo/first::sum (1+2)"), rows.pop("demo/sec-ond::sum::1")):
        assert row["fails_gate"] and row["variants"][0]["cpu_s"] is None
        assert ("lib.rs", 2) in [(Path(line["file"] or "").name, line["line"]) for line in row["lines"][:2]]
    assert time_s(rows.pop(f"demo/first::{'cold ' * 20}...")) == pytest.approx(34e-9, rel=0.3)
    mended = rows.pop("demo/mended::runs")
    assert mended["status"] == "new" and "missing" in mended["detail"]
    timed = ["prints::a  │ b", "prints::c\nd::", "make::Vec<u8>::t=1", "make::Vec<u8>::t=2"]
    assert {name for name, row in rows.items() if row["rounds"]} == {
        f"demo/sec-ond::{name}" for name in timed
    }
    assert seen["skipped"] == ["demo/sec-ond::off"]
    warnings = " ".join(warning["message"] for warning in seen["warnings"])
    assert "demo/own" in warnings and "demo/benches/libtest.rs" in warnings
    assert "size, which measures bytes" in warnings


# Building the real ones takes minutes. These answer as criterion 0.5 and divan 0.1 do, with made-up times.
AS_CRITERION = r"""
    fn main() {
        std::hint::black_box("CRITERION_DEBUG discard-baseline");
        let words: Vec<String> = std::env::args().collect();
        if words.contains(&"--list".into()) { return print!("sum (1+2): benchmark\nsize: benchmark\n") }
        let [.., option, folder, filter] = &words[..] else { return };
        if option != "--save-baseline" { return }
        let (title, unit) = match &filter[..] {
            r"^(sum \(1\+2\)|sum \(1\+2\))$" => ("sum (1+2)", "ns"),
            "^(size|size)$" => ("size", "bytes"),
            _ => return,
        };
        let (time, save) = (demo::CALL_NS, |name, text| std::fs::write(format!("{folder}/{name}"), text));
        std::fs::create_dir_all(folder).unwrap();
        save("benchmark.json", format!(r#"{{"title":"{title}"}}"#)).unwrap();
        save("sample.json", format!(r#"{{"iters":[1e6,2e6],"times":[9e9,{}e6]}}"#, 2 * time)).unwrap();
        println!("{title}    time:   [{time}.0 {unit} {time}.0 {unit} {time}.0 {unit}]");
    }
"""
AS_DIVAN = r"""
    fn main() {
        std::hint::black_box("DIVAN_MAX_TIME");
        let has = |word: &str| std::env::args().any(|given| given == word);
        if has("--list") { return print!("sec_ond::make: benchmark\nsec_ond::off: benchmark\n") }
        println!("sec_ond    fastest │ slowest │ median │ mean │ samples │ iters");
        if has("sec_ond::off") { return println!("╰─ off  (ignored)  │  │  │  │  │") }
        println!("╰─ make   │  │  │  │  │");
        for (threads, other) in [(1, "--threads=2"), (2, "--threads=1")] {
            if !has(other) { println!("   ├─ t={threads}  1 ns │ 9 ms │ {threads}.5 µs │ 7 µs │ 3 │ 96") }
        }
    }
"""


def test_benches_that_answer_as_criterion_and_divan(sh):
    benches = {
        "first": AS_CRITERION,
        "sec-ond": AS_DIVAN,
        "mended": "fn main() { missing() }",
        "own": "fn main() {}",
        "libtest": "#![feature(test)]\n#[bench]\nfn nightly(_: &mut test::Bencher) {}\n",
    }
    files = {f"demo/benches/{name}.rs": source for name, source in benches.items()}
    manifest = MANIFEST.replace("criterion =", "# criterion =").replace("divan =", "# divan =")
    library = "pub const CALL_NS: u64 = {};"
    files |= {"Cargo.toml": WORKSPACE, "demo/Cargo.toml": manifest, "demo/src/lib.rs": library.format(34)}
    commit(sh, files)
    mended = AS_DIVAN.replace("sec_ond::off: benchmark\\n", "").replace("sec_ond", "mended")
    edit(sh, {"demo/src/lib.rs": library.format(68), "demo/benches/mended.rs": mended})
    seen, rows = report(sh, "--base", "HEAD", "--budget", 0.01, code=1)
    for threads in (1, 2):
        mended = rows.pop(f"demo/mended::make::t={threads}")
        assert mended["status"] == "new" and "missing" in mended["detail"]
    assert {name: (row["status"], time_s(row)) for name, row in rows.items()} == {
        "demo/first::sum (1+2)": ("slower", pytest.approx(68e-9)),
        "demo/sec-ond::make::t=1": ("same", pytest.approx(1.5e-6)),
        "demo/sec-ond::make::t=2": ("same", pytest.approx(2.5e-6)),
    }
    assert seen["skipped"] == ["demo/sec-ond::off"]
    warnings = " ".join(warning["message"] for warning in seen["warnings"])
    assert "demo/own" in warnings and "demo/benches/libtest.rs" in warnings
    assert "size, which measures bytes" in warnings
