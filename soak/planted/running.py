"""One run of a program or its twin, with its backend or its clients."""

import contextlib
import os
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

from soak.planted.cases import SOURCES, Case

TIMEOUT_S = 180
CLIENTS = 4


class Failure(Exception):
    pass


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


@contextlib.contextmanager
def started(words: list[str], folder: Path, settings: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    words = [word.replace("$PORT", settings["PORT"]) for word in words]
    with (
        open(folder / "output", "ab") as output,
        subprocess.Popen(
            words,
            cwd=folder,
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def await_port(process: subprocess.Popen[bytes], port: int) -> None:
    end = time.monotonic() + TIMEOUT_S
    while process.poll() is None and time.monotonic() < end:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.02)
    raise Failure("its server did not start")


def request(port: int) -> None:
    with contextlib.closing(HTTPConnection("127.0.0.1", port, TIMEOUT_S)) as connection:
        connection.request("GET", "/")
        response = connection.getresponse()
        if response.status != 200 or not response.read():
            raise Failure(f"its server answered {response.status}")


def run(case: Case, is_planted: bool, scratch: Path, launcher: Sequence[str] = ()) -> float:
    """Returns the wall time of the program, or of a server's requests."""
    folder, port = Path(tempfile.mkdtemp(prefix="run-", dir=scratch)), free_port()
    settings = {
        "PLANTED": str(int(is_planted)),
        "PORT": str(port),
        "PYTHONPATH": str(SOURCES),
    }
    words = [str(scratch / word) if word.startswith("./") else word for word in shlex.split(case.command)]
    with contextlib.ExitStack() as stack:
        if case.backend:
            await_port(stack.enter_context(started(shlex.split(case.backend), folder, settings)), port)
        start = time.monotonic()
        process = stack.enter_context(started([*launcher, *words], folder, settings))
        if case.requests:
            await_port(process, port)
            request(port)
            start = time.monotonic()
            with ThreadPoolExecutor(CLIENTS) as clients:
                list(clients.map(request, [port] * case.requests))
            wall_s = time.monotonic() - start
            process.terminate()
        if process.wait(TIMEOUT_S) not in (0, -signal.SIGTERM, 128 + signal.SIGTERM):
            raise Failure(f"it ended with status {process.returncode}; see {folder / 'output'}")
        return wall_s if case.requests else time.monotonic() - start
