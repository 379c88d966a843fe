"""`tare dump`, and `tare top` in a real terminal."""

import sys

import pytest
from attaching import dump, marked, until

HUNG = r"""
    import asyncio, ctypes, threading, time
    gate = threading.Lock(); gate.acquire()
    def queued():
        gate.acquire()  # queued
    def poll():
        while True: time.sleep(0.01)
    async def fetch():
        await asyncio.Event().wait()  # fetch
    async def handle():
        await fetch()  # handle
    async def main():
        tasks = [asyncio.create_task(handle()) for _ in range(12)]
        tasks.append(asyncio.create_task(fetch(), name="odd\x1b[2Jone"))
        await asyncio.sleep(0.1); print("ready")
        ctypes.PyDLL(None).sleep(100)  # holder
    for number in range(3): threading.Thread(target=queued, name=f"queued-{number}").start()
    threading.Thread(target=poll, name="poller").start()
    asyncio.run(main())
"""


def test_a_hang_on_every_python(sh, start, python):
    process = start("env", "PYTHON_GIL=1", python, sh.write("s.py", HUNG))

    def once_hung():
        seen = dump(sh, process.pid)
        return {row["state"] for row in seen["threads"]} == {"waiting", "gil"} and seen

    def lines(row):
        return [frame["line"] for frame in row["frames"] if frame["file"] == str(sh.folder / "s.py")]

    seen = until(once_hung)
    threads = {row["name"]: row for row in seen["threads"]}
    assert (seen["schema"], seen["kind"], len(threads), len(seen["tasks"])) == (1, "dump", 5, 13)
    assert [name for name, row in threads.items() if row["holds_gil"]] == ["MainThread"]
    assert lines(threads["MainThread"])[0] == marked(sh, "holder")
    assert threads["MainThread"]["frames"][0]["language"] == "native"
    assert (threads["poller"]["state"], lines(threads["queued-1"])) == ("gil", [marked(sh, "queued")])
    tasks = {row["name"]: lines(row) for row in seen["tasks"]}
    assert tasks["Task-2"] == [marked(sh, "fetch"), marked(sh, "handle")]

    text = sh.check("tare", "dump", process.pid).stdout
    assert "3 threads waiting: queued-0" in text and text.count("gate.acquire()") == 1
    assert "12 tasks awaiting" in text and "waiting, and holds the GIL" in text
    assert r"odd\x1b[2Jone" in text and "\x1b" not in text


def test_text_folds_library_frames_and_keeps_arguments_that_fit(sh, start):
    layers = [f"def layer_{n}(then): return layer_{n + 1}(then)" for n in range(6)]
    sh.write("site-packages/tower.py", "\n".join([*layers, "def layer_6(then): return then()"]))
    script = """
        import queue, sys
        sys.path.insert(0, "site-packages"); import tower
        def take():
            return tower.layer_0(wait_for_the_next_job_in_the_queue)
        wait_for_the_next_job_in_the_queue = queue.Queue().get
        print("ready"); tower.layer_0(take)
    """
    process = start(sys.executable, sh.write("s.py", script))

    def names():
        return [frame["function"] for frame in dump(sh, process.pid)["threads"][0]["frames"]]

    def text(columns, *flags):
        return sh.check("tare", "dump", process.pid, *flags, env={"COLUMNS": str(columns)}).stdout

    until(lambda: "Condition.wait" in names() and dump(sh, process.pid)["threads"][0]["state"] == "waiting")
    rows = [row.strip(" >").split("  ")[0] for row in text(120).splitlines()]
    assert rows[rows.index("Condition.wait") :][:10] == [
        *("Condition.wait", "Queue.get", "layer_6", "… 5 frames in tower", "layer_0", "take"),
        *("… 6 frames in tower", "layer_0", "<module>"),
    ]
    assert (
        names()[0] in rows and names().count("layer_3") == text(120, "--all-frames").count("layer_3  ") == 2
    )
    assert "tower.layer_0(wait_for_the_next_job_in_the_queue)" in text(120) and "tower.layer_0(...)" in text(
        60
    )


