"""`tare heap` on programs whose holders are planted."""

import json
import os
import re
import sys
import textwrap
from pathlib import Path

import pytest
from attaching import build, forbidding, status

MIB = 1 << 20
BLOB = "def blob(size=10_000): return b'x' * size\n"
WAIT = "\nprint('ready'); input()\n"

PLANTED = """
    import array, asyncio, collections, contextvars, dataclasses, functools, gc, io, queue, threading, time
    from xml.etree import ElementTree
    class Session:
        def __init__(self): self.body = blob()
    class Registry:
        known = [blob() for _ in range(210)]
        def __init__(self):
            self.sessions = {n: Session() for n in range(220)}
            self.recent = collections.deque((Session() for _ in range(999)), 230)
    @dataclasses.dataclass(slots=True)
    class Slotted: rows: set
    class Opened: pass
    def remembering():
        seen = [bytearray(blob()) for _ in range(250)]
        return lambda: seen
    def fail():
        page = blob(2_600_000)
        raise ValueError
    def generate():
        kept = blob(2_700_000)
        yield
    def work(is_ready):
        mine = blob(2_800_000)
        is_ready.set(); time.sleep(600)
    async def serve():
        rows = blob()
        await asyncio.sleep(600)

    REGISTRY, SLOTTED = Registry(), Slotted({f"{n:>10000}" for n in range(240)})
    handler, GENERATOR = remembering(), generate()
    next(GENERATOR)
    try: fail()
    except ValueError as error: ERROR = error
    OPENED = Opened(); vars(OPENED); OPENED.wide = "ü€" * 750_000
    ORDERED = collections.OrderedDict((n, blob()) for n in range(310))
    NUMBERS = array.array("d", [0.5]) * 400_000
    QUEUE, STREAM = queue.SimpleQueue(), io.BytesIO(blob(3_400_000))
    for _ in range(330): QUEUE.put(blob())
    LOCAL = threading.local(); LOCAL.log = [blob() for _ in range(350)]
    PARTIAL, BIG = functools.partial(print, blob(3_600_000)), (1 << 30 * 925_000,)
    by_id = {n: Session() for n in range(380)}
    by_age = list(by_id.values())
    TREE = ElementTree.fromstring("<a>" + f"<b>{0:>10000}</b>" * 400 + "</a>")
    gc.collect(); gc.disable()
    for _ in range(390):
        lost = Session(); lost.me = lost
    del lost
    is_ready = threading.Event()
    threading.Thread(target=work, args=[is_ready], daemon=True).start(); is_ready.wait()
    async def main(alias):
        tasks = [asyncio.create_task(serve()) for _ in range(290)]
        await asyncio.sleep(0); print("ready"); await asyncio.sleep(600)
    asyncio.run(main(REGISTRY.sessions[0]))
"""
# In tens of kilobytes.
TRUTH = {
    "__main__.Registry.known": 210,
    "__main__.REGISTRY.sessions": 220,
    "__main__.REGISTRY.recent": 230,
    "__main__.SLOTTED.rows": 240,
    "__main__.handler.<closure>.seen": 250,
    "__main__.ERROR.tb_frame.page": 260,
    "__main__.GENERATOR.kept": 270,
    "__main__.work().mine": 280,
    "task __main__.serve().rows": 290,
    "__main__.OPENED.wide": 300,
    "__main__.ORDERED": 310,
    "__main__.NUMBERS": 320,
    "__main__.QUEUE": 330,
    "__main__.STREAM": 340,
    "__main__.LOCAL": 350,
    "__main__.PARTIAL.args": 360,
    "__main__.BIG": 370,
    "__main__.by_id[*]": 380,
    "(garbage in cycles)": 390,
    "__main__.TREE": 400,
}


@pytest.fixture
def run(sh, start):
    return lambda source, python=sys.executable, end=WAIT: start(
        python, sh.write("s.py", BLOB + textwrap.dedent(source) + end)
    )


def heap(sh, process, *flags):
    return json.loads(sh.check("tare", "heap", process.pid, "--format", "json", *flags).stdout)


def held(seen, field="bytes"):
    return {row["path"]: row[field] for row in seen["holders"]}


def growth(sh, process):
    """Between two readings, with a line of input for the program in between."""
    heap(sh, process, "-o", "old.tare")
    print(file=process.stdin, flush=True)
    assert process.stdout.readline()
    heap(sh, process, "-o", "new.tare")
    return json.loads(sh.check("tare", "diff", "old.tare", "new.tare", "--format", "json").stdout)


