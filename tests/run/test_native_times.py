"""Native programs: unwinding, inlining, names, and what cannot be sampled."""

import pytest
from profiles import build, share_through, site, total, warnings

TWO_STAGES = """
KEEP void first(void) { spend(0.1); NO_TAIL_CALL; }
KEEP void second(void) { spend(0.2); NO_TAIL_CALL; }
int main(void) { first(); second(); return 0; }
"""


@pytest.mark.parametrize(
    "flags", [["-fomit-frame-pointer"], ["-no-pie"], ["-gz"], ["-g0"], ["-fsanitize=address"]]
)
def test_stages_match_the_clock(sh, flags):
    program = build(sh, TWO_STAGES, *flags)
    done, seen = sh.profile(program)
    assert done.returncode == 0, done.stderr
    assert (total(seen, "first"), total(seen, "second")) == sh.about((0.1, 0.2))
    assert share_through(sh, "main", "second") == 1


def test_a_stripped_program_gets_offsets_and_no_wrong_names(sh):
    source = "void exported(void) {}\n" + "int main(void) { spend(0.2); return 0; }"
    _, seen = sh.profile(build(sh, source, "-s", "-rdynamic"))
    hottest = max(seen["functions"], key=lambda row: row["self_cpu_s"])
    assert hottest["name"].startswith("program+0x") and hottest["self_cpu_s"] > 0.15


def test_a_debug_link_is_followed(sh):
    program = build(sh, TWO_STAGES)
    sh.check("objcopy", "--only-keep-debug", program, "program.debug")
    sh.check("objcopy", "--strip-all", "--add-gnu-debuglink=program.debug", program)
    _, seen = sh.profile(program)
    assert site(seen, "second", "spend(0.2)")["total_cpu_s"] == sh.about(0.2)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp_names_inlining_and_exceptions(sh, compiler):
    source = """
        namespace image {
        struct Filter {
            __attribute__((always_inline)) void inlined(int) { spend(0.15); NO_TAIL_CALL; }
            KEEP void apply() { inlined(1); }
        };
        KEEP void fail() { throw 7; }
        }
        int main() {
            int caught = 0;
            image::Filter().apply();
            for (int i = 0; i < 50000; i++) try { image::fail(); } catch (int) { caught++; }
            printf("%d", caught);
        }
    """
    done, seen = sh.profile(build(sh, source, compiler=compiler), flags=["--all"])
    assert done.stdout == "50000" and "runs_differ" not in warnings(seen)
    assert share_through(sh, "main", "image::Filter::apply", "image::Filter::inlined") == 1


def test_rust_names_and_inlining(sh):
    source = """
        #[inline(always)]
        fn inlined(turns: u64) -> u64 { (0..turns).fold(1, |x, i| std::hint::black_box(x * 3 ^ i)) }
        #[inline(never)]
        fn outer() -> u64 { inlined(200_000_000) }
        fn main() { println!("{}", std::thread::spawn(outer).join().unwrap()) }
    """
    sh.check("rustc", "-O", "-g", sh.write("app.rs", source))
    _, seen = sh.profile("./app")
    assert share_through(sh, "app::outer", "app::inlined") == 1
    assert total(seen, "app::inlined") > 0.8 * seen["cpu_s"]


@pytest.mark.parametrize("flags", [["-O0"], ["-O2"]])
def test_a_waiting_thread_has_its_whole_stack(sh, flags):
    source = "KEEP void nap(void) { usleep(400000); NO_TAIL_CALL; }\nint main(void) { nap(); return 0; }"
    _, seen = sh.profile(build(sh, source, *flags))
    assert total(seen, "main", "total_wait_s") >= total(seen, "nap", "total_wait_s") > 0.2


def test_a_deep_native_stack_is_marked_as_cut(sh):
    source = """
        KEEP void dive(int depth) { if (depth) dive(depth - 1); else spend(0.2); NO_TAIL_CALL; }
        int main(void) { dive(DEPTH); return 0; }
    """
    for depth in (2000, 10000):
        sh.profile(build(sh, source, f"-DDEPTH={depth}"))
        assert share_through(sh, "[truncated]", "dive", "spend") == 1


def test_code_on_a_stack_of_its_own(sh):
    source = """
        #include <ucontext.h>
        static ucontext_t back, task;
        KEEP void coroutine(void) { spend(0.2); NO_TAIL_CALL; }
        int main(void) {
            getcontext(&task);
            task.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
            task.uc_link = &back;
            makecontext(&task, coroutine, 0);
            return swapcontext(&back, &task);
        }
    """
    _, seen = sh.profile(build(sh, source), flags=["--all"])
    assert total(seen, "coroutine") == sh.about(0.2)


def test_libraries_that_take_each_others_place_keep_their_names(sh):
    for name in ("one", "two"):
        source = f"KEEP void {name}(void) {{ spend(0.1); NO_TAIL_CALL; }}"
        build(sh, source, "-shared", "-fPIC", name=f"{name}.so")
    source = """
        #include <dlfcn.h>
        static void use(const char *path, const char *name) {
            void *library = dlopen(path, RTLD_NOW);
            ((void (*)(void))dlsym(library, name))();
            dlclose(library);
        }
        int main(void) { use("./one.so", "one"); use("./two.so", "two"); return 0; }
    """
    _, seen = sh.profile(build(sh, source, "-ldl"))
    assert (total(seen, "one"), total(seen, "two")) == sh.about((0.1, 0.1))


def test_a_thread_that_libc_starts_is_adopted(sh):
    source = """
        #include <threads.h>
        KEEP int worker(void *unused) { spend(0.8); return 0; }
        int main(void) { thrd_t thread; thrd_create(&thread, worker, 0); spend(0.4); thrd_join(thread, 0); }
    """
    _, seen = sh.profile(build(sh, source))
    assert total(seen, "worker") > 0.3


def test_a_static_program_gets_totals_and_the_reason(sh):
    done, seen = sh.profile(build(sh, TWO_STAGES, "-static"), flags=["--all"])
    assert done.returncode == 0 and "static" in done.stderr
    assert "not_sampled" in warnings(seen)
    assert seen["cpu_s"] == sh.about(0.3, 0.05) and seen["memory"]["peak_heap_bytes"] is None


def test_a_child_with_a_cleared_environment_is_reported_as_missing(sh):
    _, seen = sh.profile("env", "-i", build(sh, TWO_STAGES))
    assert "not_sampled" in warnings(seen)
    assert seen["cpu_s"] == sh.about(0.3, 0.05)
