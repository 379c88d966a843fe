"""An attached program cannot tell."""

import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from attaching import attach, attach_to_the_end, begin, build, dump, forbidding, status, total, until

SIGNALLED = """
    static volatile long got, sum;
    static void count(int number, siginfo_t *info, void *context) { got++; sum += info->si_value.sival_int; }
    static volatile int is_done;
    static void *reader(void *unused) { getchar(); is_done = 1; return unused; }
    int main(void) {
        struct sigaction action = {.sa_sigaction = count, .sa_flags = SA_SIGINFO};
        sigaction(SIGRTMIN, &action, NULL);
        puts("ready"); fflush(stdout);
        pthread_t thread;
        pthread_create(&thread, NULL, reader, NULL);
        long sent = 0;
        while (!is_done) pthread_sigqueue(pthread_self(), SIGRTMIN, (union sigval){3}), sent++;
        printf("%ld %ld\\n", sent - got, 3 * sent - sum);
    }
"""


@pytest.fixture(params=["default", "stop"])
def way(request, sh):
    """tare's flags, and the words before it."""
    return ([], []) if request.param == "default" else (["--stop"], forbidding(sh, "perf_event_open"))


def test_no_wait_is_cut_short(sh, start, way):
    source = """
        #include <poll.h>
        #include <sys/epoll.h>
        #include <sys/socket.h>
        int main(void) {
            int poller = epoll_create1(0), pair[2], cut = 0;
            struct timespec brief = {0, 20000};
            struct epoll_event event;
            sigset_t none;
            sigemptyset(&none);
            socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
            setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1}, sizeof(struct timeval));
            puts("ready"); fflush(stdout); getchar();
            for (double end = now(CLOCK_MONOTONIC) + 4; now(CLOCK_MONOTONIC) < end;) {
                for (int turn = 0; turn < 300; turn++) {
                    spend(0.00001);
                    cut += sigtimedwait(&none, NULL, &brief) < 0 && errno == EINTR;
                    cut += nanosleep(&brief, NULL) < 0;
                }
                cut += epoll_wait(poller, &event, 1, 1) < 0;
                cut += read(pair[0], &event, 1) < 0 && errno == EINTR;
            }
            printf("%d\\n", cut);
        }
    """
    printed, seen = attach_to_the_end(sh, start(build(sh, source)), *way[0], prefix=way[1])
    assert printed == "0\n" and total(seen, "main") > 0


def test_no_transfer_is_cut_short(sh, start):
    source = """
        #include <fcntl.h>
        #include <sys/random.h>
        static char block[1 << 20], sink[1 << 16];
        static int ends[2];
        static volatile int is_done, cut;
        static void *drain(void *unused) { while (read(ends[0], sink, sizeof sink)); return unused; }
        static void *pour(void *unused) {
            while (!is_done) cut += write(ends[1], block, sizeof block) != sizeof block;
            return unused;
        }
        static void *draw(void *unused) {
            static char noise[1 << 20];
            while (!is_done) cut += getrandom(noise, sizeof noise, 0) != sizeof noise;
            return unused;
        }
        int main(void) {
            pthread_t threads[3];
            if (pipe(ends)) return 1;
            pthread_create(threads, NULL, drain, NULL);
            pthread_create(threads + 1, NULL, pour, NULL);
            pthread_create(threads + 2, NULL, draw, NULL);
            puts("ready"); fflush(stdout); getchar();
            sleep(2); is_done = 1;
            printf("%d\\n", cut);
        }
    """
    printed, seen = attach_to_the_end(sh, start(build(sh, source)))
    assert printed == "0\n" and total(seen, "draw") > 0


@pytest.mark.parametrize("is_perf_allowed", [True, False])
def test_a_rare_large_print_is_whole_and_nothing_is_traced(sh, start, is_perf_allowed):
    script = """
        import select, sys
        print("ready")
        while not select.select([sys.stdin], [], [], 0)[0]:
            for step in range(300): print(step, sum(range(3000)))
            print("x" * 2_000_003)
    """
    process = start(sys.executable, sh.write("s.py", script))
    prefix = [] if is_perf_allowed else forbidding(sh, "perf_event_open")
    with ThreadPoolExecutor() as pool, begin(sh, process.pid, prefix=prefix) as recorder:
        lengths = pool.submit(lambda: {len(line) for line in process.stdout if line.startswith("x")})
        dumps = pool.submit(lambda: [dump(sh, process.pid, prefix=prefix) for _ in range(10)])
        tracers = set()
        while not dumps.done():
            tracers.add(status(process.pid, "TracerPid"))
        process.stdin.close()
        assert (lengths.result(), tracers, recorder.wait(60)) == ({2_000_004}, {"0"}, 0)
    assert all(seen["threads"] for seen in dumps.result())


