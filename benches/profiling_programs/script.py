"""A script of about a second. At its end it prints its own CPU time."""

import time

import numpy as np

for _ in range(60):
    np.sort(np.random.rand(1_000_000))
print(f"script took {time.process_time()}")