def test_threads_at_one_line_are_told_apart_by_their_requests(sh, start):
    script = """
        import threading, time
        def app(environ, start_response): time.sleep(100)
        for path in ("/orders", "/stock"):
            threading.Thread(target=app, args=({"REQUEST_METHOD": "GET", "PATH_INFO": path}, print)).start()
        print("ready")
    """
    process = start(sys.executable, sh.write("s.py", script))
    served = {None, "GET /orders", "GET /stock"}
    until(lambda: {thread["request"] for thread in dump(sh, process.pid)["threads"]} == served)
    lines = sh.check("tare", "dump", process.pid).stdout.splitlines()
    assert {"  Request: GET /orders", "  Request: GET /stock"} <= set(lines)


def test_a_running_thread_has_its_stack(sh, start):
    script = "import zlib\nprint('ready')\nwhile True: zlib.compress(bytes(10_000_000))"
    process = start(sys.executable, sh.write("s.py", script))

    def names():
        [thread] = dump(sh, process.pid)["threads"]
        return thread["state"] == "running" and [frame["function"] for frame in thread["frames"]]

    until(lambda: {"deflate", "<module>"} <= set(names() or []))


def test_the_gils_holder_is_never_shown_in_a_call_that_lets_go_of_it(sh, start):
    script = """
        import threading, time
        def turn():
            while True: sum(range(20_000)); time.sleep(0.0005)
        for _ in range(3): threading.Thread(target=turn).start()
        print("ready"); threading.Event().wait()
    """
    process, holders = start(sys.executable, sh.write("s.py", script)), []
    until(
        lambda: (
            holders.extend(row for row in dump(sh, process.pid)["threads"] if row["holds_gil"])
            or len(holders) > 15
        )
    )
    assert not [row for row in holders if row["state"] != "running" and "nanosleep" in str(row["frames"])]


class Terminal:
    def __init__(self, sh):
        self.sh = sh

    def __call__(self, *words):
        return self.sh.check("tmux", "-u", "-f", "/dev/null", "-S", "tmux", *words).stdout

    def shows(self, *texts):
        return until(
            lambda: (screen := self("capture-pane", "-p")) and all(map(screen.__contains__, texts)) and screen
        )


@pytest.fixture
def top(sh, start):
    script = """
        import threading, time
        from spend import spend
        phase = threading.Event()
        def work():
            while not phase.is_set(): spend(0.011)
            while True: spend(0.022)
        threading.Thread(target=work, name="worker").start()
        print("ready"); input(); phase.set(); time.sleep(100)
    """
    terminal = Terminal(sh)
    terminal.process = start(sys.executable, sh.write("s.py", script))
    command = f"tare top {terminal.process.pid} -o out.tare; echo ended $?; sleep 100"
    terminal("new-session", "-d", "-x", 100, "-y", 30, f"trap : INT; {command}")
    yield terminal
    sh.call("tmux", "-S", "tmux", "kill-server")


def test_top_follows_the_program_and_its_keys(sh, top):
    top.shows("spend.py", "cores", "resident", "last 5 s")
    top("send-keys", "4")
    top.shows("worker", "MainThread")
    top("send-keys", "-", "-", "3", "Space")
    paused = top.shows("paused 1 s", "work")
    top("send-keys", "s")
    top.shows("Saved to out.tare")
    earlier = sh.report("out.tare")
    assert earlier["partial"] and top("capture-pane", "-p").splitlines()[:-1] == paused.splitlines()[:-1]
    top("send-keys", "Space", "1")
    for columns, rows in [(40, 8), (10, 3), (2, 1), (200, 60)]:
        top("resize-window", "-x", columns, "-y", rows)
        top.shows("share" if columns > 9 else "")
    top.shows("last 1 s", "spend.py", "q save and quit")
    top("send-keys", "q")
    top.shows("saved to out.tare", "ended 0")
    assert sh.report("out.tare")["wall_s"] > earlier["wall_s"] and top.process.poll() is None


@pytest.mark.parametrize("end", ["process", "terminal", "interrupt"])
def test_top_saves_however_it_ends(sh, top, end):
    top.shows("spend.py")
    endings = {
        "process": top.process.kill,
        "terminal": lambda: top("kill-server"),
        "interrupt": lambda: top("send-keys", "C-c"),
    }
    endings[end]()
    until((sh.folder / "out.tare").exists)
    assert sh.report("out.tare")["samples"] > 0


def test_top_without_a_terminal(sh, start):
    done = sh.tare("top", start("sh", "-c", "echo ready; sleep 100").pid)
    assert done.returncode == 125 and "needs a terminal" in done.stderr and "tare attach" in done.stderr
