"""Sorts so many arrays, and prints its own CPU time: `script.py ARRAYS`."""

import sys
import time

import numpy as np

for _ in range(int(sys.argv[1])):
    np.sort(np.random.rand(1_000_000))
print(f"script took {time.process_time()}")
