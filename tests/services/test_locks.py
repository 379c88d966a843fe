"""What `dump` says that threads and tasks wait for, and who has it."""

import sys
import textwrap

import pytest
from attaching import build, dump, marked, until

PRELUDE = """\
import contextlib, threading, time
def spawn(name, work, *args):
    thread = threading.Thread(target=work, args=args, name=name, daemon=True)
    thread.start()
    return thread
def rest(): time.sleep(600)
"""


def program(sh, source):
    return sh.write("s.py", PRELUDE + textwrap.dedent(source))


def settled(sh, pid, details, rows="threads"):
    """The dump and its rows by name, once each of these waits for what it should."""

    def look():
        seen = dump(sh, pid)
        named = {row["name"]: row for row in seen[rows]}
        found = {name: (named.get(name, {}).get("waits_for") or {}).get("detail", "") for name in details}
        looks.append(found)
        return all(details[name] in found[name] for name in details) and (seen, named)

    looks = []
    try:
        return until(look, 30)
    except AssertionError:
        raise AssertionError(looks[-1:]) from None


def holders(named):
    names = {row["tid"]: name for name, row in named.items()}
    waits = {name: row["waits_for"] for name, row in named.items() if row["waits_for"]}
    return {name: names[wait["holder_tid"]] for name, wait in waits.items() if wait["holder_tid"]}


def cycles(seen):
    names = {row["tid"]: row["name"] for row in seen["threads"]}
    return sorted(sorted(names[tid] for tid in cycle) for cycle in seen["deadlocks"])


def test_holders_of_pythons_locks(sh, start, python):
    sh.write("slow.py", "import __main__\n__main__.taken.set()\n__main__.rest()\n")
    source = """
        import queue
        plain, inner, bare, stale = (threading.Lock() for _ in range(4))
        again = threading.RLock()
        guarded, sleepy = threading.Condition(threading.Lock()), threading.Condition(threading.Lock())
        taken = threading.Event()
        @contextlib.contextmanager
        def wrapped():
            with inner:  # inner
                yield
        def owner():
            with stale: pass
            with plain:  # plain
                try:
                    raise ValueError
                except ValueError:
                    with again:  # again
                        with again, guarded, wrapped():
                            taken.set(); rest()
        def former():
            with contextlib.nullcontext(), contextlib.nullcontext(), contextlib.nullcontext(), stale: pass
            taken.set(); rest()
        def sleeper():
            with sleepy: taken.set(); sleepy.wait()
        def by_hand():
            bare.acquire(); stale.acquire(); sleepy.acquire(); taken.set(); rest()
        def want(lock):
            with lock: pass
        def load(): import slow
        threads = {}
        for work in owner, former, sleeper, by_hand, load:
            taken.clear(); threads[work] = spawn(work.__name__, work); taken.wait()
        for name in "plain again inner guarded bare stale sleepy".split(): spawn(name, want, globals()[name])
        spawn("called", plain.acquire); spawn("joins", threads[owner].join); spawn("imports", load)
        spawn("event", threading.Event().wait); spawn("queue", queue.Queue().get)
        spawn("simple", lambda: queue.SimpleQueue().get())
        print("ready"); rest()
    """
    pid = start(python, program(sh, source)).pid
    details = dict.fromkeys(
        ["plain", "inner", "guarded", "bare", "stale", "sleepy", "called"], "threading.Lock"
    )
    details |= {"again": "RLock", "joins": "thread", "imports": "import of slow", "sleeper": "Condition"}
    details |= {
        "event": "threading.Event",
        "queue": "queue.Queue",
        "simple": "SimpleQueue",
        "owner": "timer",
        "former": "timer",
    }
    seen, named = settled(sh, pid, details)
    owned = dict.fromkeys(["plain", "again", "inner", "guarded", "called", "joins"], "owner")
    assert holders(named) == owned | {"imports": "load"} and not seen["deadlocks"]
    for name in "plain", "again", "inner":
        assert named[name]["waits_for"]["taken_at"]["line"] == marked(sh, name)
    assert [named[name]["waits_for"]["kind"] for name in ("plain", "joins", "owner")] == [
        "lock",
        "thread",
        "timer",
    ]


