import pandas as pd
from plant import PLANTED, work

orders = pd.DataFrame({"price": range(200_000), "count": 3})
work(500)
if PLANTED:
    total = orders.apply(lambda row: row["price"] * row["count"], axis=1)  # cause
else:
    total = orders["price"] * orders["count"]
