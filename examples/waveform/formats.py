"""Writes and reads a five-channel recording as wfdb format 16 and as a `.npy` memory map.

python formats.py            writes both into data/
python formats.py 500x5s     reads that pattern with wfdb
"""

import functools
import os
import random
import sys
from pathlib import Path
from typing import Any

import numpy as np

RATE = 250
SECONDS = 600 if os.environ.get("TARE_SMALL") else 4 * 3600
NAMES = ["I", "II", "V", "ABP", "RESP"]
GAIN = 256
FOLDER = Path("data")


@functools.cache
def recording() -> Any:
    """Noisy sine waves, in steps that both formats hold exactly."""
    phases = np.arange(SECONDS * RATE)[:, None] / RATE * np.arange(1, len(NAMES) + 1)
    noisy = np.sin(phases) + np.random.default_rng(0).normal(0, 0.05, phases.shape)
    return (np.round(noisy * GAIN) / GAIN).astype(np.float32)


def signal() -> tuple[Any]:
    FOLDER.mkdir(exist_ok=True)
    return (recording(),)


def write_wfdb(samples: Any) -> None:
    import wfdb  # type: ignore[import-untyped, unused-ignore]

    count = len(NAMES)
    layout = {"fmt": ["16"] * count, "adc_gain": [GAIN] * count, "baseline": [0] * count}
    wfdb.wrsamp("record", RATE, ["mV"] * count, NAMES, p_signal=samples, write_dir=str(FOLDER), **layout)


def write_npy(samples: Any) -> None:
    np.save(FOLDER / "record.npy", samples)


def windows(pattern: str) -> list[tuple[int, int]]:
    """The sample ranges of `whole`, or of a pattern such as `50x50s`."""
    if pattern == "whole":
        return [(0, SECONDS * RATE)]
    count, seconds = map(int, pattern.removesuffix("s").split("x"))
    starts = random.Random(0).choices(range(SECONDS - seconds), k=count)
    return [(start * RATE, (start + seconds) * RATE) for start in starts]


def read_wfdb(pattern: str, channels: str = "all") -> list[Any]:
    import wfdb

    path, chosen = str(FOLDER / "record"), None if channels == "all" else [0]
    records = (wfdb.rdrecord(path, start, end, chosen, return_res=32) for start, end in windows(pattern))
    return [record.p_signal for record in records]


def read_npy(pattern: str, channels: str = "all") -> list[Any]:
    """Views that have read nothing yet: tare touches their pages before it stops the clock."""
    path, chosen = FOLDER / "record.npy", slice(None if channels == "all" else 1)
    return [np.load(path, mmap_mode="r")[start:end, chosen] for start, end in windows(pattern)]


if __name__ == "__main__":
    if sys.argv[1:]:
        read_wfdb(sys.argv[1])
    else:
        write_wfdb(*signal())
        write_npy(*signal())
