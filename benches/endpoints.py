"""What `--requests` costs beside OpenTelemetry, and how true the figures for requests are.

Needs what servers.py does, OpenTelemetry, psycopg, SQLAlchemy, and the databases of `scripts/install-tools`.
"""

import collections
import contextlib
import json
import math
import os
import random
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from statistics import fmean, median

from paired import Command, choose, figure, ratios, report, run, table
from servers import PROGRAMS, SERVICES, take_turns

APPLICATIONS = {
    "Django, 2 workers with 2 threads": "gunicorn --bind 127.0.0.1:{} --workers 2 --threads 2 clocked:wsgi",
    "FastAPI, with its pool": "uvicorn --host 127.0.0.1 --port {} --no-access-log clocked:asgi",
}
KINDS = ("many", "slow", "busy", "wait")
CLIENTS = 3


def throughput(quick: bool) -> None:
    rows = []
    for service in SERVICES:
        rates, cpu_s = take_turns(service, ("plain", "--requests", "OpenTelemetry"), quick)
        cells = [
            ratios(it[tool], it["plain"]) for it in (rates, cpu_s) for tool in ("--requests", "OpenTelemetry")
        ]
        share = (1 - median(cells[0])) / (1 - median(cells[1]))
        rows.append([service, *(figure(values, 3, "×") for values in cells), f"{share:.2f}"])
    head = [
        "Throughput, `--requests`",
        "OpenTelemetry",
        "CPU time for a request, `--requests`",
        "OpenTelemetry",
    ]
    table(["Service", *head, "Its part of the loss"], rows)


@contextlib.contextmanager
def listening(command: Sequence[str], stop: signal.Signals) -> Iterator[tuple[int, int]]:
    """Yields the port and the process. What it prints goes to a file that is named for the port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [word.format(port) for word in command]
    with open(f"{port}.log", "w") as log, subprocess.Popen(words, stdout=log, stderr=log) as process:
        try:
            for _ in range(600):
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield port, process.pid
        finally:
            process.send_signal(stop)


@contextlib.contextmanager
def database() -> Iterator[Path]:
    """Yields its log of statements."""
    script = str(PROGRAMS.parents[1] / "scripts/database")
    Path(folder := f"postgres-{time.monotonic_ns()}").mkdir()
    command = ["env", "-C", folder, script, "postgresql", "{}", "-c", "log_statement=all"]
    with listening(command, signal.SIGINT) as (port, _):
        os.environ |= {"PGPORT": str(port), "PYTHONPATH": str(PROGRAMS)}
        yield Path(f"{port}.log")


def load(port: int, seconds: float) -> collections.Counter[str]:
    def client(seed: int) -> list[str]:
        draw, end, asked = random.Random(seed), time.monotonic() + seconds, []
        with contextlib.closing(HTTPConnection("127.0.0.1", port)) as connection:
            while time.monotonic() < end:
                asked.append(draw.choice(KINDS))
                connection.request("GET", f"/{asked[-1]}/{len(asked)}")
                response = connection.getresponse()
                if response.read() is None or response.status != 200:
                    raise SystemExit(f"the service answered {response.status}")
        return asked

    with ThreadPoolExecutor(CLIENTS) as pool:
        return collections.Counter(kind for asked in pool.map(client, range(CLIENTS)) for kind in asked)


def lengths(start_s: float = 0, end_s: float = math.inf) -> dict[str, list[float]]:
    """By the middleware's clock, in order."""
    rows = [line.split() for line in Path("lengths").read_text().splitlines()]
    rows = [row for row in rows if start_s <= float(row[1]) <= end_s]
    return {kind: sorted(float(row[2]) for row in rows if row[0] == kind) for kind in KINDS}


def by_kind(saved: str, field: str) -> dict[str, float]:
    return {row["name"].split("/")[1]: row[field] for row in report(saved)["requests"]}


def counts(quick: bool) -> None:
    rows = []
    for name, command in APPLICATIONS.items():
        Path("lengths").unlink(missing_ok=True)
        tare = ["tare", "run", "--requests", "-q", "-o", "out.tare", sys.executable, "-B", "-m"]
        with database() as log, listening([*tare, *command.split()], signal.SIGTERM) as (port, _):
            asked = load(port, 1 if quick else 20)
        statements = sum(
            row["count"] for row in report("out.tare")["queries"] if "counted" in row["statement"]
        )
        counted, truth = by_kind("out.tare", "count"), lengths()
        worst = []
        for field, share in (("p50_s", 0.5), ("p99_s", 0.99)):
            seen = by_kind("out.tare", field)
            errors = (seen[it] / truth[it][math.ceil(share * len(truth[it])) - 1] - 1 for it in KINDS)
            worst.append(f"{max(errors, key=abs):+.1%}")
        logged = log.read_text().count(" as counted")
        rows.append(
            [
                name,
                f"{sum(counted.values()):,}; {asked.total():,}",
                str(counted == asked),
                f"{statements:,}; {logged:,}",
                *worst,
            ]
        )
    head = [
        "Requests counted; sent",
        "Each endpoint equal",
        "Statements counted; logged",
        "Worst p50",
        "Worst p99",
    ]
    table(["Service", *head], rows)


def shares(quick: bool) -> None:
    rows, seconds = [], 1 if quick else 30
    for name, command in APPLICATIONS.items():
        errors, totals = [], []
        with (
            database(),
            listening([sys.executable, "-B", "-m", *command.split()], signal.SIGTERM) as (port, pid),
        ):
            load(port, 1)
            for _ in range(1 if quick else 3):
                with ThreadPoolExecutor() as pool:
                    pool.submit(load, port, seconds + 1)
                    start_s = time.monotonic()
                    run(["tare", "attach", str(pid), "-q", "-o", "out.tare", "--duration", str(seconds)])
                truth = {kind: sum(each) for kind, each in lengths(start_s, start_s + seconds).items()}
                seen = by_kind("out.tare", "total_s")
                errors.append(
                    max(abs(seen[it] / sum(seen.values()) - truth[it] / sum(truth.values())) for it in KINDS)
                )
                totals.append(sum(seen.values()) / sum(truth.values()))
        rows.append([name, ", ".join(f"{100 * it:.1f}" for it in errors), f"{fmean(totals):.2f}×"])
    table(
        ["Attached for 30 s", "Largest error of a share in each run, in points", "All requests' time"], rows
    )


def cures(quick: bool) -> None:
    rows = []
    with database():
        for cure in run(
            [sys.executable, "-B", "-c", "import cures; print(*cures.PAIRS, sep='\\n')"]
        ).splitlines():
            command: Command = [sys.executable, "-B", PROGRAMS / "cures.py", cure]
            run(["tare", "run", "--requests", "-q", "-o", "out.tare", *command, "20"])
            told = [it["message"] for it in report("out.tare")["findings"] if it["code"] == "repeated_query"]
            is_told = len(told) == 1 and cure in told[0] and "/before" in told[0]
            before, after = zip(*json.loads(run([*command, "3" if quick else "51"])), strict=True)
            rows.append([cure, str(is_told), figure(ratios(after, before), 2, "×")])
    table(["Cure for 30 queries", "tare names it, and only before", "The request's time after it"], rows)


if __name__ == "__main__":
    choose({"throughput": throughput, "counts": counts, "shares": shares, "cures": cures}, __doc__)
