"""Waiting or idle, in programs that know which they are."""

import os
import re
import sys

import pytest
from profiles import build, warnings
from pytest import approx
from test_lines import findings, marked, row

POOLS = {
    "queue": """
        pool = queue.Queue(); pool.put(object())
        take, give = pool.get, pool.put
    """,
    "sqlalchemy": """
        import sqlalchemy
        take = sqlalchemy.create_engine("sqlite:///db", pool_size=1, max_overflow=0).connect
        give = sqlalchemy.Connection.close
    """,
    "urllib3": """
        import urllib3
        pool = urllib3.HTTPConnectionPool("127.0.0.1", maxsize=1, block=True)
        take, give = pool._get_conn, pool._put_conn
    """,
}
CLIENTS = {
    "executor": """
        with concurrent.futures.ThreadPoolExecutor(4) as workers: list(workers.map(handle, range(24)))
    """,
    "threads that loop": """
        def client():
            for turn in range(6): handle(turn)
        run([threading.Thread(target=client) for _ in range(4)])
    """,
    "a thread for each": """
        run([threading.Thread(target=handle, args=[n]) for n in range(16)])
    """,
    "workers with a producer": """
        jobs = queue.Queue()
        def serve():
            while job := jobs.get(): handle(job)
        def produce():
            for job in [1] * 24 + [0] * 4: time.sleep(0.04); jobs.put(job)
        run([threading.Thread(target=target) for target in [serve] * 4 + [produce]])
    """,
}


def figure(sh, seen, marker, field, name="s.py"):
    return row(seen, sh.folder / name, marker)[field]


def gain(finding):
    return float(re.search(r"([\d.]+)×", finding["message"])[1])


@pytest.mark.parametrize(
    ("pool", "clients"),
    [("queue", it) for it in CLIENTS] + [("sqlalchemy", "threads that loop"), ("urllib3", "executor")],
)
def test_an_exhausted_pool_is_waiting(sh, pool, clients):
    source = f"""
        import concurrent.futures, queue, threading, time
        {POOLS[pool]}
        waited = []
        def handle(_):
            start = time.monotonic()
            connection = take()  # checkout
            waited.append(time.monotonic() - start)
            time.sleep(0.08)
            give(connection)
        def run(threads):
            for thread in threads: thread.start()
            for thread in threads: thread.join()
        {CLIENTS[clients]}
        print(sum(waited))
    """
    done, seen = sh.profile_python(source)
    assert figure(sh, seen, "checkout", "wait_s") == approx(float(done.stdout), rel=0.25)
    assert "take()" in done.stderr.split("waiting  ")[1].splitlines()[1]


@pytest.mark.few_pythons
def test_a_deadlock_is_waiting_and_gets_no_advice(sh, python):
    source = """
        import threading, time
        first, second, both = threading.Lock(), threading.RLock(), threading.Barrier(2)
        def cross(mine, other):
            mine.acquire(); both.wait()
            other.acquire()  # stuck
        orders = [(first, second), (second, first)]
        threads = [threading.Thread(target=cross, args=order, daemon=True) for order in orders]
        for thread in threads: thread.start()
        threads[0].join(1)
    """
    _, seen = sh.profile_python(source, python)
    assert figure(sh, seen, "stuck", "wait_s") > 1.5
    assert not findings(seen)


@pytest.mark.parametrize("second", ["client", "other"])
def test_a_pool_is_waiting_beside_a_thread_that_ticks(sh, second):
    source = f"""
        import queue, threading, time
        pool, waited = queue.Queue(), []
        pool.put(object())
        def take():
            start = time.monotonic()
            connection = pool.get()  # checkout
            waited.append(time.monotonic() - start)
            return connection
        def client():
            for _ in range(5):
                connection = take(); time.sleep(0.08); pool.put(connection); time.sleep(0.02)
        def other():
            for _ in range(5):
                connection = take(); time.sleep(0.08); pool.put(connection); time.sleep(0.02)
        threads = [threading.Thread(target=target) for target in [client, {second}] * 2]
        for thread in threads: thread.start()
        while any(thread.is_alive() for thread in threads): time.sleep(0.02)
        print(sum(waited))
    """
    done, seen = sh.profile_python(source)
    assert figure(sh, seen, "checkout", "wait_s") == approx(float(done.stdout), rel=0.3)