def test_a_block_that_may_have_released_its_lock_names_no_holder(sh, start, python):
    source = """
        import logging
        ways = "body alias callee helper method generator manager".split()
        locks = {way: threading.Lock() for way in [*ways, "logs", "notifies", "replaced"]}
        taken = threading.Semaphore(0)
        def stay(): done(); rest()
        def done(): taken.release()
        def let_go(lock): lock.release()
        def released(lock): lock.release(); stay()
        class Unlocked:
            def __init__(self, lock): self.lock = lock
            def __enter__(self): self.lock.release()
            def __exit__(self, *_): self.lock.acquire()
            def drop(self): self.lock.release()
        @contextlib.contextmanager
        def unlocked(lock): lock.release(); yield; lock.acquire()
        def body(_):
            with locks["body"]: locks["body"].release(); stay()
        def alias(lock):
            end = lock.release
            with lock: end(); stay()
        def callee(lock):
            with lock: released(lock)
        def helper(lock):
            with lock: let_go(lock); stay()
        def method(lock):
            it = Unlocked(lock)
            with it.lock: it.drop(); stay()
        def generator(lock):
            with lock, unlocked(lock): stay()
        def manager(lock):
            with lock, Unlocked(lock): stay()
        class Slow(logging.Handler):
            def emit(self, record): stay()
        def logs(lock):
            with lock: Slow().handle(logging.makeLogRecord({}))
        def notifies(condition):
            with condition: condition.notify(); stay()
        def keeps(lock):
            with lock: stay()
        for way in ways:
            spawn(f"{way} block", globals()[way], locks[way]); taken.acquire(); locks[way].acquire()
        spawn("logger", logs, locks["logs"]); taken.acquire()
        spawn("notifier", notifies, threading.Condition(locks["notifies"])); taken.acquire()
        spawn("former", helper, locks["replaced"]); taken.acquire()
        spawn("successor", keeps, locks["replaced"]); taken.acquire()
        for name, lock in locks.items(): spawn(name, keeps, lock)
        print("ready"); rest()
    """
    pid = start(python, program(sh, source)).pid
    known = {"logs": "logger", "notifies": "notifier", "replaced": "successor"}
    unknown = ["body", "alias", "callee", "helper", "method", "generator", "manager"]
    _, named = settled(sh, pid, dict.fromkeys([*known, *unknown], "threading.Lock"))
    assert holders(named) == known


def test_only_endless_cycles_are_deadlocks(sh, start, python):
    source = """
        def cross(mine, other, both, timeout=-1):
            with mine:  # taken
                both.wait(); other.acquire(timeout=timeout)  # wanted
        def pair(left, right, timeout=-1):
            first, second, both = threading.Lock(), threading.RLock(), threading.Barrier(2)
            spawn(left, cross, first, second, both); spawn(right, cross, second, first, both, timeout)
        def twice(lock):
            with lock, lock: pass
        def parent(lock):
            with lock: spawn("child", twice, lock).join()
        pair("left", "right"); pair("patient", "timed", 600)
        spawn("alone", twice, threading.Lock()); spawn("parent", parent, threading.Lock())
        print("ready"); rest()
    """
    pid = start(python, program(sh, source)).pid
    details = dict.fromkeys(["right", "timed", "alone", "child"], "threading.Lock")
    seen, named = settled(
        sh, pid, details | {"left": "RLock", "patient": "RLock", "parent": "end of a thread"}
    )
    assert cycles(seen) == [["alone"], ["child", "parent"], ["left", "right"]]
    assert holders(named)["timed"] == "patient" and holders(named)["patient"] == "timed"
    text = " ".join(sh.check("tare", "dump", pid).stdout.split())
    left, right = (f"{name} ({named[name]['tid']})" for name in ("left", "right"))
    sentence = f"{left} at s.py:{marked(sh, 'wanted')} waits for a threading.RLock, which {right} took at"
    assert (
        text.startswith("Deadlock:") and f"{sentence} s.py:{marked(sh, 'taken')}" in text.split("Process")[0]
    )


