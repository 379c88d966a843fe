"""numba: LLVM in the process, then its code on a thread pool."""

import numba


@numba.njit(parallel=True)
def collatz_steps(limit: int) -> int:
    steps = 0
    for start in numba.prange(1, limit):
        value = numba.int64(start)
        while value != 1:
            value = 3 * value + 1 if value % 2 else value // 2
            steps += 1
    return steps


print(collatz_steps(500_000))
