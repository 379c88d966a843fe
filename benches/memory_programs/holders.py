"""Builds a heap, and answers a question for each line of its input: `holders.py SHAPE OBJECTS idle|busy`."""

import collections
import gc
import random
import sys
import threading
import time
import tracemalloc
from collections.abc import Callable, Iterator


class Order:
    def __init__(self, number: int) -> None:
        self.number, self.name, self.price = number + 1000, f"order {number}", number / 3


class Link:
    __slots__ = ("next", "other", "value")
    next: "Link"
    other: "Link"
    value: float


class Session:
    def __init__(self, number: int) -> None:
        self.body, self.tags = b"x" * (2000 + number % 999), [f"{number:>200}" for _ in range(3)]


def tangle(objects: int) -> Link:
    """The worst case: one long chain in random order, with random references across."""
    links = [Link() for _ in range(objects // 2)]
    random.seed(1)
    random.shuffle(links)
    for number, link in enumerate(links):
        link.next, link.other, link.value = links[number - 1], random.choice(links), number / 3
    return links[0]


SHAPES: dict[str, Callable[[int], object]] = {
    "instances": lambda objects: [Order(n) for n in range(objects // 4)],
    "rows": lambda objects: {
        str(n): {"id": n + 1000, "name": f"row {n}", "tags": [n / 3]} for n in range(objects // 6)
    },
    "tangle": tangle,
    "sessions": lambda objects: {n: Session(n) for n in range(objects // 7)},
    "ring": lambda objects: collections.deque(map(Session, range(objects // 6)), objects // 6),
}


def serve() -> None:
    """Requests of about 0.1 ms, without a pause. A ring has an item replaced by each."""
    global turns
    recent = HELD if isinstance(HELD, collections.deque) else collections.deque(maxlen=2000)
    while True:
        recent.append(Session(turns + len(sorted(str({n: [n / 3] for n in range(100)})))))
        turns += 1


def with_guppy() -> Iterator[None]:
    """Objects by type. Then, as tare tells too, a path to the largest type and what its holder keeps."""
    import guppy

    session = guppy.hpy()
    heap = session.heap()
    str(heap)
    yield
    str(session.iso(next(iter(heap[0].nodes))).shpaths[0])
    str(session.iso(HELD).domisize)
    yield


def with_pympler() -> Iterator[None]:
    """Objects by type. It has no dominators."""
    from pympler import muppy, summary

    summary.summarize(muppy.get_objects())
    yield


shape, objects, load = sys.argv[1:]
gc.disable()
if shape in ("sessions", "ring"):
    tracemalloc.start()
HELD, turns = SHAPES[shape](int(objects)), 0
allocated = tracemalloc.get_traced_memory()[0]
tracemalloc.stop()
gc.enable()
if load == "busy":
    threading.Thread(target=serve, daemon=True).start()
print(allocated, flush=True)
for question in sys.stdin:
    if question == "turns\n":
        print(turns, time.perf_counter(), time.process_time(), flush=True)
    else:
        start, cpu = time.perf_counter(), time.process_time()
        for _ in {"guppy3\n": with_guppy, "pympler\n": with_pympler}[question]():
            print(time.perf_counter() - start, time.process_time() - cpu, end=" ")
        print(flush=True)
