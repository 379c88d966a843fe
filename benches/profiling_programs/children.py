"""Under tare, prints the CPU times of `/bin/true` with each preload: `children.py LIBRARY ROUNDS`."""

import json
import os
import random
import sys

plain = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
environments = {"plain": plain, "empty": plain | {"LD_PRELOAD": sys.argv[1]}, "agent": dict(os.environ)}
times: dict[str, list[float]] = {name: [] for name in environments}
for _ in range(int(sys.argv[2])):
    for name in random.sample(list(environments), len(environments)):
        _, _, usage = os.wait4(os.posix_spawn("/bin/true", ["true"], environments[name]), 0)
        times[name].append(usage.ru_utime + usage.ru_stime)
print(json.dumps(times))
