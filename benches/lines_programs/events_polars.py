"""Work that polars does on its own threads."""

import polars as pl
from clock import timed

events = pl.select(key=pl.int_range(8_000_000).hash())
with timed("change"):
    events.with_columns(pl.col("key").cast(pl.String).str.count_matches(r"[1-4]\d"))  # change
with timed("second"):
    events.sort("key")  # second
