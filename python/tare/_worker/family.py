"""What the worker's descendants have used so far, whether they have ended or live on, as a pool's do."""

import contextlib
import os
import resource
from collections.abc import Iterator
from typing import NamedTuple

from .clock import time

_TICK_S = 1 / os.sysconf("SC_CLK_TCK")


class Usage(NamedTuple):
    cpu_s: float
    system_s: float
    disk_bytes: float


def usage() -> Usage:
    """A process that ends moves from the living to its parent's reaped children, and so stays in the sum."""
    living = list(_living("self")) if _has_children() else []
    reaped = resource.getrusage(resource.RUSAGE_CHILDREN)
    ended = Usage(reaped.ru_utime + reaped.ru_stime, reaped.ru_stime, reaped.ru_inblock * 512)
    return Usage(*map(sum, zip(ended, *living, strict=True)))


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _living(parent: str) -> Iterator[Usage]:
    for thread in os.listdir(f"/proc/{parent}/task"):
        for child in _read(f"/proc/{parent}/task/{thread}/children").split():
            # It may end at any moment.
            with contextlib.suppress(OSError, ValueError):
                yield _of_process(child)
                yield from _living(child)


def _of_process(pid: str) -> Usage:
    """With the children that it has reaped."""
    fields = _read(f"/proc/{pid}/stat").rpartition(")")[2].split()
    system, reaped_user, reaped_system = (int(ticks) * _TICK_S for ticks in fields[12:15])
    # The clock of `clock_getcpuclockid`, which Python lacks. Ticks would be too coarse for a short call.
    own_s = time.clock_gettime(~int(pid) << 3 | 2)
    disk_bytes = _read(f"/proc/{pid}/io").partition("\nread_bytes:")[2].partition("\n")[0]
    return Usage(own_s + reaped_user + reaped_system, system + reaped_system, int(disk_bytes or 0))


def _read(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""