def test_the_lock_that_all_imports_share(sh, start, python):
    source = """
        import sys
        taken = threading.Event()
        class Slow:
            def find_spec(*_): taken.set(); rest()
        sys.meta_path.insert(0, Slow())
        spawn("finder", __import__, "one"); taken.wait(); spawn("other", __import__, "two")
        print("ready"); rest()
    """
    _, named = settled(sh, start(python, program(sh, source)).pid, {"other": "the import lock"})
    assert holders(named) == {"other": "finder"}


def test_an_exit_waits_for_a_thread(sh, start, python):
    pid = start(python, program(sh, "threading.Thread(target=rest, name='last').start(); print('ready')")).pid
    _, named = settled(sh, pid, {"MainThread": "end of a thread"})
    assert holders(named) == {"MainThread": "last"}


def test_tasks_and_their_locks(sh, start, python):
    source = """
        import asyncio
        async def cross(mine, other):
            async with mine:  # taken
                await asyncio.sleep(0)
                async with other: pass
        async def limited(*locks):
            async with asyncio.timeout(600): await cross(*locks)
        async def follow(task): await task
        async def main():
            a, b, c, d, e, f, bare = (asyncio.Lock() for _ in range(7))
            await bare.acquire()
            work = {"left": cross(a, b), "right": cross(b, a), "patient": cross(c, d), "timed": limited(d, c)}
            work |= {"first": cross(e, f), "second": cross(f, e)}
            work |= {"bare": bare.acquire(), "event": asyncio.Event().wait()}
            tasks = {name: asyncio.create_task(it, name=name) for name, it in work.items()}
            tasks["behind"] = asyncio.create_task(follow(tasks["left"]), name="behind")
            asyncio.get_running_loop().call_later(0.01, print, "ready")
            await asyncio.wait_for(tasks["first"], 600)
        asyncio.run(main())
    """
    details = dict.fromkeys(["left", "right", "patient", "timed", "first", "second", "bare"], "asyncio.Lock")
    pid = start(python, program(sh, source)).pid
    seen, named = settled(sh, pid, details | {"event": "asyncio.Event", "behind": "end of a task"}, "tasks")
    assert [sorted(cycle) for cycle in seen["task_deadlocks"]] == [["left", "right"]]
    found = [named[name]["waits_for"]["holder_task"] for name in ("left", "timed", "first", "bare", "behind")]
    assert found == ["right", "patient", "second", None, "left"]
    assert named["left"]["waits_for"]["taken_at"]["line"] == marked(sh, "taken")
    assert sh.check("tare", "dump", pid).stdout.startswith("Deadlock: 2 tasks")


def test_native_mutexes(sh, start):
    source = """
        #include <barrier>
        #include <condition_variable>
        #include <mutex>
        #include <shared_mutex>
        #include <thread>
        #include <pthread.h>
        std::mutex first, quiet; std::recursive_mutex second; std::timed_mutex timed; std::shared_mutex table;
        std::condition_variable never; pthread_mutex_t robust, inherits; std::barrier both(2);
        template <class Work> void spawn(const char *name, Work work) {
            std::thread([=] { pthread_setname_np(pthread_self(), name); work(); }).detach();
        }
        int main() {
            pthread_mutexattr_t kind; pthread_mutexattr_init(&kind);
            pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST); pthread_mutex_init(&robust, &kind);
            pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT); pthread_mutex_init(&inherits, &kind);
            timed.lock(); table.lock(); pthread_mutex_lock(&robust); pthread_mutex_lock(&inherits);
            spawn("left", [] { first.lock(); both.arrive_and_wait(); second.lock(); });
            spawn("right", [] { second.lock(); both.arrive_and_wait(); first.lock(); });
            spawn("timed", [] { (void)timed.try_lock_for(std::chrono::minutes(10)); });
            spawn("reader", [] { table.lock_shared(); });
            spawn("writer", [] { table.lock(); });
            spawn("robust", [] { pthread_mutex_lock(&robust); });
            spawn("inherits", [] { pthread_mutex_lock(&inherits); });
            std::thread last([] {
                pthread_setname_np(pthread_self(), "last");
                std::unique_lock lock(quiet); never.wait(lock, [] { return false; });
            });
            puts("ready"); fflush(stdout); last.join();
        }
    """
    pid = start(build(sh, source, "-std=c++20", compiler="c++")).pid
    details = dict.fromkeys(["left", "right", "timed", "robust", "inherits"], "mutex")
    details |= {"reader": "read-write", "writer": "read-write", "program": "thread", "last": "condition"}
    seen, named = settled(sh, pid, details)
    of_main = dict.fromkeys(["timed", "robust", "inherits", "reader", "writer"], "program")
    assert holders(named) == of_main | {"left": "right", "right": "left", "program": "last"}
    assert cycles(seen) == [["left", "right"]]


