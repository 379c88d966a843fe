"""Time in awaits against the program's own clock, and steps that hold the loop."""

import json
import sys

import pytest
from attaching import attach, attach_to_the_end, found, marked, own
from pytest import approx

AWAITS = """
    import asyncio, collections, contextlib, json, sys, time
    truth = collections.Counter()
    @contextlib.contextmanager
    def timed(name):
        began = time.monotonic()
        try: yield
        finally: truth[name] += time.monotonic() - began
    async def gathered():
        with timed("gathered"):
            await asyncio.sleep(0.3)  # gathered
    async def grouped():
        with timed("grouped"):
            await asyncio.sleep(0.2)  # grouped
    async def limited():
        with timed("limited"), contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.25):
                await asyncio.Event().wait()  # limited
    async def rows():
        for _ in range(3):
            with timed("generated"):
                await asyncio.sleep(0.1)  # generated
            yield
    async def stream():
        async for _ in rows(): pass
    class Awaitable:
        def __await__(self): return slow().__await__()
    async def slow():
        with timed("wrapped"):
            await asyncio.sleep(0.2)  # wrapped
    async def custom():
        await Awaitable()
    async def main():
        for _ in range(5):
            with timed("parent"):
                await asyncio.gather(*[gathered() for _ in range(5)], limited(), stream())  # parent
            async with asyncio.TaskGroup() as group:
                for _ in range(3): group.create_task(grouped())
                await asyncio.tasks._PyTask(custom())
    if sys.argv[1] == "attach": print("ready"); input()
    run = __import__("uvloop").run if sys.argv[2] == "uvloop" else asyncio.run
    if sys.argv[1] == "block":
        import tare
        with tare.profile() as recording: run(main())
        recording.save("out.tare")
    else:
        run(main())  # run
    print(json.dumps(truth))
"""

STEPS = """
    import asyncio, sys, time
    from spend import turns
    def compute():
        for _ in turns(0.3): sum(range(10_000))  # computes
    async def brief_steps():
        for _ in range(150):
            for _ in turns(0.004): sum(range(10_000))
            await asyncio.sleep(0)
    async def main():
        await asyncio.sleep(0.3)
        await asyncio.gather(*[brief_steps() for _ in range(2)])
        await asyncio.to_thread(time.sleep, 0.3)
        for _ in range(3):
            time.sleep(0.3)  # blocks
            await asyncio.sleep(0.01)
        for _ in range(2):
            compute()
            await asyncio.sleep(0.01)
        asyncio.get_running_loop().call_soon(callback)
        await asyncio.sleep(0.01)
    def callback():
        time.sleep(1.3)  # callback
    if sys.argv[1] == "attach": print("ready"); input()
    (__import__("uvloop").run if sys.argv[2] == "uvloop" else asyncio.run)(main())
"""


def record(sh, start, source, python, way, loop):
    words = [python, sh.write("s.py", source), way, loop]
    if way == "attach":
        return attach_to_the_end(sh, start(*words))
    done = sh.check(*(["tare", "run", "-o", "out.tare"] if way == "run" else []), *words)
    return done.stdout, sh.report("out.tare")


def check_awaits(sh, printed, seen):
    truth = json.loads(printed)
    # Where the machine stalls for 0.1 s across the end of an await, that much is lost for each task in it.
    assert {mark: own(sh, seen, mark, "await_s") for mark in truth} == approx(truth, rel=0.3, abs=0.4)
    assert len(truth) == 6 and not found(seen, "mostly_waiting")
    assert all(row["tid"] for row in seen["threads"])


def check_steps(sh, seen):
    lines = {row["line"]: row for row in seen["lines"] if row["long_steps"]}
    blocks, computes, callback = (lines.pop(marked(sh, mark)) for mark in ("blocks", "computes", "callback"))
    assert [row["long_steps"] for row in (blocks, computes, callback)] == [3, 2, 1]
    assert [blocks["loop_held_s"], callback["loop_held_s"]] == approx([0.9, 1.3], abs=0.5)
    # A stall of the machine makes a brief step long. Taken for one step, they would hold the loop for 1.2 s.
    assert sum(row["loop_held_s"] for row in lines.values()) < 0.9
    said = {note["line"]: note["message"] for note in found(seen, "loop_blocked")}
    assert "3 times" in said[blocks["line"]] and "It blocks" in said[blocks["line"]]
    assert "It computes" in said[computes["line"]]


