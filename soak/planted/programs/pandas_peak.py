import numpy as np
import pandas as pd
from plant import PLANTED, work

left = pd.DataFrame({"key": np.arange(6000) % 4, "value": 1.0})
right = left if PLANTED else left.drop_duplicates("key")
joined = left.merge(right, on="key")  # cause
work(500)
