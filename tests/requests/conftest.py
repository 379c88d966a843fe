"""Real databases, each started once for a worker of the test run."""

import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from serving import free_port, until


@contextlib.contextmanager
def database(kind, ready, *options):
    script, port = Path(__file__).parents[2] / "scripts/database", free_port()
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder, open(log := Path(folder, "log"), "w") as output:
        words = [script, kind, str(port), *options]
        with subprocess.Popen(
            words, cwd=folder, stdout=output, stderr=output, start_new_session=True
        ) as server:
            try:
                until(lambda: ready in log.read_text() or server.poll() is not None, 120)
                assert server.poll() is None, log.read_text()
                yield SimpleNamespace(port=port, folder=folder, log=log)
            finally:
                # PostgreSQL then gives its shared memory back.
                os.killpg(server.pid, signal.SIGQUIT if kind == "postgresql" else signal.SIGKILL)


@pytest.fixture(scope="session")
def postgres():
    with database("postgresql", "ready to accept connections", "-c", "log_statement=all") as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    with database("redis", "Ready to accept connections") as server:
        yield server


@pytest.fixture(scope="session")
def mysql():
    with database("mysql", "ready for connections") as server:
        yield server
