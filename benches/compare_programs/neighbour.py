"""Burns CPU in random bursts until its parent is gone."""

import os
import random
import time

parent = os.getppid()
while os.getppid() == parent:
    end = time.monotonic() + random.expovariate(1 / 0.3)
    while time.monotonic() < end:
        pass
    time.sleep(random.expovariate(1 / 0.5))
