"""The agent keeps off the program's stacks and registers."""

import signal
import sys

import pytest
from profiles import build, printed, site, total, warnings
from unharmed import COUNTING, both_agents, counted, same_as_alone

EAGER = "-Wl,-z,now"

# Works on a painted stack, and returns how many bytes of it were written to.
COROUTINE = """
    #include <fcntl.h>
    #include <sys/mman.h>
    #include <ucontext.h>
    static unsigned char stack[1 << 16] __attribute__((aligned(16)));
    static ucontext_t caller, coroutine;
    static void *volatile block;
    static volatile size_t size = 1 << 20;
    KEEP void work(void) {
        for (volatile long i = 0; i < 100000000; i++);
        for (int i = 0; i < 7; i++) {
            int file = open("/dev/null", O_WRONLY);
            block = memcpy(malloc(size), stack, size >> 4);
            if (write(file, block, 3) != 3 || close(file)) abort();
            free(block);
            int kind = i % 2 ? MAP_SHARED : MAP_PRIVATE;
            char *pages = mmap(0, 4 * size, PROT_WRITE, kind | MAP_ANONYMOUS, -1, 0);
            madvise(pages, size, MADV_DONTNEED), munmap(pages + size, size), munmap(pages, 4 * size);
        }
    }
    int stack_used(void) {
        work();
        memset(stack, 0xa5, sizeof stack);
        getcontext(&coroutine);
        coroutine.uc_stack = (stack_t){stack, 0, sizeof stack};
        coroutine.uc_link = &caller;
        makecontext(&coroutine, work, 0);
        swapcontext(&caller, &coroutine);
        int untouched = 0;
        while (stack[untouched] == 0xa5) untouched++;
        return sizeof stack - untouched;
    }
    static void *in_thread(void *unused) { return (void *)(long)stack_used(); }
    long used_in_thread(void) {
        pthread_t thread;
        void *used;
        pthread_create(&thread, 0, in_thread, 0);
        pthread_join(thread, &used);
        return (long)used;
    }
    int main(void) { printf("[%d, %ld]", stack_used(), used_in_thread()); }
"""


@pytest.mark.parametrize(("flags", "allowance"), [([], 0), (COUNTING, 768)])
def test_a_coroutines_stack_is_left_alone(sh, flags, allowance):
    program = build(sh, COROUTINE, EAGER)
    done, seen = sh.profile(program, flags=flags)
    for used, alone in zip(printed(done), printed(sh.check(program)), strict=True):
        assert used <= alone + allowance
    assert total(seen, "work") > 0.05
    if flags:
        assert site(seen, "work", "write(", by="writes")["writes"] == 28


def test_a_coroutines_stack_is_left_alone_in_a_profiled_block(sh):
    build(sh, COROUTINE, EAGER, "-shared", "-fPIC", name="coroutine.so")
    source = """
        import ctypes, tare
        library = ctypes.CDLL("./coroutine.so")
        alone = library.stack_used(), library.used_in_thread()
        with tare.profile() as profile:
            assert library.stack_used() <= alone[0] and library.used_in_thread() <= alone[1]
        assert profile.to_dict()["samples"] > 10
        # Go adopts the alternate stack that it finds, so that must stay.
        flags = (ctypes.c_long * 3)()
        assert ctypes.CDLL(None).sigaltstack(None, flags) == 0 and flags[1] == 0
    """
    sh.check(sys.executable, sh.write("s.py", source))


@both_agents
@pytest.mark.parametrize(("size", "is_sampled"), [(2048, False), (5120, True), (8192, True)])
@pytest.mark.parametrize("order", ["STACK; HANDLER", "HANDLER; STACK"])
def test_a_small_signal_stack_of_the_programs_never_overflows(sh, flags, size, is_sampled, order):
    source = f"""
        #include <sys/mman.h>
        static void handle(int number) {{ for (volatile long i = 0; i < 40000000; i++); }}
        #define STACK if (sigaltstack(&(stack_t){{low, 0, {size}}}, 0)) return puts("refused"), 0
        #define HANDLER sigaction(SIGUSR1, &(struct sigaction){{{{handle}}, .sa_flags = SA_ONSTACK}}, 0)
        int main(void) {{
            char *low = (char *)mmap(0, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + 65536;
            struct sigaction seen;
            mprotect(low, {size}, PROT_READ | PROT_WRITE);
            {order};
            if ({size} > 4096) raise(SIGUSR1);
            spend(0.1);
            sigaction(SIGUSR1, 0, &seen);
            printf("%lx", *(long *)&seen.sa_mask);
        }}
    """
    output, seen = same_as_alone(sh, build(sh, source, EAGER), flags=flags)
    if output != "refused\n":
        assert (total(seen, "spend") > 0) == is_sampled
        assert is_sampled or "not_sampled" in warnings(seen)