def test_each_kind_of_holder_is_named_with_its_bytes(sh, run, python):
    process = run(PLANTED, python, end="")
    seen = heap(sh, process)
    named = [row for row in seen["holders"] if row["kind"] not in ("rest", "unexplained")]
    large = {row["path"]: row["bytes"] for row in named if row["bytes"] > 1.9 * MIB}
    assert large == pytest.approx({path: 10_000 * size for path, size in TRUTH.items()}, rel=0.05)
    rows = {row["path"]: row for row in seen["holders"]}
    assert [rows["__main__.REGISTRY.recent"][field] for field in ("type", "item_type", "objects")] == [
        "collections.deque",
        "__main__.Session",
        1 + 2 * 230,
    ]
    assert rows["__main__.by_id[*]"]["kind"] == "shared"
    assert rows["__main__.by_id[*]"]["also_held_by"] == "__main__.by_age[*]"
    [sessions] = [row for row in seen["types"] if row["name"] == "__main__.Session"]
    assert sessions["count"] == 220 + 230 + 380 + 390 and sessions["count_change"] is None
    in_objects = sum(row["bytes"] for row in seen["holders"] if row["kind"] != "unexplained")
    assert in_objects == seen["bytes"] == sum(row["bytes"] for row in seen["types"])
    assert not seen["warnings"]
    assert "tare" not in re.sub(r"/.*/", "", Path(f"/proc/{process.pid}/maps").read_text())


def test_sizes_are_pythons_own_in_whole_blocks(sh, run, python):
    source = """
        import sys
        def size(thing):
            head = sys.getsizeof([] if type(thing) is list else thing)
            return sum(-(-block // 16) * 16 for block in (head, sys.getsizeof(thing) - head))
        MADE = [[n / 3, n + 1000, f"{n}!", f"{n}€", b"%d!" % n, (n / 7,), {n / 9}] for n in range(20_000)]
        inner = [next(iter(item)) for row in MADE for item in row[-2:]]
        print(size(MADE) + sum(size(row) + sum(map(size, row)) for row in MADE) + sum(map(size, inner)))
        del inner
    """
    process = run(source, python)
    assert process.stdout.readline() == "ready\n"
    assert held(heap(sh, process))["__main__.MADE"] == pytest.approx(int(process.first_line), rel=0.002)


def test_a_holder_is_measured_while_all_around_it_changes(sh, run, python):
    source = """
        import collections, threading
        KEPT = {str(n): [blob(), n / 3] for n in range(2000)}
        def churn():
            recent, table = collections.deque(maxlen=300), {}
            for n in range(1 << 60):
                cycle = [blob(n % 900), {n: str(n)}]; cycle.append(cycle)
                recent.append(cycle); table[n] = (n, cycle)
                if n % 5000 == 0: table.clear()
        for _ in range(2): threading.Thread(target=churn, daemon=True).start()
    """
    process = run(source, python)
    for _ in range(3):
        assert held(heap(sh, process))["__main__.KEPT"] == pytest.approx(20_000_000, rel=0.05)


@pytest.mark.few_pythons
@pytest.mark.parametrize("cache", ["cache", "lru_cache(10_000)"])
def test_a_cache_on_a_method_keeps_its_instances(sh, run, python, cache):
    source = f"""
        import functools
        class Report:
            def __init__(self): self.data = blob()
            @functools.{cache}
            def total(self): return len(self.data)
        while True:
            for _ in range(500): Report().total()
            print("ready"); input()
    """
    first = growth(sh, run(source, python))["holders"][0]
    assert (first["path"], first["item_type"]) == ("__main__.Report.total", "__main__.Report")
    assert first["bytes_change"] == pytest.approx(5_000_000, rel=0.05)


def test_a_django_worker_keeps_its_queries(sh, run):
    source = """
        import django
        from django.conf import settings
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
        settings.configure(DEBUG=True, DATABASES={"default": database}); django.setup()
        from django.db import connection
        def job(number):
            with connection.cursor() as cursor: cursor.execute("select length(%s)", [f"{number:>3000}"])
        while True:
            for number in range(1000): job(number)
            print("ready"); input()
    """
    first = growth(sh, run(source))["holders"][0]
    assert re.fullmatch(r"django\.db\..*\.queries_log", first["path"]) and first["bytes_change"] > 3_000_000


