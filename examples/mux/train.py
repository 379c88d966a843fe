"""Draws batches from 1,000 streams through pescador's `StochasticMux`, as a training loop would."""

import argparse
import functools
import os
import zlib
from collections.abc import Iterator
from typing import Any

import muxes
import numpy as np
import pescador  # type: ignore[import-untyped]

BATCHES = 30 if os.environ.get("TARE_SMALL") else 1000
STREAMS, ACTIVE, RATE, BATCH_SIZE = 1000, 32, 64, 32


@functools.cache
def dataset(item_bytes: int) -> Any:
    """One item for each stream, filled with the stream's number."""
    return np.arange(STREAMS, dtype=np.float32)[:, None].repeat(item_bytes // 4, axis=1)


def train(mux_class: Any, item_bytes: int, batches: int) -> bytes:
    """Returns the start of every item in the order drawn, by which two streams can be compared."""
    items = dataset(item_bytes)

    def samples(index: int) -> Iterator[dict[str, Any]]:
        sample = {"x": items[index]}
        while True:
            yield sample

    streams = [pescador.Streamer(samples, index) for index in range(STREAMS)]
    mux = mux_class(streams, n_active=ACTIVE, rate=RATE, random_state=0)
    stream = pescador.buffer_stream(mux(max_iter=batches * BATCH_SIZE), BATCH_SIZE)
    return b"".join(batch["x"][:, 0].tobytes() for batch in stream)


def stock(item_bytes: int = 64, batches: int = BATCHES) -> bytes:
    return train(pescador.StochasticMux, item_bytes, batches)


def prefetch(item_bytes: int = 64, batches: int = BATCHES) -> bytes:
    return train(muxes.PrefetchMux, item_bytes, batches)


def cached(item_bytes: int = 64, batches: int = BATCHES) -> bytes:
    return train(muxes.CachedMux, item_bytes, batches)


def lean(item_bytes: int = 64, batches: int = BATCHES) -> bytes:
    return train(muxes.LeanMux, item_bytes, batches)


if __name__ == "__main__":
    variants = {variant.__name__: variant for variant in (stock, prefetch, cached, lean)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mux", choices=variants, default="stock")
    parser.add_argument("--item-bytes", type=int, default=64)
    parser.add_argument("--batches", type=int, default=3 * BATCHES)
    arguments = parser.parse_args()
    drawn = variants[arguments.mux](arguments.item_bytes, arguments.batches)
    print(f"{arguments.batches} batches, checksum {zlib.crc32(drawn):08x}")
