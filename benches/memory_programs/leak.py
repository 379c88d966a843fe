"""Keeps a hundredth of what it allocates, and writes down that rate: `leak.py BYTES_EACH SECONDS`."""

import sys
import time
from pathlib import Path

size, seconds = int(sys.argv[1]), float(sys.argv[2])
kept: list[bytes] = []


def handle() -> None:
    for _ in range(99):
        bytearray(size)
    kept.append(b"x" * size)  # leak


start = time.perf_counter()
while (elapsed_s := time.perf_counter() - start) < seconds:
    # At most 20 MB a second are kept.
    time.sleep(0.001) if len(kept) * size > 20e6 * elapsed_s else handle()
Path("rate.txt").write_text(str((len(kept) * sys.getsizeof(kept[0]) + sys.getsizeof(kept)) / elapsed_s))
