"""What tare costs Flask, FastAPI and Django at full load, beside py-spy, austin and Tachyon.

Needs tare, py-spy, austin, `cc`, and the three frameworks with gunicorn and uvicorn, also for `python3.15`.
"""

import contextlib
import itertools
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

from paired import Command, choose, figure, ratios, report, rounds, run, table
from services import PYTHON_315, TACHYON, cpu_s

PROGRAMS = Path(__file__).resolve().parent / "service_programs"
SERVICES = {
    "Flask, 4 threads": "gunicorn --bind 127.0.0.1:{} --threads 4 on_flask:app",
    "FastAPI": "uvicorn --host 127.0.0.1 --port {} --no-access-log on_fastapi:app",
    "Django, 4 workers": "gunicorn --bind 127.0.0.1:{} --workers 4 on_django:app",
}
# Each follows children too. None reads native frames.
PEERS: dict[str, tuple[Command, str]] = {
    "py-spy": (
        ["py-spy", "record", "--nonblocking", "-s", "-f", "raw", "-o", "out", "--pid"],
        sys.executable,
    ),
    "austin": (["austin", "-C", "-i", "1ms", "-o", "out", "-p"], sys.executable),
    "Tachyon": ([*TACHYON, "-a", "--subprocesses"], PYTHON_315),
}
# It exports nothing, which is the kindest setting.
OPENTELEMETRY = [
    "opentelemetry-instrument",
    *(f"--{it}_exporter=none" for it in ("traces", "metrics", "logs")),
]
CLIENTS = 16
# tare's pace has settled by then.
SETTLING_S = 20


def family(pid: int) -> list[int]:
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(it for child in children.split() for it in family(int(child)))]


@dataclass
class Server:
    port: int
    group: int
    own: list[int]
    profiler: list[int]

    def load(self, seconds: float) -> float:
        """Answers per second."""
        return float(run(["./load", str(self.port), str(CLIENTS), str(seconds)]))

    def profiler_share(self, seconds: float) -> float:
        before_s, start_s = sum(map(cpu_s, self.profiler)), time.monotonic()
        self.load(seconds)
        return (sum(map(cpu_s, self.profiler)) - before_s) / (time.monotonic() - start_s)

    def take_turn(self, seconds: float) -> tuple[float, float]:
        """Answers per second, and the service's own CPU time for each. It is stopped between its turns.

        tare's process is left out, since all that fell due meanwhile is done in the next turn.
        """
        os.killpg(self.group, signal.SIGCONT)
        start_s = time.monotonic()
        before_s, rate = sum(map(cpu_s, self.own)), self.load(seconds)
        cores = (sum(map(cpu_s, self.own)) - before_s) / (time.monotonic() - start_s)
        os.killpg(self.group, signal.SIGSTOP)
        return rate, cores / rate


@contextlib.contextmanager
def spawned(command: Command, group: int = 0) -> Iterator[int]:
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=group
    ) as it:
        try:
            yield it.pid
        finally:
            os.killpg(group or it.pid, signal.SIGCONT)
            it.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                it.wait(10)
            it.kill()


@contextlib.contextmanager
def serving(service: str, tool: str | None) -> Iterator[Server]:
    """`tool` is `run`, `--requests`, `attach`, OpenTelemetry, a peer, or none."""
    if not Path("load").exists():
        run(["cc", "-O2", "-o", "load", PROGRAMS / "load.c"])
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    saving = ["-q", "-o", f"{port}.tare"]
    attach, python = PEERS.get(
        tool or "", (["tare", "attach", *saving] if tool == "attach" else [], sys.executable)
    )
    launchers = {"run": ["tare", "run", *saving], "--requests": ["tare", "run", "--requests", *saving]}
    launcher = OPENTELEMETRY if tool == "OpenTelemetry" else launchers.get(tool or "", [])
    command = [
        "env",
        f"PYTHONPATH={PROGRAMS}",
        "DJANGO_SETTINGS_MODULE=django_settings",
        *launcher,
        python,
        "-B",
        "-m",
        *SERVICES[service].format(port).split(),
    ]
    with contextlib.ExitStack() as stack:
        pid = stack.enter_context(spawned(command))
        deadline = time.monotonic() + 30
        while not run(["./load", str(port), "1", "0"], check=False):
            if time.monotonic() > deadline:
                raise SystemExit(f"{command} does not answer")
            time.sleep(0.1)
        server = Server(port, pid, [], [])
        # Every worker has started by then.
        server.load(1)
        for member in family(pid):
            is_python = Path(f"/proc/{member}/exe").resolve().name.startswith("python")
            (server.own if is_python else server.profiler).append(member)
        if attach:
            profiler = stack.enter_context(spawned([*attach, str(pid)], pid))
            server.load(1)
            server.profiler = family(profiler)
        yield server


def process(quick: bool) -> None:
    rows, costs = [], []
    for service in SERVICES:
        row, cost = [service], [service]
        for tool in ("run", "attach"):
            with serving(service, tool) as server:
                first, steady = (server.profiler_share(1 if quick else it) for it in (SETTLING_S, 30))
                profiler_s = sum(map(cpu_s, server.profiler))
            row.append(f"{steady:.2%} ({first:.1%})")
            seen = report(f"{server.port}.tare")
            cost.append(f"{seen['overhead']:.2%}; {profiler_s / seen['cpu_s']:.2%}")
        for peer in PEERS:
            with serving(service, peer) as server:
                row.append(f"{server.profiler_share(1 if quick else 4):.1%}")
        rows.append(row)
        costs.append(cost)
    table(["Share of a core (in the first 20 s)", "`tare run`", "`tare attach`", *PEERS], rows)
    table(["Printed cost of the whole recording; the kernel's count for tare", "`run`", "`attach`"], costs)


def take_turns(service: str, tools: Sequence[str], quick: bool) -> list[dict[str, list[float]]]:
    """Each tool's answers per second in each round, and its CPU time for an answer.

    Copies of the service take brief turns. Copies differ a little, so each round averages three.
    """
    with contextlib.ExitStack() as stack:
        turns = {}
        for tool, copy in itertools.product(tools, range(3)):
            server = stack.enter_context(serving(service, None if tool == "plain" else tool))
            os.killpg(server.group, signal.SIGSTOP)
            turns[f"{tool} {copy}"] = partial(server.take_turn, 0.25)
        rounds(0 if quick else SETTLING_S // 3, turns)
        runs = rounds(1 if quick else 25, turns)

    def mean(tool: str, field: int) -> list[float]:
        copies = (values for name, values in runs.items() if name.startswith(tool))
        return [fmean(turn[field] for turn in turns) for turns in zip(*copies, strict=True)]

    return [{tool: mean(tool, field) for tool in tools} for field in (0, 1)]


def throughput(quick: bool) -> None:
    rows = []
    for service in SERVICES:
        figures = take_turns(service, ("plain", "run", "attach"), quick)
        cells = (ratios(it[tool], it["plain"]) for it in figures for tool in ("run", "attach"))
        rows.append([service, *(figure(values, 3, "×") for values in cells)])
    table(
        ["Service", "Throughput, `run`", "`attach`", "Its CPU time for a request, `run`", "`attach`"],
        rows,
    )


if __name__ == "__main__":
    choose({"process": process, "throughput": throughput}, __doc__)
