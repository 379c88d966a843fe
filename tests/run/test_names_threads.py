"""Threads and processes have their names, and their queueing and GIL waits add up."""

import os

import pytest
from profiles import build, printed
from recorded import Recorded, named

approx = pytest.approx
ONE_CORE = ("taskset", "-c", str(min(os.sched_getaffinity(0))))


def test_python_threads_have_their_whole_names(sh, python):
    source = """
        import concurrent.futures, threading, time
        from spend import spend
        class Slotted(threading.Thread):
            __slots__ = ("extra",)
        def renamed():
            spend(0.02)
            threading.current_thread().name = "renamed later"
            for _ in range(60): spend(0.001), time.sleep(0.01)
        threads = [
            threading.Thread(target=spend, args=[0.3], name="a name of more than fifteen bytes"),
            Slotted(target=time.sleep, args=[0.4], name="読み込み"),
            threading.Thread(target=time.sleep, args=[0.4], name="with a dict"),
            threading.Thread(target=time.sleep, args=[99], name="daemon", daemon=True),
            threading.Thread(target=renamed),
        ]
        vars(threads[2])
        for thread in threads: thread.start()
        concurrent.futures.ThreadPoolExecutor(thread_name_prefix="pool").submit(time.sleep, 0.3).result()
    """
    sh.profile_python(source, python)
    threads = Recorded(sh).tracks
    assert {row["name"] for row in threads} == {
        *("MainThread", "a name of more than fifteen bytes", "読み込み", "with a dict"),
        *("daemon", "renamed later", "pool_0"),
    }
    assert [row["name"] for row in threads if row.get("was_left_running")] == ["daemon"]


def test_a_native_thread_that_is_named_late(sh):
    source = """
        void *work(void *_) {
            usleep(300000);
            pthread_setname_np(pthread_self(), "late");
            for (int i = 0; i < 70; i++) spend(0.001), usleep(10000);
            return 0;
        }
        int main(void) { pthread_t thread; pthread_create(&thread, 0, work, 0); pthread_join(thread, 0); }
    """
    sh.profile(build(sh, source))
    assert {row["name"] for row in Recorded(sh).tracks} == {"program", "late"}


@pytest.mark.few_pythons
def test_processes_have_their_roles_and_parents(sh, python):
    source = """
        import multiprocessing, os, subprocess, time
        if __name__ == "__main__":
            if not os.fork(): time.sleep(1), os._exit(0)
            other = subprocess.Popen(["sleep", "1"])
            workers = [
                multiprocessing.get_context(way).Process(target=time.sleep, args=[1.2], name=f"by {way}")
                for way in ("fork", "spawn", "forkserver")
            ]
            for worker in workers: worker.start()
            for worker in workers: worker.join()
    """
    sh.profile_python(source, python)
    main, *others = Recorded(sh).processes
    parents = {row["role"]: row["parent_pid"] for row in others}
    [server] = [row["pid"] for row in others if row["role"] == "fork server"]
    children = ["forked", None, "by fork", "by spawn", "resource tracker", "fork server"]
    assert main["role"] is None
    assert parents == {**dict.fromkeys(children, main["pid"]), "by forkserver": server}


def test_a_title_is_a_role_and_an_exec_is_not(sh):
    source = """
        int main(int count, char **words) {
            if (!fork()) usleep(100000), execlp("sleep", "sleep", "0.3", NULL);
            memset(words[0], 0, strlen(words[0]));
            strcpy(words[0], "db: writer");
            int child = fork();
            for (int i = 0; i < (child ? 70 : 30); i++) usleep(10000);
        }
    """
    sh.profile(build(sh, source, name="a-long-name-with-room"))
    assert {(row["role"], *row["command"]) for row in Recorded(sh).processes} == {
        ("db: writer", "./a-long-name-with-room"),
        (None, "sleep", "0.3"),
        ("forked", "db: writer"),
    }


