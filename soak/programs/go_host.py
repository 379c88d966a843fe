"""Loads a Go library late, and calls it from several threads."""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor

library = ctypes.CDLL(sys.argv[1])
with ThreadPoolExecutor(2) as pool:
    print(list(pool.map(lambda _: library.Work(), range(4))))