def test_a_process_that_another_tool_traces(sh, start):
    program = build(sh, 'int main(void) { printf("%d\\n", getpid()); fflush(stdout); for (;;) spend(1); }')
    traced = start("strace", "-o", "/dev/null", "-e", "trace=none", "--seccomp-bpf", "-f", program)
    assert total(attach(sh, traced.first_line, 1)[1], "spend") > 0


def test_no_signal_is_lost_even_when_tare_is_killed(sh, start, way):
    process, moments = start(build(sh, SIGNALLED)), random.Random(1)
    assert attach(sh, process.pid, 1)[1]["samples"] > 0
    for _ in range(10):
        with subprocess.Popen(
            [*way[1], "tare", "attach", "-q", *way[0], str(process.pid)], cwd=sh.folder
        ) as recorder:
            time.sleep(0.06 + moments.random() / 10)
            # So that the kill is likely to find a thread held.
            end = time.monotonic() + 0.2
            while "--stop" in way[0] and status(process.pid, "TracerPid") == "0" and time.monotonic() < end:
                pass
            assert recorder.poll() is None
            recorder.kill()
    assert status(process.pid, "TracerPid") == "0"
    assert process.communicate("\n", timeout=60)[0] == "0 0\n"


def test_a_stopped_process_stays_stopped_and_job_control_works(sh, start, way):
    process = start(build(sh, 'int main(void) { puts("ready"); fflush(stdout); for (;;) spend(1); }'))
    with begin(sh, process.pid, *way[0], prefix=way[1]) as recorder:
        for turn in range(100):
            process.send_signal(signal.SIGSTOP)
            assert os.waitid(os.P_PID, process.pid, os.WSTOPPED).si_status == signal.SIGSTOP
            process.send_signal(signal.SIGCONT)
            os.waitid(os.P_PID, process.pid, os.WCONTINUED)
            time.sleep(turn % 7 / 1000)
        process.send_signal(signal.SIGSTOP)
        until(lambda: status(process.pid, "State") == "T")
        recorder.terminate()
    attach(sh, process.pid, 0.2)
    assert "spend" in [frame["function"] for frame in dump(sh, process.pid)["threads"][0]["frames"]]
    assert "stopped by a signal" in sh.check("tare", "dump", process.pid).stdout
    assert status(process.pid, "State") == "T"


@pytest.mark.parametrize("leader_leaves", [0, 1])
def test_threads_and_children_that_end_under_a_stop_are_reaped_as_usual(sh, start, leader_leaves):
    source = """
        #include <sys/wait.h>
        static void *brief(void *unused) { spend(0.012); return unused; }
        static void *last(void *unused) { spend(0.02); exit(7); }
        int main(int count, char **words) {
            int wrong = 0;
            puts("ready"); fflush(stdout); getchar();
            for (int turn = 0; turn < 40; turn++) {
                pthread_t thread;
                int status;
                if (!fork()) {
                    pthread_create(&thread, NULL, brief, NULL);
                    pthread_create(&thread, NULL, last, NULL);
                    brief(NULL);
                    if (atoi(words[1])) pthread_exit(NULL);
                    for (;;) spend(1);
                }
                wrong += waitpid(-1, &status, WUNTRACED) < 0 || status != W_EXITCODE(7, 0);
            }
            printf("%d\\n", wrong);
        }
    """
    printed, seen = attach_to_the_end(
        sh, start(build(sh, source), leader_leaves), "--stop", prefix=forbidding(sh, "perf_event_open")
    )
    assert printed == "0\n" and total(seen, "spend") > 0


def test_leak_sanitizer_can_always_trace_its_own_process(sh, start):
    source = """
        #include <poll.h>
        #include <sanitizer/lsan_interface.h>
        int main(void) {
            struct pollfd input = {.fd = 0, .events = POLLIN};
            int leaks = 0;
            puts("ready"); fflush(stdout);
            while (!poll(&input, 1, 0)) { spend(0.002); leaks += __lsan_do_recoverable_leak_check(); }
            printf("%d\\n", leaks);
        }
    """
    process = start(build(sh, source, "-fsanitize=address"))
    with begin(sh, process.pid) as recorder:
        tracers, end = set(), time.monotonic() + 2
        while time.monotonic() < end and process.poll() is None:
            tracers.add(int(status(process.pid, "TracerPid")))
        own_threads = {int(tid) for tid in os.listdir(f"/proc/{recorder.pid}/task")}
        assert process.communicate("\n", timeout=60) == ("0\n", None) and process.returncode == 0
        assert recorder.wait(60) == 0
    seen = sh.report("out.tare")
    assert not tracers & own_threads
    assert total(seen, "spend") > 0
