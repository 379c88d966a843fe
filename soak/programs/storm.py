"""Keeps an interpreter between frames as much as it can, for a number of rounds: `storm.py ROUNDS`."""

import importlib
import os
import sys
import threading
import warnings
from collections.abc import Iterator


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
for _ in range(int(sys.argv[1])):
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
