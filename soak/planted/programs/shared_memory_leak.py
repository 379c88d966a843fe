from multiprocessing.shared_memory import SharedMemory

import numpy as np
from plant import PLANTED, work

blocks = []
for _ in range(200):
    block = SharedMemory(create=True, size=1 << 20)  # cause
    block.unlink()
    np.ndarray(block.size, np.uint8, block.buf).fill(1)
    if PLANTED:
        blocks.append(block)
    work(25)
