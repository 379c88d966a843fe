import numpy as np
from plant import PLANTED, work

np.arange(1_500_000).tofile("records.bin")
with open("records.bin", "rb", buffering=0) as file:
    if PLANTED:
        records = [file.read(8) for _ in range(1_500_000)]  # cause
    else:
        records = [file.read()]
np.frombuffer(b"".join(records), np.int64).sum()
work(400)
