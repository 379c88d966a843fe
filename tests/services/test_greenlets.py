"""Time in suspended greenlets against the program's own clock."""

import json
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from attaching import attach, attach_to_the_end, begin, dump, found, marked, own, warnings
from pytest import approx

# `scripts/install-tools` has a folder here for each Python, and for some earlier releases.
GREENLETS = Path(__file__).parents[2] / ".test-env/venv/greenlets"
BUILDS = ["3.11", "3.13", "3.14", "3.14t", "3.15"]
BUILDS += ["3.11-3.0.3", "3.12-3.0.1", "3.12-3.0.3", "3.12-3.1.1", "3.13-3.2.4"]

CLOCK = """
    import collections, contextlib, json, sys, time
    truth = collections.Counter()
    @contextlib.contextmanager
    def timed(name):
        began = time.monotonic()
        try: yield
        finally: truth[name] += time.monotonic() - began
"""

BARE = """
    import greenlet
    from spend import spend
    def pause(_):
        greenlet.getcurrent().parent.switch()
    def early():
        with timed("early"):
            list(map(pause, [0]))  # early
    def late():
        with timed("late"):
            list(map(pause, [0]))  # late
    def busy():
        spend(0.5)
    # Through C and a library, so that the user's line is beyond a frame on the C stack.
    exec(compile("def pause(_): greenlet.getcurrent().parent.switch()", "/site-packages/pauses.py", "exec"))
    for function, count in [(early, 4), (late, 300)]:
        children = [greenlet.greenlet(function) for _ in range(count)]
        for child in children: child.switch()
        time.sleep(1)
        greenlet.greenlet(busy).switch()  # parent
        for child in children: child.switch()
    print(json.dumps(truth))
"""

GEVENT = """
    import gevent, gevent.event, gevent.pool
    def handle():
        for _ in range(3):
            with timed("slow"):
                gevent.sleep(0.3)  # slow
            with timed("quick"):
                gevent.sleep(0.1)  # quick
    kept = gevent.spawn(lambda: gevent.event.Event().wait())  # forgotten
    if sys.argv[1] == "attach": gevent.sleep(0); print("ready"); input()
    with timed("all"):
        gevent.joinall([gevent.spawn(handle) for _ in range(5)])  # all
    with timed("one"):
        gevent.spawn(handle).join()  # one
    pool = gevent.pool.Pool()
    for _ in range(3): pool.spawn(handle)
    with timed("pool"):
        pool.join()  # pool
    print(json.dumps(truth))
"""


def record(sh, start, source, way="run", python=sys.executable, env=None):
    words = [python, sh.write("s.py", CLOCK + source), way]
    if way == "attach":
        return attach_to_the_end(sh, start(*words))
    return sh.check("tare", "run", "-o", "out.tare", *words, env=env).stdout, sh.report("out.tare")


def check_awaits(sh, printed, seen, marks):
    truth = json.loads(printed)
    assert len(truth) == marks
    assert {mark: own(sh, seen, mark, "await_s") for mark in truth} == approx(truth, rel=0.3, abs=0.4)


def awaiting_row(sh, mark):
    text = sh.check("tare", "report", "out.tare", "--rows", 20, env={"COLUMNS": "200"}).stdout
    return next(row for row in text.split("awaiting")[1].splitlines() if f"s.py:{marked(sh, mark)} " in row)


def cpu_under(sh, mark):
    """The share of the CPU time in `spend` whose stacks have this line."""
    sh.check("tare", "report", "out.tare", "-o", "out.folded")
    rows = [row.rsplit(" ", 1) for row in (sh.folder / "out.folded").read_text().splitlines()]
    rows = [(stack, float(amount)) for stack, amount in rows if "spend" in stack and "busy" in stack]
    under = sum(amount for stack, amount in rows if f"s.py:{marked(sh, mark)})" in stack)
    return under / sum(amount for _, amount in rows)


