"""Runs programs and servers under tare, and looks their requests up."""

import collections
import contextlib
import http.client
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "services"))
from attaching import attach_to_the_end, begin, dump, found, marked, until  # noqa: F401


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def requests(seen):
    return {row["name"]: row for row in seen["requests"]}


def counts(seen):
    return {row["name"]: (row["count"], row["queries"]) for row in seen["requests"]}


def query(seen, text):
    """The only row with this in its statement."""
    [row] = [row for row in seen["queries"] if text in row["statement"]]
    return row


def peers(seen):
    return {row["address"]: row["wait_s"] for row in seen["peers"]}


def roughly(seconds):
    """For sampled waits, which last longer on a crowded machine. The benchmarks are stricter."""
    return pytest.approx(seconds, rel=0.45)


def is_between(least_s, seen_s, most_s):
    """For a time that is sampled. The bounds are what the program asks for, and what its client measures."""
    return 0.55 * least_s < seen_s < 1.45 * most_s


def get(port, path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 60)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        response.read()
        return response.status


def load(port, paths, clients=3):
    """Returns the seconds that the paths took, by their first segment."""

    def timed(path):
        start = time.monotonic()
        assert get(port, path) == 200
        return time.monotonic() - start

    took_s = collections.Counter()
    with ThreadPoolExecutor(clients) as pool:
        for path, seconds in zip(paths, pool.map(timed, paths), strict=True):
            took_s[path.split("/")[1]] += seconds
    return took_s


def listens(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@contextlib.contextmanager
def server(sh, command, *flags, env=None):
    """Yields the port and the process. With flags it is under `tare run`."""
    port = free_port()
    words = [sys.executable, *command.format(port=port).split()]
    words = ["tare", "run", "-o", "out.tare", *flags, "--", *words] if flags else words
    options = {"cwd": sh.folder, "env": sh.environment(env), "start_new_session": True}
    with subprocess.Popen(words, **options) as process:
        try:
            until(lambda: listens(port) or process.poll() is not None)
            yield port, process
            process.send_signal(signal.SIGINT if "uwsgi" in command else signal.SIGTERM)
            process.wait(60)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def recorded(sh, command, how, env=None):
    """Yields the port of a server that is recorded meanwhile. `how` is `run`, `--requests` or `attach`."""
    flags = {"run": ["-q"], "--requests": ["-q", how], "attach": []}[how]
    with server(sh, command, *flags, env=env) as (port, process):
        if how != "attach":
            yield port
            return
        with begin(sh, process.pid) as recorder:
            try:
                yield port
            finally:
                recorder.send_signal(signal.SIGINT)
