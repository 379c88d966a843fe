"""CuPy loads no CUPTI of its own."""

import json

import cupy

x = cupy.random.rand(2048, 2048, dtype="f")
y = x @ x  # multiply
float(y.sum())  # download
print(json.dumps({}))