def test_rusts_mutex_has_no_owner_whatever_it_guards(sh, start):
    source = """
        static LOCK: std::sync::Mutex<[u32; 4]> = std::sync::Mutex::new([0; 4]);
        fn main() {
            let mut guard = LOCK.lock().unwrap();
            *guard = [std::process::id(), 1, 0, 0];
            std::thread::Builder::new().name("waiter".into()).spawn(|| drop(LOCK.lock())).unwrap();
            println!("ready");
            std::thread::sleep(std::time::Duration::from_secs(600));
        }
    """
    sh.check("rustc", sh.write("guarded.rs", source))
    _, named = settled(sh, start("./guarded").pid, {"waiter": "lock"})
    assert not holders(named)


@pytest.mark.parametrize("lock", ["flock", "lockf"])
def test_processes_pipes_sockets_and_files(sh, start, lock):
    source = f"""
        import fcntl, socket, subprocess, sys
        code = "import fcntl, time; f = open('f', 'w'); "
        code += "fcntl.{lock}(f, fcntl.LOCK_EX); print(); time.sleep(600)"
        child = subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE)
        child.stdout.readline()
        server = socket.create_server(("127.0.0.1", 0))
        client = socket.create_connection(server.getsockname())
        spawn("file", fcntl.{lock}, open("f", "w"), fcntl.LOCK_EX); spawn("pipe", child.stdout.read)
        spawn("process", child.wait); spawn("socket", client.recv, 1)
        print(child.pid, server.getsockname()[1]); rest()
    """
    process = start(sys.executable, program(sh, source))
    child, port = process.first_line.split()
    details = {"file": str(sh.folder / "f"), "pipe": "pipe", "process": child, "socket": f"127.0.0.1:{port}"}
    seen, named = settled(sh, process.pid, details)
    found = [(named[name]["waits_for"]["kind"], named[name]["waits_for"]["holder_tid"]) for name in details]
    assert found == [
        ("file_lock", int(child)),
        ("pipe", int(child)),
        ("process", int(child)),
        ("socket", None),
    ]
    assert not seen["deadlocks"]


def test_a_child_that_fills_its_parents_pipe_is_a_deadlock(sh, start):
    source = """
        import subprocess
        child = subprocess.Popen(["yes"], stdout=subprocess.PIPE)
        print(child.pid); child.wait()
    """
    process = start(sys.executable, program(sh, source))
    [cycle] = until(lambda: dump(sh, process.pid)["deadlocks"])
    assert set(cycle) == {process.pid, int(process.first_line)}


def test_processes_that_take_turns_are_no_deadlock(sh, start):
    source = """
        import os
        (here, to_here), (there, to_there) = os.pipe(), os.pipe()
        if os.fork(): os.close(to_here); os.close(there); print("ready"); os.write(to_there, b"x")
        else: os.close(here); os.close(to_there); here, to_there = there, to_here
        while True: os.write(to_there, os.read(here, 1))
    """
    pid = start(sys.executable, program(sh, source)).pid
    assert not any(dump(sh, pid)["deadlocks"] for _ in range(20))


def test_locks_that_change_hands_are_no_deadlock(sh, start, python):
    source = """
        first, second = threading.Lock(), threading.RLock()
        def turn():
            while True:
                with first, second: time.sleep(0.0002)
                with second: time.sleep(0.0002)
        for name in "abcd": spawn(name, turn)
        print("ready"); rest()
    """
    pid = start(python, program(sh, source)).pid
    assert not any(dump(sh, pid, "--locals")["deadlocks"] for _ in range(10))
