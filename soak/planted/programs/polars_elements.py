import polars as pl
from plant import PLANTED, work

names = pl.Series([f"user-{number}" for number in range(200_000)])
for _ in range(12):
    if PLANTED:
        names.map_elements(lambda name: name.upper().title().swapcase(), return_dtype=pl.String)  # cause
    else:
        names.str.to_uppercase()
work(400)