def test_notebook_cells_have_their_numbers_and_their_text(sh):
    source = """
        from IPython.core.interactiveshell import InteractiveShell
        from ipykernel.compiler import XCachingCompiler
        shell = InteractiveShell.instance(compiler_class=XCachingCompiler)
        cells = ["from spend import spend", "def slow():\\n    spend(0.2)", "x = 1", "slow()"]
        for cell in cells: shell.run_cell(cell, store_history=True)
    """
    sh.profile_python(source, env={"IPYTHONDIR": str(sh.folder)})
    seen = Recorded(sh)
    for cell, text in [(2, "spend(0.2)"), (4, "slow()")]:
        wanted = (cell, text, "program")
        cpu_s = seen.seconds(
            "cpu_ns", lambda at, wanted=wanted: (at.get("cell"), at["text"], at["home"]) == wanted
        )
        assert cpu_s == sh.about(0.2)


def test_queueing_of_many_threads_matches_the_kernels_count(sh):
    source = """
        static pthread_barrier_t all;
        static _Atomic long queued_ns;
        void *work(void *_) {
            pthread_barrier_wait(&all);
            spend(0.03);
            long ran, queued;
            fscanf(fopen("/proc/thread-self/schedstat", "r"), "%ld %ld", &ran, &queued);
            queued_ns += queued;
            return 0;
        }
        int main(void) {
            pthread_t threads[100];
            pthread_barrier_init(&all, 0, 101);
            for (int i = 0; i < 100; i++) pthread_create(&threads[i], 0, work, 0);
            usleep(200000), pthread_barrier_wait(&all);
            for (int i = 0; i < 100; i++) pthread_join(threads[i], 0);
            printf("%f", queued_ns / 1e9);
        }
    """
    done, _ = sh.profile(*ONE_CORE, build(sh, source))
    seen = Recorded(sh)
    queued = [row for row in seen.activities if "queued_ns" in row["cost"]]
    # What follows the last look at a thread is lost, and tare may be queued too.
    assert 0.75 < seen.by_thread("queued_ns")["program"] / printed(done) < 1.1
    assert len({row["track"] for row in queued}) >= 100
    assert {row["stack"] for row in queued} == {None}


def test_a_thread_that_is_woken_and_queued_does_not_wait(sh):
    source = """
        #include <sys/resource.h>
        void *hog(void *_) { for (;;) spend(1); }
        KEEP void nap(void) { usleep(30000); NO_TAIL_CALL; }
        int main(void) {
            pthread_t thread;
            for (int i = 0; i < 4; i++) pthread_create(&thread, 0, hog, 0);
            sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
            setpriority(PRIO_PROCESS, 0, 8);
            for (int i = 0; i < 20; i++) spend(0.002), nap();
        }
    """
    sh.profile(*ONE_CORE, build(sh, source))
    assert 0.4 < Recorded(sh).seconds("wait_ns", named("nap")) < 0.95


@pytest.mark.few_pythons
def test_gil_waits_go_to_the_line_that_held_it(sh, python):
    source = """
        import ctypes, threading, time
        from spend import spend
        def heartbeat():
            while True: time.sleep(0.001)
        def computes(): sum(range(15_000_000))
        def sleeps_with_it(): ctypes.PyDLL(None).usleep(500_000)
        def sleeps_without_it(): time.sleep(0.25)
        for _ in range(2): threading.Thread(target=heartbeat, daemon=True).start()
        start = time.monotonic()
        computes()
        print(time.monotonic() - start)
        sleeps_without_it(), sleeps_with_it(), sleeps_without_it()
    """
    done, _ = sh.profile_python(source, python, env={"PYTHON_GIL": "1"})
    seen = Recorded(sh)
    held = {
        name: seen.seconds("gil_held_ns", named(name))
        for name in ("computes", "sleeps_with_it", "sleeps_without_it")
    }
    assert held["sleeps_with_it"] == approx(2 * 0.5, rel=0.35)
    assert 0.5 * printed(done) < held["computes"] < 2 * printed(done) + 0.3
    assert held["sleeps_without_it"] < 0.3
    assert sum(seen.by_thread("gil_held_ns").values()) == approx(seen.seconds("gil_wait_ns"), rel=0.25)
