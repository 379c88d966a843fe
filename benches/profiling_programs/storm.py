"""Keeps an interpreter between frames as much as it can, for a number of seconds: `storm.py SECONDS`.

Each thread copies its sampling timer onto a fast clock, which gives many times the samples in the same time.
"""

import ctypes
import importlib
import os
import re
import struct
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TIMER_CREATE, TIMER_SETTIME, TIMER_DELETE = 222, 223, 226
SIGEV_THREAD_ID = 4
INTERVAL_NS = 100_000
system_call = ctypes.CDLL(None).syscall


@contextmanager
def hurried() -> Iterator[None]:
    tid, timer = threading.get_native_id(), ctypes.c_int()
    found = re.search(
        rf"signal: (\d+)/(\w+)\nnotify: signal/tid.{tid}\n", Path("/proc/self/timers").read_text()
    )
    if found:
        event = struct.pack("Qiii44x", int(found[2], 16), int(found[1]), SIGEV_THREAD_ID, tid)
        system_call(TIMER_CREATE, time.CLOCK_MONOTONIC, event, ctypes.byref(timer))
        system_call(TIMER_SETTIME, timer, 0, struct.pack("4q", 0, INTERVAL_NS, 0, INTERVAL_NS), None)
    yield
    if found:
        system_call(TIMER_DELETE, timer)


class Node:
    def __init__(self, depth: int) -> None:
        self.child = Node(depth - 1) if depth else None

    def __lt__(self, other: "Node") -> bool:
        return id(self) < id(other)


def chain(depth: int) -> Iterator[int]:
    yield depth
    if depth:
        yield from chain(depth - 1)


def fail(depth: int) -> None:
    if not depth:
        raise ValueError
    try:
        fail(depth - 1)
    finally:
        sorted([Node(0), Node(0)])


async def ready(depth: int) -> int:
    return await ready(depth - 1) if depth else 0


@hurried()
def burst() -> None:
    for number in range(150):
        sum(map(lambda value: value + 1, chain(12)))
        sorted(Node(3) for _ in range(8))
        for attempt in (lambda: fail(6), lambda: ready(5).send(None)):
            try:
                attempt()
            except (ValueError, StopIteration):
                continue
        exec(f"def made(): return {number}\nmade()", {})
    Node(300)


warnings.simplefilter("ignore", DeprecationWarning)
deadline = time.monotonic() + float(sys.argv[1])
while time.monotonic() < deadline:
    threads = [threading.Thread(target=burst) for _ in range(3)]
    for thread in threads:
        thread.start()
    burst()
    for thread in threads:
        thread.join()
    sys.modules.pop("fractions", None)
    importlib.import_module("fractions")
    if (child := os.fork()) == 0:
        burst()
        os._exit(0)
    if os.waitpid(child, 0)[1]:
        sys.exit("a child failed")
print("finished")
