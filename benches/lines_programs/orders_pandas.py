"""A loop over rows among vectorised steps."""

import numpy as np
import pandas as pd
from clock import timed

rng = np.random.default_rng(1)
size = 150_000
orders = pd.DataFrame({"shop": rng.integers(0, 900, size), "price": rng.random(size), "count": 3})
with timed("change"):
    orders["revenue"] = [row["price"] * row["count"] for _, row in orders.iterrows()]  # change
with timed("second"):
    orders.groupby("shop")["revenue"].describe()  # second
orders.sort_values("revenue")
