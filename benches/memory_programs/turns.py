"""Does one turn of work for each line of input, and prints its wall and CPU time: `turns.py NAME`."""

import sys
import time

import numpy as np
import pandas as pd

kept: list[object] = [None] * 256
random = np.random.default_rng(0)


def objects() -> None:
    for index in range(40_000):
        kept[index % 256] = {"id": index, "name": str(index), "tags": [index, index * 0.5]}


def mixed() -> None:
    for index in range(15_000):
        record = {"id": index, "name": str(index), "data": bytes(600 + index % 400)}
        kept[index % 256] = (record, np.ones(10_000) if index % 64 == 0 else [index] * 8)


def pandas() -> None:
    rows = 200_000
    orders = pd.DataFrame({"user": random.integers(0, 5000, rows), "price": random.random(rows)})
    users = pd.DataFrame({"user": range(5000), "city": [f"city {n % 70}" for n in range(5000)]})
    joined = orders.merge(users, on="user").sort_values("price")
    kept[0] = joined.groupby("city")["price"].agg(["sum", "mean", "count"]).to_csv()


work = {"objects": objects, "mixed": mixed, "pandas": pandas}[sys.argv[1]]
for _ in sys.stdin:
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    work()
    print(time.perf_counter() - wall_s, time.process_time() - cpu_s, flush=True)
