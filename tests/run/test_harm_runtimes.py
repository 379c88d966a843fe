"""The agent loads beside any libc, sanitizer and interpreter setting, and leaves the program its limits."""

import re
import sys
from pathlib import Path

import pytest
from profiles import build, site, total, warnings
from unharmed import COUNTING, both_agents, counted, messages, same_as_alone

approx = pytest.approx

THREADED = """
    static void *volatile block;
    KEEP void *work(void *unused) { spend(0.2); block = malloc(1000003); free(block); return 0; }
    int main(void) {
        pthread_t thread;
        pthread_create(&thread, 0, work, 0);
        pthread_join(thread, 0);
        puts("ran");
    }
"""


@both_agents
def test_the_agent_needs_no_library_and_no_symbol_version(sh, flags):
    agent = sh.profile("printenv", "LD_PRELOAD", flags=flags)[0].stdout.strip()
    assert not re.search("NEEDED|VERNEED", sh.check("readelf", "--dynamic", agent).stdout)
    imports = sh.check("nm", "--dynamic", "--undefined-only", agent).stdout.splitlines()
    assert imports and all(line.split()[0] in "wv" for line in imports)


@both_agents
def test_an_old_glibc_is_profiled_with_threads_and_without(sh, flags, sysroot):
    libraries = Path(sysroot) / "lib64"
    old = [f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64", f"-L{libraries}"]
    old += [f"-Wl,--disable-new-dtags,-rpath={libraries},--dynamic-linker={libraries}/ld-linux-x86-64.so.2"]
    unthreaded = THREADED[: THREADED.index("int main")] + "int main(void) { work(0); }"
    for source in (THREADED, unthreaded):
        _, seen = same_as_alone(sh, build(sh, source, "-Wl,--as-needed", *old), flags=flags)
        assert total(seen, "work") > 0
        assert not flags or counted(seen, "work", "allocated_bytes") == 1_000_003


@both_agents
def test_it_stays_out_under_musl_and_valgrind(sh, flags):
    musl, plain = build(sh, THREADED, compiler="musl-gcc", name="musl"), build(sh, THREADED)
    for command in ([musl], ["valgrind", "-q", "--error-exitcode=9", plain]):
        _, seen = same_as_alone(sh, *command, flags=flags)
        assert "not_sampled" in warnings(seen)


@both_agents
def test_a_program_under_qemu_runs(sh, flags):
    same_as_alone(sh, "qemu-x86_64", build(sh, THREADED), flags=flags)


@both_agents
@pytest.mark.parametrize("sanitizer", ["address", "address -static-libasan", "thread", "leak", "undefined"])
def test_sanitizers_start_with_their_own_options(sh, flags, sanitizer):
    options = 'const char *__asan_default_options(void) { return "detect_leaks=1"; }'
    program = build(sh, THREADED + options, *f"-fsanitize={sanitizer}".split())
    # ThreadSanitizer's fixed layout clashes with the randomisation of newer kernels.
    _, seen = same_as_alone(sh, "setarch", "-R", program, flags=flags)
    assert total(seen, "spend") > 0


@both_agents
def test_a_sanitizer_still_finds_the_bug(sh, flags):
    source = "static char text[99]; int main(int n, char **unused) { memcpy(text, text + n, 50 * n); }"
    done, _ = sh.profile(build(sh, source, "-fsanitize=address", "-fno-builtin"), flags=flags)
    assert done.returncode == 1 and "memcpy-param-overlap" in done.stderr


@both_agents
@pytest.mark.parametrize(("limit_mib", "is_sampled"), [(40, False), (200, True)])
def test_the_address_space_is_the_programs(sh, flags, limit_mib, is_sampled):
    wanted_mib = limit_mib * 0.96 - 4
    source = (
        f"int main(void) {{ spend(0.1); void *volatile all = malloc({wanted_mib} * 1048576); return !all; }}"
    )
    command = ["prlimit", f"--as={limit_mib << 20}", build(sh, source)]
    _, seen = same_as_alone(sh, *command, flags=flags)
    assert (total(seen, "spend") > 0) == is_sampled
    assert is_sampled or "not_sampled" in warnings(seen)


@pytest.mark.parametrize("spawn", ["pthread_create(&thread, 0, idle, 0)", "if (!fork()) idle(0)"])
def test_most_of_the_signal_queue_is_the_programs(sh, spawn):
    source = f"""
        static int done[2], ready[2];
        static void *idle(void *unused) {{
            char byte;
            if (getpid() == gettid()) close(done[1]);
            _exit(write(ready[1], "", 1) + read(done[0], &byte, 1));
        }}
        int main(void) {{
            pthread_t thread;
            timer_t timer;
            char byte;
            if (pipe(done) || pipe(ready)) abort();
            for (int i = 0; i < 150; i++) {{ {spawn}; if (read(ready[0], &byte, 1) != 1) abort(); }}
            for (int i = 0; i < 64; i++) if (timer_create(CLOCK_MONOTONIC, 0, &timer)) return 1;
        }}
    """
    # The queue is counted for each user, so in a namespace of its own no other test can fill it.
    apart = ["unshare", "--map-current-user"]
    if sh.call(*apart, "true").returncode:
        apart = []
    _, seen = same_as_alone(sh, *apart, "prlimit", "--sigpending=128", build(sh, source))
    assert "ulimit -i" in messages(seen, "not_sampled")


FILTER = """
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    static struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_writev, 0, 1),
        BPF_STMT(BPF_RET, VERDICT),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    static struct sock_fprog filter = {4, rules};
    int main(int count, char **words) {
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || INSTALL) abort();
        spend(0.03);
        execvp(words[1], words + 1);
    }
"""
BY_PRCTL = "-DINSTALL=prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)"
BY_SYSCALL = "-DINSTALL=syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter)"


@both_agents
@pytest.mark.parametrize("install", [BY_PRCTL, BY_SYSCALL])
def test_it_leaves_a_program_that_enters_a_sandbox(sh, flags, install):
    sandbox = build(sh, FILTER, install, "-DVERDICT=SECCOMP_RET_KILL_PROCESS", name="sandbox")
    _, seen = same_as_alone(sh, sandbox, build(sh, THREADED), flags=flags)
    assert "seccomp" in messages(seen, "counts_missing" if flags else "not_sampled")


@pytest.mark.parametrize("has_threads", [False, True])
def test_where_the_kernel_refuses_to_copy_only_a_lone_thread_is_read(sh, has_threads):
    container = build(sh, FILTER, BY_PRCTL, "-DVERDICT=SECCOMP_RET_ERRNO|EPERM")
    source = f"import spend, threading\nif {has_threads}: threading.Thread().start()\nspend.spend(0.3)"
    sh.check(container, "tare", "run", "-o", "out.tare", sys.executable, sh.write("s.py", source))
    seen = sh.report("out.tare")
    assert ("process_vm_writev" in messages(seen, "not_sampled")) == has_threads
    assert has_threads or total(seen, "spend") > 0


def test_it_gives_up_its_signal_to_a_program_that_takes_it(sh):
    source = """
        #include <sys/syscall.h>
        int main(void) {
            for (int number = 1; number <= 64; number++)
                syscall(SYS_rt_sigaction, number, (long[4]){0}, 0, 8);
            spend(0.1);
        }
    """
    _, seen = same_as_alone(sh, build(sh, source))
    assert "signal 33" in messages(seen, "not_sampled")


@pytest.mark.parametrize("options", [["-X", "dev"], ["-S", "-X", "tracemalloc"]])
def test_pythons_own_allocator_hooks_work_while_counting(sh, python, options):
    script = sh.write("s.py", "def f(): return bytearray(3_000_017)\nf(), f()")
    _, seen = same_as_alone(sh, python, *options, script, flags=COUNTING)
    assert total(seen, "f", "calls") == 2
    assert counted(seen, "f", "allocated_bytes") == approx(6_000_034, abs=140_000)


def test_code_objects_die_on_time_and_their_successors_are_told_apart(sh, python):
    source = """
        import gc, os, sys, weakref
        null = os.open("/dev/null", os.O_WRONLY)
        for number in range(1, 30):
            scope = {"write": os.write, "null": null}
            exec(f"def f{number}(): write(null, b'x')", scope)
            for _ in range(number): scope[f"f{number}"]()
            code = weakref.ref(scope[f"f{number}"].__code__)
            scope.clear()
            if "t" in sys.abiflags: gc.collect()
            assert code() is None
    """
    _, seen = same_as_alone(sh, python, sh.write("s.py", source), flags=COUNTING)
    for number in range(1, 30):
        assert total(seen, f"f{number}", "calls") == counted(seen, f"f{number}", "writes") == number


def test_counts_find_their_lines_through_generators_and_deep_stacks(sh, python):
    source = """
        import os
        null = os.open("/dev/null", os.O_WRONLY)
        def inner():
            for _ in range(13): yield os.write(null, b"x")
        def outer(): yield from inner()
        def dive(depth): return dive(depth - 1) if depth else sum(map(int, outer()))
        def top(): return dive(700) + dive(3)
        top()
    """
    _, seen = same_as_alone(sh, python, sh.write("s.py", source), flags=COUNTING)
    assert site(seen, "inner", "os.write(", by="writes")["writes"] == 26
    assert site(seen, "top", "dive(700)", by="writes")["writes"] == 13
