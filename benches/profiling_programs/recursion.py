"""Allocates under one deep stack or ever new ones; prints its CPU time: `recursion.py deep|random DEPTH`."""

import random
import sys
import time


def descend(depth: int) -> int:
    return descend(depth - 1) + 1 if depth else sum(i * i for i in range(5_000_000))


def left(depth: int) -> int:
    return random.choice([left, right])(depth - 1) if depth else len([0] * 10_000)


def right(depth: int) -> int:
    return random.choice([left, right])(depth - 1) if depth else len([0] * 10_000)


sys.setrecursionlimit(1_000_000)
began = time.process_time()
if sys.argv[1] == "deep":
    descend(int(sys.argv[2]))
while sys.argv[1] == "random" and time.process_time() < began + 3:
    left(int(sys.argv[2]))
print(time.process_time() - began)
