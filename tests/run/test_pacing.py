"""Programs that are paced by the clock, and so run in step with the kernel's tick."""

import pytest
from profiles import build, printed, total, warnings

# Each stage is far shorter than a tick, so ticks alone give one of them everything, or neither anything.
PACED = """
    enum { MILLISECOND = 1000000, SECOND = 1000000000 };
    static long spent[3], length, is_spinning;
    static long now_ns(void) { return now(CLOCK_MONOTONIC) * SECOND; }
    // Reading the CPU clock would hand the core over, so a turn that took long is taken to have been off it.
    static inline __attribute__((always_inline)) void work(int stage, long due) {
        long enough = spent[stage] + length, last = now_ns();
        while (is_spinning ? last < due : spent[stage] < enough) {
            for (volatile int turn = 0; turn < 5000; turn++);
            long taken = now_ns() - last;
            last += taken;
            if (taken < MILLISECOND / 10) spent[stage] += taken;
        }
    }
    KEEP void first(long due) { work(0, due); }
    KEEP void second(long due) { work(1, due); }
    KEEP void until_noticed(long due) { work(2, due); }
    // Samples show a pace by moving between pages of code. At 100 Hz the ticks fall 2 ms apart in the period,
    // so exactly one of them is in a stage.
    KEEP __attribute__((aligned(4096))) void spin(long due) {
        while (now_ns() < due) for (volatile int turn = 0; turn < 5000; turn++);
    }
    int main(int count, char **words) {
        long start = now_ns(), end = start + atol(words[1]) * SECOND, period = SECOND / atol(words[2]);
        int cut = 0;
        length = period / 8 < MILLISECOND ? period / 8 : MILLISECOND, is_spinning = count > 3;
        for (long due = start; due < end; due += ((now_ns() - due) / period + 1) * period) {
            struct timespec time = {due / SECOND, due % SECOND};
            if (is_spinning) spin(due);
            else cut += clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR;
            int is_early = due < start + 1500 * MILLISECOND;
            (is_early ? until_noticed : first)(due + length);
            (is_early ? until_noticed : second)(due + 2 * length);
        }
        printf("[%f, %f, %d]", spent[0] / 1e9, spent[1] / 1e9, cut);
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
# Goes before other work, if the user may ask for that. The scheduler weighs the command's session first.
FOREMOST = ("sh", "-c", 'echo -15 > /proc/self/autogroup; exec nice -n -15 "$@"', "sh")


def paces(in_the_soak):
    paces = [pytest.param([hertz], marks=[pytest.mark.soak] * (hertz == in_the_soak)) for hertz in (50, 250)]
    return pytest.mark.parametrize("pace", [*paces, [100, "spinning"]], ids=str)


def profile(sh, *command, launcher=()):
    done = sh.check(*FOREMOST, *launcher, "tare", "run", "-q", "-o", "out.tare", *command)
    return done, sh.report("out.tare")


def skip_if_paced_by_the_scheduler(seen):
    """A thread that is often queued runs when the scheduler's ticks let it, and not by its own clock."""
    if sum(row["queued_s"] for row in seen["threads"]) > seen["cpu_s"] / 3:
        pytest.skip("the machine was too busy for the program to keep its pace")


@paces(in_the_soak=250)
def test_the_shares_are_true_and_no_sleep_is_cut(sh, pace):
    if sh.call(build(sh, HAS_PERF)).returncode:
        pytest.skip("perf_event_open is forbidden")
    done, seen = profile(sh, build(sh, PACED), 6, *pace)
    *truth, cut = printed(done)
    assert cut == 0 and "tick_aliasing" not in warnings(seen)
    skip_if_paced_by_the_scheduler(seen)
    # The looks get rarer as they get costlier, so the margin goes by the samples that a stage has.
    samples = sum(total(seen, name, "total_samples") for name in ("first", "second")) / 2
    # However few they are, no stage may have none, which is what ticks alone would give it.
    least = max(0.75 - 4.5 / max(samples, 1) ** 0.5, 0)
    shares = [total(seen, "first") / truth[0], total(seen, "second") / truth[1]]
    assert min(shares) > least and seen["samples"] > 30


def without_perf(sh, *command):
    return profile(sh, *command, launcher=[build(sh, WITHOUT_PERF, name="forbid")])[1]


@paces(in_the_soak=50)
def test_where_that_cannot_be_done_there_is_a_warning(sh, pace):
    seen = without_perf(sh, build(sh, PACED), 4, *pace)
    skip_if_paced_by_the_scheduler(seen)
    assert "tick_aliasing" in warnings(seen)


def test_random_sleeps_get_no_warning(sh):
    source = """
        import random, time
        for _ in range(300):
            time.sleep(random.uniform(0, 0.01))
            sum(range(random.randrange(200_000)))
    """
    seen = without_perf(sh, sh.write("s.py", source))
    skip_if_paced_by_the_scheduler(seen)
    assert "tick_aliasing" not in warnings(seen)
