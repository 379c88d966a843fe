"""Regions in C, C++ and Rust."""

import pytest
from profiles import MIB, ROOT, build, printed, regions, warnings

approx = pytest.approx
HEADER = '#include "tare.h"\n'


@pytest.fixture(autouse=True)
def header(sh):
    sh.write("tare.h", sh.check("tare", "header").stdout)


@pytest.mark.parametrize(
    "compiler",
    [["gcc", "-std=c99"], ["clang", "-std=c17"], ["g++", "-xc++", "-std=c++11"], ["clang++", "-xc++"]],
)
def test_the_header_is_clean_and_no_profiling_emits_no_code(sh, compiler):
    body = """
        #include "tare.h"
        #include <dlfcn.h>
        void scale(float *pixels, int count) { for (int i = 0; i < count; i++) { %s pixels[i] *= 2; } }
    """
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror", "-O3", "-S", "-o-"]
    marks = ["", 'TARE_REGION_NO_PROFILING("s");', 'TARE_REGION("s"); TARE_ADOPT(tare_current());']
    plain, opted_out, marked = (sh.check(*compiler, *strict, sh.write("a.c", body % m)).stdout for m in marks)
    assert plain == opted_out != marked


def test_rust_no_profiling_emits_no_code(sh):
    sh.check(
        "rustc",
        "-O",
        "--edition=2021",
        "--crate-type=lib",
        "--crate-name=tare_probe",
        ROOT / "crates/probe/src/lib.rs",
    )
    body = "#[no_mangle] pub fn scale(pixels: &mut [f32]) { for pixel in pixels { %s *pixel *= 2.0; } }"
    marks = ["", 'tare_probe::region!("s", no_profiling);', 'tare_probe::region!("s");']
    rustc = [
        "rustc",
        "-O",
        "--edition=2021",
        "--crate-type=lib",
        "--extern=tare_probe=libtare_probe.rlib",
        "--emit=asm=-",
    ]

    def instructions(mark):
        lines = sh.check(*rustc, sh.write("a.rs", body % mark)).stdout.splitlines()
        return [line for line in lines if line.startswith("\t") and not line.startswith("\t.")]

    plain, opted_out, marked = map(instructions, marks)
    assert plain == opted_out != marked


def test_nesting_recursion_exceptions_libraries_and_fork(sh):
    library = 'extern "C" void plugin() { TARE_REGION("plugin"); spend(0.01); }'
    build(sh, HEADER + library, "-shared", "-fPIC", compiler="c++", name="plugin.so")
    source = """
        #include <sys/wait.h>
        extern "C" void plugin();
        void recurse(int depth) { TARE_REGION("recurse"); if (!depth) throw 1; recurse(depth - 1); }
        void shared() { TARE_REGION("shared"); return; }
        int main() {
            { TARE_REGION("other"); shared(); }
            TARE_REGION("pipeline");
            try { recurse(999); } catch (int) {}
            plugin(), shared(), shared();
            if (!fork()) { plugin(); _exit(0); }
            wait(0);
            TARE_REGION("wait");
            double start = now(CLOCK_MONOTONIC);
            usleep(500000);
            printf("%f", now(CLOCK_MONOTONIC) - start);
        }
    """
    program = build(sh, HEADER + source, "./plugin.so", compiler="c++")
    assert sh.check(program).stderr == ""
    done, seen = sh.profile(program)
    assert {(row["parent"], row["name"], row["calls"]) for row in seen["regions"]} == {
        (None, "other", 1),
        ("other", "shared", 1),
        (None, "pipeline", 1),
        ("pipeline", "recurse", 1000),
        ("pipeline", "plugin", 2),
        ("pipeline", "shared", 2),
        ("pipeline", "wait", 1),
    }
    assert regions(seen)["wait"]["total_s"] == approx(printed(done), abs=0.16)
    assert regions(seen)["wait"]["allocations"] is None


