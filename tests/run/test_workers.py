"""Every thread and child is in the one profile, and many of them cost little."""

import pytest
from profiles import build, printed, total

approx = pytest.approx


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(sh, method):
    source = f"""
        import multiprocessing, spend
        def job(_): spend.spend(0.1)
        if __name__ == "__main__":
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                pool.map(job, range(4))
    """
    _, seen = sh.profile_python(source, flags=["--calls"])
    assert total(seen, "job") == sh.about(0.4, 0.05)
    assert total(seen, "job", "calls") == 4
    assert len({process["pid"] for process in seen["processes"]}) >= 3


def test_children_are_identified(sh):
    source = """
        import os, subprocess, sys, time
        code = "import spend; spend.spend(0.2)"
        subprocess.run([sys.executable, "-c", code], env={**os.environ, "RANK": "5"})
        print([time.process_time(), sum(os.times()[2:4])])
    """
    done, seen = sh.profile_python(source)
    parent, child = seen["processes"]
    assert (parent["rank"], child["rank"]) == (None, 5)
    assert "spend.spend(0.2)" in str(child["command"])
    assert [parent["cpu_s"], child["cpu_s"]] == approx(printed(done), abs=0.06)


def test_hundreds_of_threads(sh):
    source = """
        static pthread_barrier_t all;
        static _Atomic long used_ns;
        /* Reading the CPU clock as it went would let the scheduler switch between ticks. */
        KEEP void *worker(void *unused) {
            pthread_barrier_wait(&all);
            for (volatile unsigned i = 0, sink = 0; i < 1000000; i++) sink = sink * 3 + 1;
            struct timespec used;
            clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
            used_ns += used.tv_sec * 1000000000 + used.tv_nsec;
            pthread_exit(0);
        }
        int main(void) {
            pthread_t threads[400];
            pthread_barrier_init(&all, 0, 400);
            for (int i = 0; i < 400; i++) pthread_create(&threads[i], 0, worker, 0);
            for (int i = 0; i < 400; i++) pthread_join(threads[i], 0);
            printf("%f", used_ns / 1e9);
        }
    """
    done, seen = sh.profile(build(sh, source))
    assert done.returncode == 0
    # A thread of 1 ms is sampled one time in four. Then the sum has a deviation of 9%.
    assert total(seen, "worker") == approx(printed(done), rel=0.45)


def test_dlopen_fork_malloc_and_cancellation_at_once_do_not_hang(sh):
    build(
        sh,
        "__thread char local[100]; int touch(void) { return ++local[0]; }",
        "-shared",
        "-fPIC",
        name="l.so",
    )
    source = """
        #include <dlfcn.h>
        #include <sys/wait.h>
        static void *load(void *unused) {
            for (int i = 0; i < 1500; i++) {
                void *library = dlopen("./l.so", RTLD_NOW);
                ((int (*)(void))dlsym(library, "touch"))();
                dlclose(library);
            }
            return 0;
        }
        static void *churn(void *unused) {
            for (int i = 0; i < 100000; i++) { void *volatile block = malloc(i % 9 * 20000); free(block); }
            return 0;
        }
        static void *block(void *pipe) { char byte; return (void *)read(*(int *)pipe, &byte, 1); }
        int main(void) {
            int ends[2], status, failed = pipe(ends);
            pthread_t threads[4];
            void *(*jobs[])(void *) = {load, load, churn, block};
            for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, jobs[i], ends);
            for (int i = 0; i < 150; i++) {
                if (!fork()) { void *volatile block = malloc(1 << 20); free(block); _exit(0); }
                wait(&status);
                failed |= status;
            }
            pthread_cancel(threads[3]);
            for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
            return failed;
        }
    """
    done, seen = sh.profile(build(sh, source, "-ldl"), flags=["--all"], timeout=90)
    # The runs may differ in their reads: a library is not loaded again while the other thread holds it.
    # The counts are there only if both ended alike.
    assert done.returncode == 0 and seen["memory"]["peak_heap_bytes"] >= 1 << 20
