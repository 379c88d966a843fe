"""A seccomp filter that is installed without libc's help never meets a system call of the agent's."""

import sys

import pytest
from profiles import build, total
from unharmed import both_agents, messages, same_as_alone

# `confine` kills the process at any call that the agent makes and that these programs can do without.
CONFINE = """
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <sys/wait.h>
    #define KILL(name) \\
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)
    static struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), KILL(gettid), KILL(getpid), KILL(clock_gettime),
        KILL(process_vm_writev), KILL(socket), KILL(sigaltstack), KILL(timer_create), KILL(timer_delete),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    static long raw(long number, long first, long second, void *third) {
        __asm__ volatile("xor %%r10d, %%r10d; xor %%r8d, %%r8d; syscall"
                         : "+a"(number) : "D"(first), "S"(second), "d"(third)
                         : "rcx", "r8", "r10", "r11", "memory");
        return number;
    }
    void confine(void) { if (raw(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0) || INSTALL) abort(); }
    void *compute(void *unused) { for (volatile int i = 0; i < 30000000; i++); return 0; }
"""
BY_SECCOMP = "-DINSTALL=raw(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter)"
BY_PRCTL = "-DINSTALL=raw(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)"
STRICT = "-DINSTALL=raw(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 0, 0)"

BUSY = """
    int main(void) {
        pthread_t before, after;
        pthread_create(&before, 0, compute, 0);
        confine();
        pthread_create(&after, 0, compute, 0);
        pthread_join(before, 0), pthread_join(after, 0);
        int status = 0;
        fork() ? wait(&status) : (compute(0), exit(0), 0);
        return status != 0;
    }
"""


@both_agents
@pytest.mark.parametrize("install", [BY_SECCOMP, BY_PRCTL], ids=["seccomp", "prctl"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_threads_forks_and_the_exit_under_a_raw_filter(sh, flags, install, level):
    _, seen = same_as_alone(sh, build(sh, CONFINE + BUSY, install, level), flags=flags)
    assert "seccomp" in messages(seen, "counts_missing" if flags else "not_sampled")


def test_a_large_program_that_gains_a_filter_when_it_is_built_again(sh):
    main = """
        __asm__(".text; .fill 5000000, 1, 0x90");
        int main(void) { confine(); compute(0); }
    """
    for install, is_sampled in [("-DINSTALL=0", True), (BY_SECCOMP, False)]:
        program = build(sh, CONFINE + main, install)
        for _ in range(2):
            _, seen = same_as_alone(sh, program)
            assert ("seccomp" not in messages(seen, "not_sampled")) == is_sampled


def test_strict_mode(sh):
    main = 'int main(void) { confine(); compute(0); write(1, "ok", 2); raw(SYS_exit, 0, 0, 0); }'
    assert same_as_alone(sh, build(sh, CONFINE + main, STRICT))[0] == "ok"


def test_a_static_launcher(sh):
    main = "int main(int count, char **words) { confine(); execv(words[1], words + 1); }"
    launcher = build(sh, CONFINE + main, BY_SECCOMP, "-static", name="launcher")
    program = build(sh, "int main(void) { for (volatile int i = 0; i < 30000000; i++); }")
    _, seen = same_as_alone(sh, launcher, program)
    assert "seccomp" in messages(seen, "not_sampled")


@pytest.mark.parametrize(
    "install",
    [
        "ctypes.CDLL('./raw.so').confine()",
        "ctypes.CDLL('./eager.so')",
        "assert libc.syscall(317, 1, 0, rules) == 0",
        "assert libc.prctl(22, 2, rules) == 0",
    ],
)
def test_python(sh, install):
    shared = ["-shared", "-fPIC"]
    build(sh, CONFINE, "-DINSTALL=0", *shared, name="rules.so")
    build(sh, CONFINE, BY_SECCOMP, *shared, name="raw.so")
    eager = "__attribute__((constructor)) static void early(void) { confine(); }"
    build(sh, CONFINE + eager, BY_SECCOMP, *shared, name="eager.so")
    source = f"""
        import ctypes
        libc, rules = ctypes.CDLL("libc.so.6"), ctypes.CDLL("./rules.so").filter
        libc.prctl(38, 1, 0, 0, 0)
        {install}
        print(sum(range(5_000_000)))
    """
    same_as_alone(sh, sys.executable, sh.write("s.py", source))


@pytest.mark.parametrize("call", ["Syscall(317, 1, 1, filter)", "RawSyscall6(157, 22, 2, filter, 0, 0, 0)"])
def test_go(sh, call):
    source = f"""
        package main
        import "C"
        import ("runtime"; "syscall"; "unsafe")
        var rules = []syscall.SockFilter{{
            {{0x20, 0, 0, 0}}, {{0x15, 0, 1, 311}}, {{6, 0, 0, 1 << 31}}, {{6, 0, 0, 0x7fff0000}}}}
        var program = syscall.SockFprog{{Len: 4, Filter: &rules[0]}}
        func main() {{
            runtime.LockOSThread()
            filter := uintptr(unsafe.Pointer(&program))
            syscall.RawSyscall6(syscall.SYS_PRCTL, 38, 1, 0, 0, 0, 0)
            if _, _, failure := syscall.{call}; failure != 0 {{ panic(failure) }}
            sum := 0
            for i := 0; i < 100000000; i++ {{ sum += i % 7 }}
            println(sum)
        }}
    """
    sh.check("go", "build", sh.write("app.go", source), env={"CGO_ENABLED": "1", "CC": "cc"})
    same_as_alone(sh, "./app")


def test_other_raw_calls_cost_no_samples(sh):
    main = """
        KEEP void check(long holds, int line) { if (!holds) raw(SYS_exit, line, 0, 0); }
        int main(int count, char **words) { confine(); check(count, SYS_seccomp); spend(0.2); }
    """
    _, seen = same_as_alone(sh, build(sh, CONFINE + main, "-DINSTALL=0"))
    assert total(seen, "spend") > 0.1