def test_an_array_counts_once_and_untouched_pages_are_told(sh, run):
    source = """
        import numpy as np
        GRID = np.ones((1000, 500)).T.copy("F"); views = [GRID[n:] for n in range(9)]
        SLICE, RESERVED = np.ones(600_000)[::1000], np.empty(8 << 20)
        BOXES = np.array([blob(10_000 + n % 2) for n in range(300)], object)
    """
    process = run(source)
    resident_kib = int(status(process.pid, "RssAnon"))
    seen = heap(sh, process)
    assert int(status(process.pid, "RssAnon")) < resident_kib + 16_000
    truth = {"GRID": 4_000_000, "SLICE": 4_800_000, "RESERVED": 64 * MIB, "BOXES": 3_000_000}
    assert {name: held(seen)[f"__main__.{name}"] for name in truth} == pytest.approx(truth, rel=0.02)
    assert "__main__.views" not in held(seen) and seen["untouched_bytes"] > 56 * MIB


@pytest.mark.few_pythons
def test_what_native_code_holds_is_no_garbage(sh, run, python):
    source = """
        import ctypes
        class Leaked:
            def __init__(self): self.me, self.body = self, blob(5_000_000)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(Leaked()))
        libc = ctypes.CDLL(None); libc.malloc.restype = ctypes.c_void_p
        ctypes.memset(libc.malloc(100 << 20), 1, 100 << 20)
    """
    process = run(source, python)
    sizes = held(heap(sh, process))
    assert sizes["<__main__.Leaked>.body"] == pytest.approx(5_000_000, rel=0.01)
    assert sizes["(garbage in cycles)"] < MIB and sizes["(resident, in no object)"] > 98 * MIB
    assert "Most of the memory is in no object" in sh.check("tare", "report").stdout


@pytest.mark.few_pythons
def test_references_to_what_has_gone_are_counted_and_told(sh, run, python):
    """It plants what a reader meets in a busy program: an address that is used again, and one that holds no object."""
    source = """
        import ctypes, gc
        gc.disable()
        ITEMS, nothing = [blob() for _ in range(300)], ctypes.create_string_buffer(8000)
        for n in range(100): ctypes.pythonapi.Py_DecRef(ctypes.py_object(ITEMS.append(ITEMS[n]) or ITEMS[n]))
        ITEMS += [None] * 50
        place = ctypes.c_void_p.from_address(id(ITEMS) + object.__basicsize__ + 8).value
        for n in range(50): ctypes.c_void_p.from_address(place + 8 * (400 + n)).value = ctypes.addressof(nothing) + 64 * n
    """
    seen = heap(sh, run(source, python))
    assert (held(seen, "objects")["__main__.ITEMS"], held(seen, "torn_objects")["__main__.ITEMS"]) == (301, 150)
    [warning] = seen["warnings"]
    assert warning["code"] == "heap_torn" and "__main__.ITEMS" in warning["message"] and seen["torn_objects"] >= 150


def test_duration_puts_growth_first_and_a_new_alias_is_none(sh, run, start):
    source = """
        class Shop: pass
        SHOP = Shop(); SHOP.stock, SHOP.orders = [blob() for _ in range(2000)], [blob() for _ in range(50)]
        print("ready"); input()
        alias = SHOP.stock; SHOP.orders += [blob() for _ in range(300)]
    """
    process = run(source)
    tare = start("sh", "-c", f"exec tare heap {process.pid} -d 1h -o out.json 2>&1")
    while "reading again" not in tare.first_line:
        tare.first_line = tare.stdout.readline()
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "ready\n"
    tare.send_signal(2)
    assert tare.wait(120) == 0 and "+2.8" in tare.stdout.read()
    changes = held(json.loads((sh.folder / "out.json").read_text()), "bytes_change")
    assert next(iter(changes)) == "__main__.SHOP.orders" and changes["__main__.SHOP.stock"] == 0


def test_a_process_that_ends_meanwhile_leaves_its_first_reading(sh, run, start):
    process = run("KEPT = blob(3_000_000)")
    tare = start("sh", "-c", f"exec tare heap {process.pid} -d 1h -o out.tare 2>&1")
    while "reading again" not in tare.first_line:
        tare.first_line = tare.stdout.readline()
    process.communicate("\n")
    tare.send_signal(2)
    assert tare.wait(120) == 0
    seen = sh.report("out.tare")
    assert [note["code"] for note in seen["warnings"]] == ["heap_read_once"]
    assert held(seen, "bytes_change")["__main__.KEPT"] is None


