"""Programs that are paced by the clock, and so run in step with the kernel's tick."""

import pytest
from profiles import build, total, warnings

# Each stage is far shorter than a tick, so ticks alone give one of them everything, or neither anything.
PACED = """
    #include <errno.h>
    #include <stdio.h>
    #include <stdlib.h>
    static double spent[2];
    static double seconds(clockid_t clock) {
        struct timespec now;
        clock_gettime(clock, &now);
        return now.tv_sec + now.tv_nsec * 1e-9;
    }
    static inline __attribute__((always_inline)) void work(int stage) {
        double start = seconds(CLOCK_THREAD_CPUTIME_ID), now;
        do for (volatile int turn = 0; turn < 10000; turn++);
        while ((now = seconds(CLOCK_THREAD_CPUTIME_ID)) < start + 0.0008);
        spent[stage] += now - start;
    }
    KEEP void first(void) { work(0); }
    KEEP void second(void) { work(1); }
    int main(int count, char **words) {
        long hertz = atoi(words[1]), cut = 0;
        struct timespec due;
        clock_gettime(CLOCK_MONOTONIC, &due);
        for (int period = 0; period < 6 * hertz; period++) {
            due.tv_nsec += 1000000000 / hertz;
            due.tv_sec += due.tv_nsec / 1000000000;
            due.tv_nsec %= 1000000000;
            if (count > 2) while (seconds(CLOCK_MONOTONIC) < due.tv_sec + due.tv_nsec * 1e-9);
            else cut += clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) == EINTR;
            first();
            second();
        }
        printf("%f %f %ld\\n", spent[0], spent[1], cut);
    }
"""
WITHOUT_PERF = """
    #include <errno.h>
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    int main(int count, char **words) {
        struct sock_filter rules[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
        return count > 1 && execvp(words[1], words + 1);
    }
"""
HAS_PERF = """
    #include <linux/perf_event.h>
    #include <sys/syscall.h>
    int main(void) {
        struct perf_event_attr event = {.type = 1, .size = sizeof event, .exclude_kernel = 1};
        event.remove_on_exec = 1;
        return syscall(SYS_perf_event_open, &event, 0, -1, -1, 0) < 0;
    }
"""
# On a crowded machine the scheduler has its own say in when a thread runs.
ATTEMPTS = range(3)


@pytest.mark.parametrize("arguments", [[50], [250], [100, "spinning"]], ids=str)
def test_the_shares_are_true_and_no_sleep_is_cut(sh, arguments):
    if sh.call(build(sh, HAS_PERF)).returncode:
        pytest.skip("perf_event_open is forbidden")
    program = build(sh, PACED)

    def error():
        done, seen = sh.profile(program, *arguments)
        *truth, cut = map(float, done.stdout.split())
        assert cut == 0 and "tick_aliasing" not in warnings(seen)
        return max(
            abs(total(seen, name) / true - 1) for name, true in zip(["first", "second"], truth, strict=True)
        )

    assert any(error() < 0.3 for _ in ATTEMPTS)


def without_perf(sh, *command):
    sh.check(build(sh, WITHOUT_PERF, name="forbid"), "tare", "run", "-q", "-o", "out.tare", *command)
    return warnings(sh.report("out.tare"))


@pytest.mark.parametrize("arguments", [[50], [250], [100, "spinning"]], ids=str)
def test_where_that_cannot_be_done_there_is_a_warning(sh, arguments):
    assert any("tick_aliasing" in without_perf(sh, build(sh, PACED), *arguments) for _ in ATTEMPTS)


def test_random_sleeps_get_no_warning(sh):
    source = """
        import random, time
        for _ in range(300):
            time.sleep(random.uniform(0, 0.01))
            sum(range(random.randrange(200_000)))
    """
    assert any("tick_aliasing" not in without_perf(sh, sh.write("s.py", source)) for _ in ATTEMPTS)