def test_awaits_on_every_python(sh, start, python):
    printed, seen = record(sh, start, AWAITS, python, "run", "asyncio")
    check_awaits(sh, printed, seen)
    assert own(sh, seen, "run", "wait_s") < 0.5 < own(sh, seen, "run", "idle_s")


@pytest.mark.parametrize(("way", "loop"), [("attach", "asyncio"), ("attach", "uvloop"), ("block", "uvloop")])
def test_awaits_in_every_way_of_recording(sh, start, way, loop):
    check_awaits(sh, *record(sh, start, AWAITS, sys.executable, way, loop))


@pytest.mark.few_pythons("3.15")
def test_long_steps_on_every_python(sh, start, python):
    check_steps(sh, record(sh, start, STEPS, python, "run", "asyncio")[1])


def test_long_steps_of_uvloop_when_attached(sh, start):
    check_steps(sh, record(sh, start, STEPS, sys.executable, "attach", "uvloop")[1])


@pytest.mark.parametrize(
    "pause", ["asyncio.sleep(0)", pytest.param("asyncio.sleep(0.001)", marks=pytest.mark.few_pythons)]
)
def test_tasks_that_wait_only_for_a_busy_loop_are_ready(sh, python, pause):
    script = f"""
        import asyncio, time
        async def crunch(end):
            while time.monotonic() < end:
                sum(range(100_000))
                await {pause}  # pause
        async def sleeper():
            await asyncio.sleep(100)  # sleeper
        async def main():
            kept, end = asyncio.create_task(sleeper()), time.monotonic() + 1
            await asyncio.gather(*[crunch(end) for _ in range(30)])
        asyncio.run(main())
    """
    done, seen = sh.profile_python(script, python)
    assert own(sh, seen, "pause", "ready_s") > 4 and "The loop is busy" in done.stderr
    assert own(sh, seen, "sleeper", "ready_s") < own(sh, seen, "sleeper", "await_s") / 4
    assert own(sh, seen, "pause", "await_s") == 0 if "(0)" in pause else "(held up by the" in done.stderr


SWITCHES = """
    import asyncio, contextvars, sys, time
    def nap():
        time.sleep(0.01)  # nap
    def block():
        time.sleep(0.3)  # block
    async def main():
        for _ in range(2):
            await asyncio.sleep(0.3)
            {}
        for _ in range(40):
            await asyncio.sleep(0)
            contextvars.copy_context().run(time.sleep, 0.01)  # brief
    (__import__("uvloop").run if sys.argv[2] == "uvloop" else asyncio.run)(main())
    time.sleep(0.3)  # after
"""


def check_switches(sh, seen, mark):
    held = {row["line"]: row["loop_held_s"] for row in seen["lines"]}
    assert held[marked(sh, mark)] > 0.25 and held[marked(sh, "after")] == 0
    assert held[marked(sh, "brief")] < own(sh, seen, "brief", "wait_s") * 0.9


def test_a_step_that_enters_contexts_is_one(sh, start, python):
    source = SWITCHES.format("for _ in range(30): contextvars.copy_context().run(nap)")
    check_switches(sh, record(sh, start, source, python, "run", "asyncio")[1], "nap")


@pytest.mark.parametrize(("loop", "mark", "calls"), [("asyncio", "nap", 30), ("uvloop", "block", 1)])
def test_a_step_goes_on_in_a_greenlet(sh, start, loop, mark, calls):
    source = SWITCHES.format(f"for _ in range({calls}): __import__('greenlet').greenlet({mark}).switch()")
    check_switches(sh, record(sh, start, source, sys.executable, "run", loop)[1], mark)


