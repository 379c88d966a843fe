"""Lets a program say how much CPU time a marked line took, in all its threads and finished children."""

import contextlib
import json
import os
import time
from collections.abc import Iterator


@contextlib.contextmanager
def timed(marker: str) -> Iterator[None]:
    def used_s() -> float:
        times = os.times()
        return time.process_time() + times.children_user + times.children_system

    start_s = used_s()
    yield
    print(json.dumps({marker: used_s() - start_s}), flush=True)