def test_the_program_sees_only_its_own_signal_stack(sh):
    source = """
        static char own[1 << 16];
        static void show(void) {
            stack_t now;
            sigaltstack(0, &now);
            printf("%d %d %zu\\n", now.ss_sp == own, now.ss_flags, now.ss_size);
        }
        static void *run(void *unused) {
            show();
            sigaltstack(&(stack_t){own, 0, sizeof own}, 0);
            show();
            sigaltstack(&(stack_t){0, SS_DISABLE, 0}, 0);
            spend(0.1);
            show();
            return 0;
        }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); pthread_join(t, 0); run(0); }
    """
    _, seen = same_as_alone(sh, build(sh, source))
    assert total(seen, "spend") > 0.11


@both_agents
def test_rust_still_reports_its_stack_overflow(sh, flags):
    source = """
        #[allow(unconditional_recursion)]
        fn dive(depth: u64) -> u64 { std::hint::black_box(dive(depth + 1)) + 1 }
        fn main() { _ = std::thread::spawn(|| dive(0)).join(); }
    """
    sh.check("rustc", sh.write("dive.rs", source))
    done, _ = sh.profile("./dive", flags=flags)
    assert done.returncode == -signal.SIGABRT and "has overflowed its stack" in done.stderr


@both_agents
def test_a_thread_that_moves_its_thread_pointer_is_sampled(sh, flags):
    source = """
        #include <asm/prctl.h>
        #include <sys/syscall.h>
        #define CONTROL(code, value) ({ long result; __asm__ volatile("syscall" : "=a"(result) \\
            : "0"(SYS_arch_prctl), "D"(code), "S"(value) : "rcx", "r11", "memory"); })
        KEEP void adrift(void) { for (volatile long i = 0; i < 200000000; i++); }
        int main(void) {
            long base;
            CONTROL(ARCH_GET_FS, &base);
            CONTROL(ARCH_SET_FS, 4096L);
            adrift();
            CONTROL(ARCH_SET_FS, base);
        }
    """
    _, seen = same_as_alone(sh, build(sh, source, "-fno-stack-protector"), flags=flags)
    assert total(seen, "adrift") > 0.02


def test_greenlets_switch_while_their_stacks_are_counted(sh):
    source = """
        import os, greenlet
        main, null = greenlet.getcurrent(), os.open("/dev/null", os.O_WRONLY)
        def dive(depth):
            if depth: return sum(map(dive, [depth - 1]))
            for _ in range(2000): main.switch(), os.write(null, b"x")
            return 1
        waiting = [greenlet.greenlet(dive) for _ in range(5)]
        for depth, one in enumerate(waiting): one.switch(7 * depth)
        while waiting := [one for one in waiting if not one.dead]:
            for one in waiting: one.switch()
    """
    _, seen = same_as_alone(sh, sys.executable, sh.write("s.py", source), flags=COUNTING)
    assert site(seen, "dive", "os.write(", by="writes")["writes"] == 10_000


def test_unwind_rules_that_lead_nowhere_do_no_harm(sh):
    source = """
        __asm__(".globl liar; .type liar, @function; liar: .cfi_startproc;"
                "push %rbp; mov $0x7000000, %rbp; .cfi_def_cfa rbp, 16;"
                "call malloc@PLT; pop %rbp; ret; .cfi_endproc; .size liar, . - liar");
        void *liar(size_t);
        int main(void) { for (int i = 0; i < 3; i++) free(liar(1000003)); }
    """
    _, seen = same_as_alone(sh, build(sh, source), flags=COUNTING)
    assert counted(seen, "liar", "allocated_bytes") == 3_000_009