def test_workers_that_are_fed_evenly_are_no_pool(sh):
    source = """
        import queue, threading, time
        jobs = queue.Queue()
        def serve():
            while job := jobs.get():  # next
                time.sleep(job)
        for _ in range(6): threading.Thread(target=serve).start()
        for job in [0.1] * 20 + [0] * 6: jobs.put(job); time.sleep(job / 2)
    """
    assert figure(sh, sh.profile_python(source)[1], "next", "wait_s") < 0.5


def test_a_thread_that_gives_back_what_it_took_waits_for_a_pool(sh):
    source = """
        import queue, threading, time
        pool = queue.Queue()
        def client():
            for _ in range(3):
                connection = pool.get()  # checkout
                pool.put(connection)
        threading.Thread(target=client).start()
        time.sleep(1)
        pool.put(object())
    """
    assert figure(sh, sh.profile_python(source)[1], "checkout", "wait_s") > 0.6


@pytest.mark.parametrize(("head", "end"), [("while True", "thread.join(1)"), ("if True", "time.sleep(1)")])
def test_a_deadlock_at_queues_or_conditions_is_waiting(sh, head, end):
    source = f"""
        import queue, threading, time
        items, changed = queue.Queue(), threading.Condition()
        def first():
            {head}:
                items.get()  # item
                with changed: changed.notify()
        def second():
            {head}:
                with changed:
                    while items.empty():
                        changed.wait()  # change
                items.put(1)
        for thread in [threading.Thread(target=it, daemon=True) for it in (first, second)]: thread.start()
        {end}
    """
    _, seen = sh.profile_python(source)
    assert min(figure(sh, seen, mark, "wait_s") for mark in ("item", "change")) > 0.6


def test_a_workers_loop_is_idle_in_an_executor_too(sh):
    source = """
        import concurrent.futures, queue, time
        jobs, replies = queue.Queue(), queue.Queue()
        def serve():
            while True:
                job = jobs.get()  # next
                if job is None: break
                replies.put(job)
        def collect():
            for _ in range(10): replies.get()  # reply
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            for job in [serve] * 3 + [collect]: pool.submit(job)
            for job in range(10):
                time.sleep(0.1)  # producer
                jobs.put(job)
            for _ in range(3): jobs.put(None)
    """
    _, seen = sh.profile_python(source)
    assert figure(sh, seen, "next", "wait_s") < 0.1 and figure(sh, seen, "next", "idle_s") > 2
    assert figure(sh, seen, "reply", "wait_s") > 0.6


def test_a_daemon_that_has_jobs_is_no_heartbeat(sh):
    source = """
        import queue, threading, time
        jobs = queue.Queue()
        def serve():
            while True:
                time.sleep(jobs.get())  # job
                jobs.task_done()
        for _ in range(10): jobs.put(0.1)
        threading.Thread(target=serve, daemon=True).start()
        jobs.join()
    """
    assert figure(sh, sh.profile_python(source)[1], "job", "wait_s") > 0.7


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_native_workers_are_idle_at_their_queue_and_wait_at_a_mutex(sh, level):
    source = """
        #include <condition_variable>
        #include <mutex>
        #include <thread>
        #include <vector>
        std::mutex guard, shared; std::condition_variable filled; int jobs;
        void take() {
            std::unique_lock<std::mutex> lock(guard);
            filled.wait(lock, [] { return jobs > 0; });  // next
            jobs--;
        }
        int main() {
            std::vector<std::thread> threads;
            for (int n = 0; n < 6; n++) threads.emplace_back([] { take(); spend(0.002); take(); });
            shared.lock();
            threads.emplace_back([] {
                std::lock_guard<std::mutex> lock(shared);  // mutex
            });
            for (int n = 0; n < 12; n++) {
                usleep(100000);  // producer
                std::lock_guard<std::mutex> lock(guard);
                jobs++, filled.notify_all();
            }
            shared.unlock();
            for (auto& thread : threads) thread.join();
        }
    """
    _, seen = sh.profile(build(sh, source, level, compiler="c++"))
    assert figure(sh, seen, "next", "wait_s", "program.cc") < 0.1
    assert figure(sh, seen, "next", "idle_s", "program.cc") > 1.5
    assert figure(sh, seen, "mutex", "wait_s", "program.cc") > 0.8
    assert findings(seen)["mostly_waiting"]["line"] == marked(sh.folder / "program.cc", "producer")


