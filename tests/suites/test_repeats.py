"""Benchmarks whose later calls do less than their first."""

import copy
import importlib.util
import json
import random
import re
import sys
import textwrap
import time
from collections import OrderedDict, deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy
import pytest
from projects import IS_TIMED, commit, edit, run
from tare._worker.suites.case import Case
from tare._worker.suites.repeats import Probe
from tare._worker.suites.state import State

WORK = "import functools, io, re, time\ndef work(): return sum(range(300_000))\n"
# What the probe finds, and whether a later call does nothing but look up.
CALLS = {
    "used up": ("JOBS = [1]\ndef call():\n    while JOBS: JOBS.pop(), work()", "input", False),
    "fails again": ("JOBS = [1]\ndef call(): JOBS.pop()", "input", False),
    "read": ("FILE = io.StringIO('x')\ndef call(): return FILE.read() and work()", "input", False),
    "cached": ("call = functools.cache(work)", "cache", True),
    "memo": ("MEMO = {}\ndef call(): return MEMO.get(1) or MEMO.setdefault(1, work())", "cache", True),
    "warmed": ("call = functools.cache(work)\ncall()", "cache", False),
    "mostly cached": (
        "table = functools.cache(work)\ndef call(): return table() + sum(range(3000))",
        "cache",
        False,
    ),
    "compiled once": (
        "made = functools.cache(lambda: work() and eval('lambda: 1'))\ndef call(): return made()()",
        "cache",
        False,
    ),
    "prepared once": ("table = functools.cache(work)\ndef call(): return {1: table()}", "cache", False),
    "iterator": ("ITEMS = iter(range(300_000))\ndef call(): return sum(ITEMS)", "idle", False),
    "counter": ("SEEN = {'n': 0}\ndef call():\n    SEEN['n'] += 1\n    work()", None, False),
    "small cache": ("one = functools.cache(lambda: 1)\ndef call(): return one() + work()", None, False),
    "pattern": (
        "def call(): return re.match('|'.join(['ab+'] * 2) + PART, 'a')\nPART = '(x|y)' * 300",
        None,
        False,
    ),
}