@pytest.mark.parametrize("build", BUILDS)
def test_bare_greenlets_on_every_python_and_release(sh, start, interpreter, build):
    env = {"PYTHONPATH": f"{GREENLETS / build}:{sh.environment()['PYTHONPATH']}"}
    printed, seen = record(sh, start, BARE, python=interpreter(build.split("-")[0]), env=env)
    check_awaits(sh, printed, seen, 2)
    assert own(sh, seen, "parent", "await_s") < 0.2 and cpu_under(sh, "parent") > 0.8


@pytest.mark.parametrize("allocator", ["malloc", "debug"])
def test_other_allocators(sh, start, allocator):
    check_awaits(sh, *record(sh, start, BARE, env={"PYTHONMALLOC": allocator}), 2)


@pytest.mark.parametrize("way", ["run", "attach"])
def test_gevent(sh, start, way):
    printed, seen = record(sh, start, GEVENT, way)
    check_awaits(sh, printed, seen, 5)
    assert all("(for other tasks)" in awaiting_row(sh, mark) for mark in ("all", "one", "pool"))
    assert "(idle or stuck)" in awaiting_row(sh, "forgotten")
    assert awaiting_row(sh, "slow").endswith("in handle")
    # Neither the hub nor the thread has the same time again.
    assert {row["file"] for row in seen["lines"] if row["await_s"]} == {str(sh.folder / "s.py")}
    assert "awaits_unseen" not in warnings(seen) and not found(seen, "mostly_waiting")


def test_a_join_is_for_other_tasks_even_if_nothing_runs_meanwhile(sh, start):
    source = """
    import gevent
    def join(target):
        target.join()  # chained
    target = gevent.spawn(gevent.sleep, 1.5)
    for _ in range(10): target = gevent.spawn(join, target)
    target.join()  # last
    gevent.spawn(time.sleep, 1).join()  # blocked
    """
    record(sh, start, source)
    assert all("(for other tasks)" in awaiting_row(sh, mark) for mark in ("chained", "last", "blocked"))


def test_eventlet(sh, start):
    source = """
    import eventlet
    def handle():
        with timed("slow"):
            eventlet.sleep(1.5)  # slow
    with timed("main"):
        for each in [eventlet.spawn(handle) for _ in range(5)]: each.wait()  # main
    print(json.dumps(truth))
    """
    check_awaits(sh, *record(sh, start, source), 2)


def test_greenlets_of_several_threads(sh, start):
    source = """
    import gevent, threading
    def handle():
        with timed("slow"):
            gevent.sleep(2)  # slow
    def serve():
        gevent.joinall([gevent.spawn(handle) for _ in range(4)])
    threads = [threading.Thread(target=serve) for _ in range(3)]
    for thread in threads: thread.start()
    for thread in threads: thread.join()
    print(json.dumps(truth))
    """
    check_awaits(sh, *record(sh, start, source), 1)


def test_a_step_that_holds_the_hub_keeps_others_ready(sh, start):
    source = """
    import gevent
    def block():
        for _ in range(3):
            gevent.sleep(0.2)
            time.sleep(0.4)  # blocks
    def give_way():
        while not blocker.dead:
            gevent.sleep(0)  # yields
    blocker = gevent.spawn(block)
    gevent.joinall([gevent.spawn(give_way) for _ in range(5)])
    time.sleep(0.4)  # after
    """
    _, seen = record(sh, start, source)
    assert own(sh, seen, "blocks", "long_steps") == 3 and own(sh, seen, "after", "long_steps") == 0
    said = {note["line"]: note["message"] for note in found(seen, "loop_blocked")}
    assert "patch_all" in said[marked(sh, "blocks")]
    assert own(sh, seen, "yields", "ready_s") > 4 and own(sh, seen, "yields", "await_s") == 0