@pytest.mark.parametrize("call", ["epoll_wait(poller, &event, 1, 100)", "poll(&entry, 1, 100)"])
@pytest.mark.parametrize("listens", [True, False])
def test_only_a_listening_socket_makes_a_server(sh, call, listens):
    source = f"""
        #include <arpa/inet.h>
        #include <poll.h>
        #include <sys/epoll.h>
        int main(void) {{
            struct sockaddr_in address = {{AF_INET, 0, {{htonl(INADDR_LOOPBACK)}}}};
            socklen_t size = sizeof address;
            int server = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
            if (bind(server, (void*)&address, size) || listen(server, 1)) return 1;
            if (getsockname(server, (void*)&address, &size)) return 1;
            if (!{listens:d} && connect(client, (void*)&address, size)) return 1;
            struct pollfd entry = {{{listens:d} ? server : client, POLLIN}};
            struct epoll_event event = {{EPOLLIN}};
            int poller = epoll_create1(0);
            epoll_ctl(poller, EPOLL_CTL_ADD, entry.fd, &event);
            spend(0.02);
            for (int turn = 0; turn < 10; turn++)
                {call};  // loop
        }}
    """
    _, seen = sh.profile(build(sh, source))
    assert figure(sh, seen, "loop", "idle_s" if listens else "wait_s", "program.c") > 0.7
    assert ("mostly_waiting" in findings(seen)) == (not listens and "epoll" not in call)


@pytest.mark.parametrize("end", ["pass", "child.kill()"])
def test_a_child_that_has_ended_does_not_wait(sh, end):
    source = f"""
        import multiprocessing, time
        start = multiprocessing.get_context("fork").Process
        children = [start(target=time.sleep, args=[0.05]) for _ in range(8)]
        for child in children: child.start()
        time.sleep(0.02)
        for child in children: {end}
        time.sleep(1.5)  # pause
        for child in children: child.join()
    """
    _, seen = sh.profile_python(source)
    assert max(thread["wait_s"] + thread["idle_s"] for thread in seen["threads"][1:]) < 0.8


def test_a_runtime_whose_tasks_are_not_followed_says_so(sh):
    # What counts is the library's name and the thread's system call.
    sh.write("site-packages/trio/__init__.py", "import select\ndef run(): select.epoll().poll(1)\n")
    _, seen = sh.profile_python("import trio\ntrio.run()", env={"PYTHONPATH": "site-packages"})
    assert "awaits_unseen" in warnings(seen) and not findings(seen)


def test_the_gain_is_that_of_the_named_line_alone(sh):
    source = """
        import time
        for _ in range(5):
            time.sleep(0.2)  # longer
            time.sleep(0.1)
            time.sleep(0.1)
    """
    finding = findings(sh.profile_python(source)[1])["mostly_waiting"]
    assert finding["line"] == marked(sh.folder / "s.py", "longer") and 1.2 < gain(finding) < 2.3


@pytest.mark.parametrize("cores", [1, 2])
def test_the_gain_without_the_gil_is_within_the_cores(sh, cores):
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    source = """
        import threading
        from spend import spend
        for _ in range(8): threading.Thread(target=spend, args=[0.1]).start()
    """
    _, seen = sh.profile(
        "taskset", "-c", ",".join(map(str, allowed)), sys.executable, sh.write("s.py", source)
    )
    assert sum(line["gil_wait_s"] for line in seen["lines"]) > 1
    finding = findings(seen).get("gil_contention")
    assert finding is None if len(allowed) == 1 else gain(finding) <= 2