@pytest.mark.parametrize("case", CALLS)
def test_what_the_probe_finds(tmp_path, monkeypatch, case):
    source, finding, is_idle = CALLS[case]
    (tmp_path / "probed.py").write_text(WORK + source)
    spec = importlib.util.spec_from_file_location("probed", tmp_path / "probed.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "probed", module)
    spec.loader.exec_module(module)
    # As in a large project, the cache of patterns is full.
    for number in range(600):
        re.compile(str(number))
    # These calls only compute, so their CPU time is their time, less the waits for a core.
    clocks = SimpleNamespace(perf_counter=time.thread_time, thread_time=time.thread_time)
    monkeypatch.setattr(f"{Probe.__module__}.time", clocks)
    found = Probe(Case(module.call), str(tmp_path)).finding()
    assert (found["finding"], bool(found["later_code"])) == (finding, is_idle)


@dataclass(slots=True)
class Slotted:
    value: object


def grown(draw, depth, changes):
    """A nest of containers, with a way to change each."""
    if not depth:
        return draw.random()
    parts = [grown(draw, depth - 1, changes) for _ in range(3)]
    value, *ways = draw.choice(
        [
            (list(parts), list.reverse, list.pop, lambda it: it.append(1)),
            (deque(parts), deque.rotate, deque.clear),
            (dict(enumerate(parts)), dict.clear, lambda it: it.update({0: 1, "new": 2})),
            (OrderedDict(enumerate(parts)), OrderedDict.clear, OrderedDict.popitem),
            (SimpleNamespace(value=parts), lambda it: delattr(it, "value")),
            (Slotted(parts), lambda it: setattr(it, "value", None)),
            (tuple(parts), len),
        ]
        + [({1, 2, 3}, set.pop, lambda it: it.add(4)), (bytearray(b"abc"), bytearray.clear)] * (depth == 1)
    )
    changes.append((draw.choice(ways), value))
    return value


@pytest.mark.parametrize("seed", range(20))
def test_any_change_to_the_input_is_put_back(tmp_path, seed):
    draw, changes = random.Random(seed), []
    data, array = grown(draw, 3, changes), numpy.arange(9.0)[::-2]
    before = copy.deepcopy(data)
    state = State([data, array].copy, str(tmp_path))
    for _ in range(3):
        array.sort()
        for change, value in changes:
            change(value)
        state.compare()
        state.restore()
        assert data == before and array.tolist() == [8, 6, 4, 2, 0]


def test_a_slowdown_of_the_first_call_is_caught_or_said(sh):
    library = """
        import functools, time
        IS_TIMED = {1}
        def work():
            if IS_TIMED: time.sleep({0}), sum(range(100_000))
        def order(values):
            if values != sorted(values): values.sort(), IS_TIMED and (time.sleep({0}), sum(range(100_000)))
        @functools.cache
        def cached(): work()
        def drain(items):
            for _ in items: work()
    """
    tests = """
        import library
        VALUES, ITEMS = [3, 1, 2], iter([1])
        def test_order(benchmark): benchmark(library.order, VALUES)
        def test_shared(benchmark): benchmark(library.order, VALUES)
        def test_cached(benchmark): benchmark(library.cached)
        def test_drain(benchmark): benchmark(library.drain, ITEMS)
    """
    commit(sh, {"library.py": textwrap.dedent(library).format(0, IS_TIMED), "test_it.py": tests})
    edit(sh, {"library.py": textwrap.dedent(library).format(0.02, IS_TIMED)})
    done = run(sh, "check", "--format", "json")
    seen = json.loads(done.stdout)
    slower = {row["name"].partition("::")[2] for row in seen["benchmarks"] if row["status"] == "slower"}
    assert done.returncode == 1 and slower >= {"test_order", "test_shared", "test_cached"}
    said = {note["code"]: note["message"] for note in seen["warnings"]}
    assert "test_drain" in said["measures_nothing"] and "test_shared" in said["input_renewed"]


def test_input_in_native_code_is_set_up_again(sh):
    library = """
        import time
        PAUSE_S = {0} * {1}
        def purge(db):
            if db.execute("delete from jobs").rowcount: time.sleep(PAUSE_S)
        def insert(db):
            db.execute("insert into jobs values (2)"), time.sleep(PAUSE_S)
        def lookup(db):
            if db.execute("insert or ignore into jobs values (3)").rowcount: time.sleep(0.03)
            return 3
        def once(db):
            if db.execute("delete from jobs").rowcount: sum(range(int({0} > 0.02) * 5_000_000))
            sum(range(2000))
    """
    tests = """
        import library, pytest, sqlite3
        def filled():
            db = sqlite3.connect(":memory:")
            db.executescript("create table jobs (id primary key); insert into jobs values (1)")
            return db
        @pytest.fixture
        def db(): return filled()
        @pytest.fixture(scope="session")
        def shared(): return filled()
        GLOBAL = filled()
        def test_own(benchmark, db): benchmark(library.purge, db)
        def test_shared(benchmark, shared): benchmark(library.purge, shared)
        def test_one_shot(benchmark, db): benchmark.pedantic(library.insert, (db,), rounds=1)
        def test_lookup(benchmark, db): benchmark(library.lookup, db)
        def test_global(benchmark): benchmark(library.once, GLOBAL)
    """
    commit(sh, {"library.py": textwrap.dedent(library).format(0.01, IS_TIMED), "test_it.py": tests})
    edit(sh, {"library.py": textwrap.dedent(library).format(0.04, IS_TIMED)})
    done = run(sh, "check", "--all", "--format", "json")
    seen = json.loads(done.stdout)
    rows = {row["name"].partition("::")[2]: row for row in seen["benchmarks"]}
    said = {note["code"]: note["message"] for note in seen["warnings"]}
    for name in ("test_own", "test_shared", "test_one_shot"):
        assert rows[name]["fails_gate"] and name in said["set_up_again"], (rows[name], said)
    assert "test_global" in said["first_call_slower"]
    assert "test_lookup" in said["measures_cache"]