def test_openmp_workers_adopt_the_callers_region(sh):
    source = """
        int main(void) {
            TARE_REGION("pipeline");
            tare_region caller = tare_current();
            _Atomic int working = 3;
            #pragma omp parallel num_threads(3)
            {
                TARE_ADOPT(caller);
                TARE_REGION("tile");
                spend(0.2);
                // All stay to the end, however unevenly they share the cores.
                for (working--; working;);
            }
        }
    """
    _, seen = sh.profile(build(sh, HEADER + source, "-fopenmp"))
    tile = regions(seen)["tile"]
    assert (tile["parent"], tile["calls"], regions(seen)["pipeline"]["calls"]) == ("pipeline", 3, 1)
    assert tile["threads"] > 2.3 and tile["total_s"] <= seen["wall_s"] * 1.05


def test_a_loop_in_step_with_the_tick_has_true_regions(sh):
    source = """
        static double stage(double seconds) {
            double start = now(CLOCK_MONOTONIC);
            while (now(CLOCK_MONOTONIC) < start + seconds) {}
            return now(CLOCK_MONOTONIC) - start;
        }
        int main(void) {
            double first = 0, second = 0;
            struct timespec next;
            clock_gettime(CLOCK_MONOTONIC, &next);
            for (int frame = 0; frame < 100; frame++) {
                { TARE_REGION("first"); first += stage(0.003); }
                { TARE_REGION("second"); second += stage(0.003); }
                if ((next.tv_nsec += 20000000) >= 1000000000) next.tv_sec++, next.tv_nsec -= 1000000000;
                clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, 0);
            }
            printf("%f", first / (first + second));
        }
    """
    done, seen = sh.profile(build(sh, HEADER + source))
    first, second = (regions(seen)[name]["total_s"] for name in ("first", "second"))
    assert first / (first + second) == approx(printed(done), abs=0.25)


def test_memory_and_stack_by_region(sh):
    source = """
        static void *volatile block;
        KEEP void deep(void) { char room[200000]; block = room; TARE_REGION("deep"); block = 0; }
        int main(void) {
            TARE_REGION("pipeline");
            for (int i = 0; i < 13; i++) { TARE_REGION("small"); block = malloc(1009); free(block); }
            for (int i = 0; i < 3; i++) { TARE_REGION("large"); block = malloc(1000003); }
            deep();
        }
    """
    seen = regions(sh.profile(build(sh, HEADER + source), flags=["--memory"])[1])
    heap = {name: (row["allocations"], row["peak_heap_bytes"]) for name, row in seen.items()}
    assert heap == {"pipeline": (16, 3_000_009), "small": (13, 1009), "large": (3, 3_000_009), "deep": (0, 0)}
    assert seen["small"]["stack_bytes"] < 200_000 < seen["deep"]["stack_bytes"] < MIB


def test_past_the_limit_the_program_runs_on_and_time_goes_to_the_parent(sh):
    levels = "".join(
        f'KEEP void level{depth}(void) {{ {{ TARE_REGION("a{depth}"); level{depth - 1}(); }}'
        f' {{ TARE_REGION("b{depth}"); level{depth - 1}(); }} }}\n'
        for depth in range(1, 16)
    )
    main = 'int main(void) { TARE_REGION("all"); level15(); TARE_REGION("late"); usleep(400000); }'
    done, seen = sh.profile(build(sh, f"{HEADER}KEEP void level0(void) {{ NO_TAIL_CALL; }}\n{levels}{main}"))
    assert done.returncode == 0 and "too_many_regions" in warnings(seen)
    assert regions(seen)["all"]["calls"] == 1 and regions(seen)["all"]["self_s"] > 0.2


def test_a_region_that_is_mostly_probe_is_named(sh):
    source = """
        int main(void) {
            { TARE_REGION("large"); spend(0.05); }
            TARE_REGION("pipeline");
            for (long i = 0; i < 100000000; i++) { TARE_REGION("tiny"); }
        }
    """
    _, seen = sh.profile(build(sh, HEADER + source))
    [message] = [note["message"] for note in seen["findings"] if note["code"] == "region_too_small"]
    assert "tiny" in message and "no_profiling" in message and "large" not in message
    assert regions(seen)["tiny"]["calls"] == 100_000_000
