"""Callables whose true ratio is known."""

from itertools import repeat


def spin(steps: int) -> None:
    state = 0
    for _ in repeat(None, steps):
        state = (state + 1) & 127


def whole() -> None:
    spin(100_000)


def faster() -> None:
    spin(95_000)


def empty() -> None:
    pass
