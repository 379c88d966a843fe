"""polars: a Rust thread pool, its own allocator, Parquet, and calls back into Python."""

import polars as pl

rows = pl.select(n=pl.int_range(400_000)).with_columns(kind=pl.col("n") * 7919 % 1009)
rows.with_columns(label=pl.col("n").cast(pl.String)).write_parquet("rows.parquet")
groups = pl.scan_parquet("rows.parquet").group_by("kind").agg(pl.col("label").max(), total=pl.col("n").sum())
joined = rows.lazy().join(groups, on="kind").sort("label", "n").head(20_000)
print(joined.select(pl.col("total").map_elements(lambda total: total % 97, pl.Int64).sum()).collect().item())
