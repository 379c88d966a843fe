import numpy as np
from plant import PLANTED, work

random = np.random.default_rng(0)
if PLANTED:
    draws = [random.choice(8) for _ in range(200_000)]  # cause
else:
    draws = random.choice(8, 200_000).tolist()
work(400)
