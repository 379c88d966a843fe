"""Native code has its names and lines however it was built, loaded or compiled, and never another's."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from profiles import build, printed
from recorded import Recorded, named

INLINED = """
static inline __attribute__((always_inline)) void inlined(void) { spend(0.15); NO_TAIL_CALL; }
static KEEP void outer(void) { inlined(); }
int main(void) { outer(); return 0; }
"""
AS_ROOT = () if os.geteuid() == 0 else ("unshare", "--map-root-user")


def stacks(seen, metric):
    """The seconds in each stack of names, outermost first, without the callees of `spend`."""
    found = {}
    for row in seen.activities:
        stack = tuple(frame["name"] for frame in seen.frames(row["stack"]))[::-1]
        stack = stack[: stack.index("spend") + 1] if "spend" in stack else stack
        found[stack] = found.get(stack, 0) + row["cost"].get(metric, 0) / 1e9
    return found


def heaviest(seen, metric):
    found = stacks(seen, metric)
    stack = max(found, key=found.get)
    assert found[stack] > 0.8 * sum(found.values()), found
    return stack


@pytest.mark.parametrize("way", ["dwo", "moved dwo", "dwp", "zstd"])
def test_split_and_packed_debug_information(sh, way):
    program = build(sh, INLINED, *([] if way == "zstd" else ["-gdwarf-4", "-gsplit-dwarf"]))
    if way == "zstd":
        sh.check("objcopy", "--compress-debug-sections=zstd", program)
    if way == "dwp":
        sh.check("dwp", "-e", program)
        next(sh.folder.glob("*.dwo")).unlink()
    if way == "moved dwo":
        (sh.folder / "out").mkdir()
        for file in [sh.folder / program, *sh.folder.glob("*.dwo")]:
            shutil.move(file, sh.folder / "out")
        program = "out/program"
    sh.profile(program)
    assert heaviest(Recorded(sh), "cpu_ns") == ("main", "outer", "inlined", "spend")


@pytest.mark.parametrize("way", ["packed", "unpacked"])
def test_rusts_split_debug_information(sh, way):
    source = """
        #[inline(always)]
        fn inlined() -> u64 { (0..200_000_000).fold(1, |x, i| std::hint::black_box(x * 3 ^ i)) }
        fn main() { println!("{}", inlined()) }
    """
    sh.check("rustc", "-O", "-g", f"-Csplit-debuginfo={way}", sh.write("app.rs", source))
    _, report = sh.profile("./app")
    assert Recorded(sh).seconds("cpu_ns", named("app::inlined")) > 0.8 * report["cpu_s"]


def test_symbols_that_are_packed_into_a_stripped_program(sh):
    program = build(sh, INLINED)
    sh.check("objcopy", "--only-keep-debug", "--strip-debug", program, "symbols")
    sh.check(
        sys.executable,
        "-c",
        "import lzma; open('mini', 'wb').write(lzma.compress(open('symbols', 'rb').read()))",
    )
    sh.check("objcopy", "--strip-all", "--add-section", ".gnu_debugdata=mini", program)
    sh.profile(program)
    assert heaviest(Recorded(sh), "cpu_ns") == ("main", "outer", "spend")


def test_the_debug_file_of_another_build_is_not_used(sh):
    program = build(sh, INLINED, "-Wl,--build-id=none")
    sh.check("objcopy", "--only-keep-debug", program, "program.debug")
    sh.check("objcopy", "--strip-all", "--add-gnu-debuglink=program.debug", program)
    sh.profile(program)
    assert heaviest(Recorded(sh), "cpu_ns")[-1] == "spend"
    other = build(sh, INLINED.replace("outer", "wrong"), "-Wl,--build-id=none", name="other")
    sh.check("objcopy", "--only-keep-debug", other, "program.debug")
    sh.profile(program)
    names = Recorded(sh).programs_own()
    assert len(names) >= 3 and all(name.startswith("program+0x") for name in names)


def test_gos_names_are_whole(sh):
    source = """
        package main
        import "C"
        import "sort"
        type Table struct{ rows []int }
        func (t *Table) Shuffle() {
            for i := range t.rows { t.rows[i] = t.rows[i]*6364136223846793005 + i }
            sort.Ints(t.rows)
        }
        func main() { t := Table{make([]int, 100000)}; for i := 0; i < 30; i++ { t.Shuffle() } }
    """
    sh.check("go", "build", sh.write("app.go", source), env={"CGO_ENABLED": "1", "CC": "cc"})
    sh.profile("./app")
    seen = Recorded(sh)
    assert seen.homes("main.(*Table).Shuffle") == {"program"}
    assert seen.homes("slices.") == seen.homes("runtime.main") == {"standard"}
    assert seen.seconds("cpu_ns", lambda frame: frame["text"] == "sort.Ints(t.rows)") > 0


def test_cythons_lines(sh):
    source = """
        cdef class Grid:
            cdef double relax(self, long turns):
                cdef double value = 0
                for i in range(turns): value = value * 0.999 + 1
                return value
            def solve(self):
                return self.relax(100_000_000)
    """
    sh.check(sys.executable, "-m", "cython", sh.write("fast.pyx", source))
    sh.check(
        "cc", "-O1", "-g", "-shared", "-fPIC", "-I", sysconfig.get_path("include"), "fast.c", "-o", "fast.so"
    )
    sh.profile_python("import fast\nfast.Grid().solve()")
    seen = Recorded(sh)
    hottest = max(seen.activities, key=lambda row: row["cost"].get("cpu_ns", 0))
    frames = [
        (at["name"], at["file"].rsplit("/")[-1], at["line"], at["text"])
        for at in seen.frames(hottest["stack"])
    ]
    assert frames[:2] == [
        ("Grid.relax", "fast.pyx", 5, "for i in range(turns): value = value * 0.999 + 1"),
        ("Grid.solve", "fast.pyx", 8, "return self.relax(100_000_000)"),
    ]


def test_numbas_functions_have_their_names_and_callers(sh):
    source = """
        import math, time, numba
        @numba.njit
        def smooth(turns):
            value = 0.0
            for i in range(turns): value = value * 0.999 + math.sin(i)
            return value
        smooth(1)
        start = time.thread_time()
        smooth(20_000_000)
        print(time.thread_time() - start)
    """
    done, _ = sh.profile_python(source)
    seen = Recorded(sh)
    assert seen.seconds("cpu_ns", named("smooth")) == sh.about(printed(done), 0.04)
    assert seen.homes("smooth") == {"generated"}
    assert seen.seconds("cpu_ns", named("[unknown code]")) < 0.1 * printed(done)


JIT = r"""
#include <sys/mman.h>
static const unsigned char COUNT_DOWN[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
static char *code;
static void write_map(void) {
    char path[40];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx 10 first kernel\n%lx 10 second kernel\n", (long)code, (long)code + 64);
    fclose(map);
}
static KEEP void run(int at, double seconds) {
    FOR_CPU(seconds) ((void (*)(long))(code + at))(300000);
}
int main(int count, char **words) {
    code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int at = 0; at <= 128; at += 64) memcpy(code + at, COUNT_DOWN, sizeof COUNT_DOWN);
    if (words[1][0] == 'b') write_map();
    run(0, 0.1), run(64, 0.2), run(128, 0.15);
    if (words[1][0] == 'a') write_map();
    printf("%d", getpid());
}
"""


@pytest.mark.parametrize("written", ["before", "after", "never"])
def test_a_perf_map_names_what_it_lists_and_nothing_else(sh, written):
    done, _ = sh.profile(build(sh, JIT), written)
    subprocess.run(["rm", "-f", f"/tmp/perf-{printed(done)}.map"], check=True)
    seen = Recorded(sh)
    found = stacks(seen, "cpu_ns")
    names = ("first kernel", "second kernel", "[unknown code]")
    seconds = [
        sum(found[stack] for stack in found if stack[0:1] == ("main",) and name in stack) for name in names
    ]
    assert seconds == sh.about([0, 0, 0.45] if written == "never" else [0.1, 0.2, 0.15], 0.04)
    assert not any("span" in site for site in seen.sites)


def test_nodes_functions(sh):
    source = """
        function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) }
        fib(37); console.log(process.pid)
    """
    done, _ = sh.profile("node", "--perf-basic-prof", sh.write("app.js", source))
    os.unlink(f"/tmp/perf-{printed(done)}.map")
    seen = Recorded(sh)
    assert seen.homes("fib", "app.js") == {"program"}
    assert seen.seconds("cpu_ns", named("fib")) > 5 * seen.seconds("cpu_ns", named("[unknown code]"))


def test_a_chroot_gives_no_address_a_wrong_name(sh):
    library = "KEEP void NAME(void) { spend(0.15); NO_TAIL_CALL; }"
    build(sh, library, "-shared", "-fPIC", "-DNAME=wrong", name="library.so")
    (sh.folder / f"root{sh.folder}").mkdir(parents=True)
    build(sh, library, "-shared", "-fPIC", "-DNAME=right", name=f"root{sh.folder}/library.so")
    source = """
        #include <dlfcn.h>
        #include <sys/wait.h>
        KEEP void child(void) { spend(0.15); NO_TAIL_CALL; }
        int main(int count, char **words) {
            if (chroot("root") || chdir("/")) return 1;
            ((void (*)(void))dlsym(dlopen(words[1], RTLD_NOW), "right"))();
            if (!fork()) child(), _exit(0);
            wait(0);
        }
    """
    sh.profile(*AS_ROOT, build(sh, source), sh.folder / "library.so")
    seen = Recorded(sh)
    assert [seen.seconds("cpu_ns", named(name)) for name in ("right", "child")] == sh.about([0.15] * 2)


def test_a_sleep_behind_a_tail_call_has_its_callers(sh):
    source = """
        #[inline(never)] fn flush() { std::thread::sleep(std::time::Duration::from_millis(20)); }
        fn main() { for _ in 0..15 { flush() } }
    """
    sh.check("rustc", "-O", "-g", sh.write("app.rs", source))
    sh.profile("./app")
    assert "app::main" in heaviest(Recorded(sh), "wait_ns")


@pytest.mark.parametrize("compiler", ["cc", "clang"])
@pytest.mark.parametrize("size", ["40", "3000", "count * 3000"])
def test_a_wait_is_not_given_the_frames_of_earlier_calls(sh, compiler, size):
    source = """
        static volatile int sink;
        KEEP void earlier(int depth) {
            void (*volatile next)(int) = earlier;
            if (depth) next(depth - 1);
            sink++;
        }
        KEEP void nap(int count) { char unused[SIZE]; usleep(300000); __asm__ volatile("" :: "r"(unused)); }
        KEEP void jumps(int count) { nap(count); }
        KEEP void calls(int count) { earlier(200), CALLEE(count); sink++; }
        int main(int count, char **words) { calls(count); return sink < 0; }
    """
    callee = "nap" if "count" in size else "jumps"
    flags = ("-fno-omit-frame-pointer", f"-DSIZE={size}", f"-DCALLEE={callee}")
    sh.profile(build(sh, source, *flags, compiler=compiler))
    assert heaviest(Recorded(sh), "wait_ns")[:4] == ("main", "calls", "nap", "usleep")


def test_a_wait_in_a_library_that_was_just_loaded(sh):
    build(sh, "void nap(void) { usleep(300000); NO_TAIL_CALL; }", "-shared", "-fPIC", name="nap.so")
    source = '#include <dlfcn.h>\nint main(void) { ((void (*)(void))dlsym(dlopen("./nap.so", 2), "nap"))(); }'
    sh.profile(build(sh, source))
    assert heaviest(Recorded(sh), "wait_ns")[:3] == ("main", "nap", "usleep")
