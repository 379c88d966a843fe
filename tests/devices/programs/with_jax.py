"""A function that XLA has compiled."""

import json
import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
# Tuning would launch thousands of kernels.
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"

import jax
import numpy

compiled = jax.jit(lambda x: jax.numpy.tanh(x @ x).sum())
x = jax.device_put(numpy.random.rand(2048, 2048).astype("f"))  # upload
for _ in range(3):
    y = compiled(x)  # call
float(y)  # download
print(json.dumps({}))
