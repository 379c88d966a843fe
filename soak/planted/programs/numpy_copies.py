import numpy as np
from plant import PLANTED, work

window = np.zeros(500_000)
for step in range(9000):
    if PLANTED:
        window = np.concatenate([window[1:], [step]])  # cause
    else:
        window[step] = step
work(400)
