"""Workers that are forks of the process that called `tare.compare`."""

import contextlib
import os
import sys
import threading
import time
import warnings
from pathlib import Path

# A fork then has the checks loaded already.
from . import guards, output  # noqa: F401
from .server import Server
from .session import Session

# What these hold is invalid in a fork, whether or not they have started a thread.
_UNFORKABLE = ("libOpenCL", "libcuda.", "libamdhip", "libze_loader", "libvulkan", "libmpi", "libjvm")


def can_fork() -> bool:
    maps = Path("/proc/self/maps").read_text(errors="replace")
    if threading.active_count() > 1 or any(name in maps for name in _UNFORKABLE):
        return False
    if not _is_only_thread() and "openblas" in maps:
        # OpenBLAS ends its threads before a fork, so one that does nothing shows whether others remain.
        if (pid := Forks.fork()) == 0:
            os._exit(0)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, 0)
        time.sleep(0.005)
    return _is_only_thread()


def _is_only_thread() -> bool:
    return len(os.listdir("/proc/self/task")) == 1


class Forks:
    """Python's part in a side's forks. All sides start from the same memory, and leave the caller alone."""

    def __init__(self, session: Session) -> None:
        self.server = Server(session)

    @staticmethod
    def fork() -> int:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            return os.fork()

    def serve(self, channel: int) -> None:
        """All that a fork does."""
        # Holding the old streams keeps them from flushing what the caller had not yet written.
        self.streams = sys.stdout, sys.stderr
        sys.stdout = sys.stderr = open(os.devnull, "w+")  # noqa: SIM115
        for descriptor in range(3):
            os.dup2(sys.stdout.fileno(), descriptor)
        self.server.serve(channel)