@pytest.mark.few_pythons("system", "3.14t")
def test_a_handler_is_neither_lost_nor_buried_among_idle_tasks(sh, start, python):
    script = """
        import asyncio
        async def idler(event):
            await event.wait()  # idler
        async def worker(queue):
            await queue.get()
        async def heartbeat():
            while True: await asyncio.sleep(0.02)
        async def handler():
            await asyncio.sleep(0.3)  # handler
        async def client():
            while True: await asyncio.create_task(handler())
        async def main():
            event, queue = asyncio.Event(), asyncio.Queue()
            kinds = [(10_000, lambda: idler(event)), (50, lambda: worker(queue))]
            kinds += [(20, heartbeat), (5, client)]
            tasks = [asyncio.create_task(make()) for count, make in kinds for _ in range(count)]
            await asyncio.sleep(0.1); print("ready")
            await tasks[0]
        asyncio.run(main())
    """
    text, seen = attach(sh, start(python, sh.write("s.py", script)).pid, 4)
    means = [own(sh, seen, mark, "await_s") / seen["wall_s"] for mark in ("idler", "handler")]
    assert means == [approx(10_000, rel=0.1), approx(5, rel=0.3)]
    # On a crowded machine the heartbeats are seen to move, and may then come first.
    first, idle = [row for row in text.split("awaiting")[1].splitlines()[1:] if "sleep(0.02)" not in row][:2]
    assert first.endswith("in handler")
    assert "event.wait() (idle or stuck)" in " ".join(idle.split())


def test_a_window_has_its_own_awaits_and_steps(sh):
    script = """
        import asyncio, time
        async def main():
            await asyncio.sleep(1.5)  # early
            time.sleep(0.3)
            await asyncio.sleep(1.5)  # late
        asyncio.run(main())
    """
    assert found(sh.profile_python(script)[1], "loop_blocked")
    last = sh.report("out.tare", "--from", -1)
    assert own(sh, last, "early", "await_s") == 0 and own(sh, last, "late", "await_s") > 0.6
    assert not found(last, "loop_blocked")
    assert {row["await_s"] for row in sh.report("out.tare", "--thread", "MainThread")["lines"]} == {None}


@pytest.mark.few_pythons
def test_an_await_that_something_waits_for_is_never_idle(sh, python):
    script = """
        import asyncio
        async def brief(): await asyncio.sleep(0.3)
        async def gathered(): await asyncio.sleep(1.5)
        async def grouped(): await asyncio.sleep(1.5)
        async def awaited(): await asyncio.sleep(1.5)
        async def forgotten(): await asyncio.sleep(100)
        async def group():
            async with asyncio.TaskGroup() as tasks: tasks.create_task(grouped())
        async def parent(): await asyncio.create_task(awaited())
        async def main():
            kept = {asyncio.create_task(forgotten())}
            for task in kept: task.add_done_callback(kept.discard)
            await asyncio.gather(brief(), gathered(), group(), parent())
        asyncio.run(main())
    """
    sh.profile_python(script, python)
    text = sh.check("tare", "report", "out.tare", "--rows", 8, env={"COLUMNS": "200"}).stdout
    rows = text.split("awaiting")[1].splitlines()[1:9]
    assert {row.split()[-1] for row in rows[:3]} == {"gathered", "grouped", "awaited"}
    assert rows[3].endswith("in brief")
    assert ["sleep(100)" in row for row in rows if "(idle or stuck)" in row] == [True]
    assert sum("(for other tasks)" in row for row in rows) == 3


def test_tasks_that_queue_for_a_connection_come_before_idle_workers(sh):
    script = """
        import asyncio
        pool, jobs = asyncio.Queue(), asyncio.Queue()
        async def worker():
            await jobs.get()
        async def handle():
            connection = await pool.get()
            await asyncio.sleep(0.1)
            pool.put_nowait(connection)
        async def main():
            pool.put_nowait("connection")
            workers = [asyncio.create_task(worker()) for _ in range(50)]
            await asyncio.gather(*[handle() for _ in range(15)])
        asyncio.run(main())
    """
    rows = sh.profile_python(script)[0].stderr.split("awaiting")[1].splitlines()[1:4]
    assert "pool.get()" in rows[0] + rows[1] and "stuck" not in rows[0] + rows[1]
    assert "jobs.get()" in rows[2] and "stuck" in rows[2]
