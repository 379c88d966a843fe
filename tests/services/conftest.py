import contextlib
import os
import signal
import subprocess

import pytest


@pytest.fixture
def start(sh):
    """Starts a program without tare, waits for its first line, and ends all of it after the test."""
    processes = []

    def start(*command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        environment = sh.environment({"PYTHONUNBUFFERED": "1"})
        words = [str(word) for word in command]
        process = subprocess.Popen(
            words, cwd=sh.folder, env=environment, start_new_session=True, **pipes | options
        )
        processes.append(process)
        process.first_line = process.stdout.readline().strip()
        assert process.first_line
        return process

    yield start
    for process in processes:
        with process, contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