def test_a_late_look_finds_a_few_handlers_among_thousands(sh, start):
    source = """
        import gevent, gevent.event
        ballast = [(str(number), [number]) for number in range(300_000)]
        def idler():
            event.wait()  # idler
        def handler():
            gevent.sleep(0.3)  # handler
        def client():
            while True: gevent.spawn(handler).join()
        event = gevent.event.Event()
        kept = [gevent.spawn(idler) for _ in range(5000)] + [gevent.spawn(client) for _ in range(5)]
        kept[0].name = "first"
        gevent.sleep(0.1); print("ready")
        event.wait()
    """
    pid = start(sys.executable, sh.write("s.py", source)).pid
    tasks = dump(sh, pid)["tasks"]
    idlers = [task for task in tasks if task["frames"][0]["function"] == "idler"]
    assert len(idlers) == 5000 and {task["frames"][0]["line"] for task in idlers} == {marked(sh, "idler")}
    assert {"first", "main greenlet"} < {task["name"] for task in tasks}
    _, seen = attach(sh, pid, 4)
    means = [own(sh, seen, mark, "await_s") / seen["wall_s"] for mark in ("idler", "handler")]
    assert means == [approx(5000, rel=0.2), approx(5, rel=0.3)]


def test_a_dump_has_a_waiting_parent_once_under_its_child(sh, start):
    source = """
        import greenlet
        def child():
            print("ready"); input()
        def parent():
            greenlet.greenlet(child).switch()
        greenlet.greenlet(parent).switch()
    """
    seen = dump(sh, start(sys.executable, sh.write("s.py", source)).pid)
    [thread] = seen["threads"]
    names = [frame["function"] for frame in thread["frames"] if frame["file"] == str(sh.folder / "s.py")]
    assert names == ["child", "parent", "<module>"] and seen["tasks"] == []


def test_a_gevent_worker_of_gunicorn(sh, start):
    source = """
        import time
        def application(environ, respond):
            began = time.monotonic()
            time.sleep(0.1)  # slow
            respond("200 OK", [])
            return [str(time.monotonic() - began).encode()]
    """
    sh.write("s.py", source)
    sh.write("settings.py", "def post_worker_init(worker): print(worker.sockets[0].getsockname()[1])")
    options = ["-c", "settings.py", "-k", "gevent", "-b", "127.0.0.1:0", "--no-control-socket"]
    server = start(sys.executable, "-m", "gunicorn", *options, "s:application")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(_):
        with opener.open(f"http://127.0.0.1:{server.first_line}/", timeout=60) as reply:
            return float(reply.read())

    with begin(sh, server.pid) as recorder, ThreadPoolExecutor(8) as clients:
        truth = sum(clients.map(ask, range(240)))
        server.terminate()
        assert recorder.wait(60) == 0
    assert own(sh, sh.report("out.tare"), "slow", "await_s") == approx(truth, rel=0.3)
    assert awaiting_row(sh, "slow").endswith("in application")


ORM = """
    import asyncio
    from spend import spend
    from sqlalchemy import event, text
    from sqlalchemy.ext.asyncio import create_async_engine
    engine = create_async_engine("sqlite+aiosqlite:///s.db")
    @event.listens_for(engine.sync_engine, "connect")
    def connect(connection, _): connection.create_function("nap", 1, time.sleep)
    def synchronous(connection):
        with timed("inner"):
            connection.execute(text("select nap(0.3)"))  # inner
    def busy(_):
        spend(0.2)
    async def handle():
        async with engine.connect() as connection:
            for _ in range(3):
                with timed("query"):
                    await connection.execute(text("select nap(0.2)"))  # query
                await connection.run_sync(synchronous)  # outer
    async def main():
        await asyncio.gather(*[handle() for _ in range(3)])
        async with engine.connect() as connection:
            for _ in range(3): await connection.run_sync(busy)  # computes
        await engine.dispose()
    if sys.argv[1] == "attach": print("ready"); input()
    asyncio.run(main())
    print(json.dumps(truth))
"""


@pytest.mark.parametrize("way", ["run", "attach"])
def test_async_sqlalchemy_has_one_stack_for_a_task(sh, start, way):
    printed, seen = record(sh, start, ORM, way)
    check_awaits(sh, printed, seen, 2)
    assert own(sh, seen, "outer", "await_s") < 0.4 and cpu_under(sh, "computes") > 0.9
    assert sum(row["await_s"] for row in seen["lines"] if "/sqlalchemy/" in str(row["file"])) < 0.4
