"""Two compiled kernels, one of them parallel."""

import math

import numba
import numpy as np
from clock import timed


@numba.njit(parallel=True)
def waves(size: int) -> float:
    total = 0.0
    for step in numba.prange(size):
        total += math.sin(step) * math.cos(step)
    return total


@numba.njit
def smooth(values: np.ndarray) -> float:
    level = 0.0
    for value in values:
        level = 0.999 * level + math.sqrt(value)
    return level


waves(1), smooth(np.ones(1))
values = np.ones(5_000_000)
with timed("change"):
    waves(150_000_000)  # change
with timed("second"):
    sum(smooth(values) for _ in range(50))  # second