def test_workers_are_read_in_turn_and_keep_sharing_their_pages(sh, run):
    source = """
        import os, time
        SHARED = [blob(1000) for _ in range(40_000)]
        hear, tell = os.pipe()
        for size in (3_000_000, 4_000_000):
            if not os.fork():
                OWN = blob(size); os.write(tell, b"."); time.sleep(600)
            os.read(hear, 1)
    """
    process = run(source)
    seen = heap(sh, process)
    assert len(seen["processes"]) == 3 and seen["processes"][0]["pid"] == process.pid
    assert held(seen)["__main__.OWN"] == pytest.approx(7_000_000, rel=0.01)
    for worker in seen["processes"][1:]:
        rollup = Path(f"/proc/{worker['pid']}/smaps_rollup").read_text()
        assert int(re.search(r"Shared_Dirty: +(\d+)", rollup)[1]) > 39_000


def test_names_are_saved_and_contents_never(sh, start):
    source = """
        import json, sys, types
        def blob(size): return b"CONTENT" * size
        BY_KEY = {"CONTENT_KEY": blob(500_000)}
        LOADED, SET = types.SimpleNamespace(), types.SimpleNamespace()
        vars(LOADED).update(json.loads('{"CONTENT_FIELD": 0}')); vars(LOADED)["content_field".upper()] = blob(400_000)
        setattr(SET, "content_set".upper(), blob(300_000))
        ODD = [type("<b>|\\x1b[2J", (), {"__slots__": ["body"]})() for _ in range(40)]
        for odd in ODD: odd.body = blob(10_000)
        print("ready"); input()
    """
    process = start(sys.executable, sh.write("s.py", source), "--password", "CONTENT")
    printed = sh.check("tare", "heap", process.pid, "-o", "out.tare").stdout
    assert {"__main__.BY_KEY", "__main__.LOADED.*", "__main__.SET.*"} <= set(held(sh.report("out.tare")))
    assert "CONTENT" not in printed + sh.check("sh", "-c", "gzip -dc < out.tare").stdout
    assert (sh.folder / "out.tare").stat().st_mode & 0o777 == 0o600
    for form, shown in [("text", r"<b>|\x1b"), ("markdown", r"&lt;b&gt;\|"), ("html", "&#60;b&#62;")]:
        report = sh.check("tare", "report", "out.tare", "--format", form).stdout
        assert shown in report and "\x1b" not in report


def test_refusals_say_why_and_leave_no_file(sh, run, start):
    native = start(sh.folder / build(sh, 'int main() { puts("ready"); fflush(stdout); pause(); }'))
    python = run("")
    for prefix, words, reason in [
        ([], [native.pid], "runs no Python"),
        ([], [python.pid, "--limit", "1MB"], "past the limit of 977 KiB. Raise that with --limit"),
        ([], [python.pid, "--limit", "5m"], "give a size"),
        ([], [python.pid, "-o", "out.pprof"], "a heap has no pprof format"),
        ([], [2**22 + 1], "no such process"),
        (forbidding(sh, "process_vm_readv"), [python.pid], "security policy"),
    ]:
        done = sh.call(*prefix, "tare", "heap", *words)
        assert (done.returncode, done.stdout) == (125, "") and reason in done.stderr
    assert not os.path.exists(sh.folder / ".tare") and status(python.pid, "TracerPid") == "0"


def test_diff_takes_the_two_newest_heaps_and_no_profile_with_one(sh, run):
    process = run("KEPT = blob(3_000_000)")
    for _ in range(2):
        heap(sh, process)
    assert re.search(r"2\.86 MiB +0 B +1 +__main__\.KEPT", sh.check("tare", "diff").stdout)
    sh.check("tare", "run", "-q", "-o", "profile.tare", "true")
    saved = next((sh.folder / ".tare").glob("heap-*"))
    for words, reason in [
        (["diff", "profile.tare", saved], "profile.tare holds no heap"),
        (["report", saved, "--view", "tree"], "takes only --rows"),
    ]:
        done = sh.tare(*words)
        assert done.returncode == 2 and reason in done.stderr


@pytest.mark.few_pythons
def test_leaks_name_the_holder_of_each_line(sh, python):
    source = """
        import time
        pages, notes = [], {}
        for n in range(1200):
            pages.append(b"x" * (200_000 + n))
            notes[n] = b"y" * (70_000 + n)
            time.sleep(0.004)
    """
    done, seen = sh.profile_python(source, python, flags=["--leaks"])
    found = {note["line"]: note["held_by"] for note in seen["findings"] if note["code"] == "memory_growth"}
    assert found == {5: "__main__.pages", 6: "__main__.notes"}
    assert "It is held by __main__.pages." in " ".join(done.stderr.split())
