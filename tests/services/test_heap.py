"""`tare heap` on programs whose holders are planted."""

import re
from pathlib import Path

import pytest
from attaching import status
from heaps import growth, heap, held, plant

MIB = 1 << 20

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


def test_each_kind_of_holder_is_named_with_its_bytes(sh, start, python):
    process = plant(sh, start, PLANTED, python, end="")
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


def test_sizes_are_pythons_own_in_whole_blocks(sh, start, python):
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
    process = plant(sh, start, source, python)
    assert process.stdout.readline() == "ready\n"
    assert held(heap(sh, process))["__main__.MADE"] == pytest.approx(int(process.first_line), rel=0.002)


def test_a_holder_is_measured_while_all_around_it_changes(sh, start, python):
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
    process = plant(sh, start, source, python)
    for _ in range(3):
        assert held(heap(sh, process))["__main__.KEPT"] == pytest.approx(20_000_000, rel=0.05)


@pytest.mark.few_pythons
@pytest.mark.parametrize("cache", ["cache", "lru_cache(10_000)"])
def test_a_cache_on_a_method_keeps_its_instances(sh, start, python, cache):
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
    first = growth(sh, plant(sh, start, source, python))["holders"][0]
    assert (first["path"], first["item_type"]) == ("__main__.Report.total", "__main__.Report")
    assert first["bytes_change"] == pytest.approx(5_000_000, rel=0.05)


def test_a_django_worker_keeps_its_queries(sh, start):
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
    first = growth(sh, plant(sh, start, source))["holders"][0]
    assert re.fullmatch(r"django\.db\..*\.queries_log", first["path"]) and first["bytes_change"] > 3_000_000


def test_an_array_counts_once_and_untouched_pages_are_told(sh, start):
    source = """
        import numpy as np
        GRID = np.ones((1000, 500)).T.copy("F"); views = [GRID[n:] for n in range(9)]
        SLICE, RESERVED = np.ones(600_000)[::1000], np.empty(8 << 20)
        BOXES = np.array([blob(10_000 + n % 2) for n in range(300)], object)
    """
    process = plant(sh, start, source)
    resident_kib = int(status(process.pid, "RssAnon"))
    seen = heap(sh, process)
    assert int(status(process.pid, "RssAnon")) < resident_kib + 16_000
    truth = {"GRID": 4_000_000, "SLICE": 4_800_000, "RESERVED": 64 * MIB, "BOXES": 3_000_000}
    assert {name: held(seen)[f"__main__.{name}"] for name in truth} == pytest.approx(truth, rel=0.02)
    assert "__main__.views" not in held(seen) and seen["untouched_bytes"] > 56 * MIB


@pytest.mark.few_pythons
def test_what_native_code_holds_is_no_garbage(sh, start, python):
    source = """
        import ctypes
        class Leaked:
            def __init__(self): self.me, self.body = self, blob(5_000_000)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(Leaked()))
        libc = ctypes.CDLL(None); libc.malloc.restype = ctypes.c_void_p
        ctypes.memset(libc.malloc(100 << 20), 1, 100 << 20)
    """
    process = plant(sh, start, source, python)
    sizes = held(heap(sh, process))
    assert sizes["<__main__.Leaked>.body"] == pytest.approx(5_000_000, rel=0.01)
    assert sizes["(garbage in cycles)"] < MIB and sizes["(resident, in no object)"] > 98 * MIB
    assert "Most of the memory is in no object" in sh.check("tare", "report").stdout


def test_strays_are_found_at_the_ends_of_pages_whose_other_objects_are_reached(sh, start, python):
    source = """
        import ctypes
        class Item: __slots__ = ("body", "a", "b", "c", "d", "e")
        ITEMS = [Item() for _ in range(400_000)]
        for offsets in [0], [16], [4064, 4080]:
            edge = [n for n, it in enumerate(ITEMS) if it and id(it) % 4096 in offsets]
            for n in edge[:: len(edge) // 20 or 1][:20]:
                ITEMS[n].body = blob(100_000)
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(ITEMS[n]))
                ITEMS[n] = None
        CONTROL = [blob(100_000) for it in ITEMS if it is None]
    """
    sizes = held(heap(sh, plant(sh, start, source, python)))
    leaked = sum(size for path, size in sizes.items() if path.startswith("<__main__.Item>"))
    assert leaked == pytest.approx(sizes["__main__.CONTROL"], rel=0.005), sizes


@pytest.mark.few_pythons
def test_references_to_what_has_gone_are_counted_and_told(sh, start, python):
    """It plants what a busy program has: addresses that are used again, and some without an object."""
    source = """
        import ctypes, gc
        gc.disable()
        ITEMS, nothing = [blob() for _ in range(300)], ctypes.create_string_buffer(8000)
        for n in range(100): ctypes.pythonapi.Py_DecRef(ctypes.py_object(ITEMS.append(ITEMS[n]) or ITEMS[n]))
        ITEMS += [None] * 50
        place = ctypes.c_void_p.from_address(id(ITEMS) + object.__basicsize__ + 8).value
        for n in range(50):
            ctypes.c_void_p.from_address(place + 8 * (400 + n)).value = ctypes.addressof(nothing) + 64 * n
    """
    seen = heap(sh, plant(sh, start, source, python))
    assert (held(seen, "objects")["__main__.ITEMS"], held(seen, "torn_objects")["__main__.ITEMS"]) == (
        301,
        150,
    )
    [warning] = seen["warnings"]
    assert (
        warning["code"] == "heap_torn"
        and "__main__.ITEMS" in warning["message"]
        and seen["torn_objects"] >= 150
    )
