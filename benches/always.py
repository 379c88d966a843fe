"""What a recording that is left on costs in memory and disk, and how soon its folder is read.

Needs tare and cargo on the path, and Django and gunicorn in this interpreter.

The week is replayed, as crates/cli/examples/replay_service.rs describes. To spend little CPU, only one
minute in 210 has all its samples, and sizes are of those minutes. The day that is reported is of copies of
them, under new times and process ids. `django` records a real service, to hold the replayed one to.
TARE_REPLAY_SERVICE may name that example, if it is built already.
"""

import os
import socket
import statistics
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from paired import MIB, Command, choose, run, table
from servers import PROGRAMS

ROOT = PROGRAMS.parents[1]
DAY = 1440
MB = 1e6


def measured(command: Command) -> tuple[float, float]:
    """Its seconds, and its peak in MiB."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def week(quick: bool) -> None:
    replay = os.environ.get("TARE_REPLAY_SERVICE")
    if not replay:
        build = ["cargo", "build", "--release", "--locked", "--example", "replay_service"]
        run([*build, "--manifest-path", ROOT / "Cargo.toml"])
        replay = str(ROOT / "target/release/examples/replay_service")
    minutes, copies = (430, 10) if quick else (7 * DAY, DAY)
    lines = run([replay, str(minutes), str(copies), "log"]).splitlines()
    _, resident, peak, size, stacks, cut_s = zip(*(map(float, line.split()) for line in lines), strict=True)
    day = max(len(resident) // 7, 1)
    second, last = (max(part) / MIB for part in (resident[day : 2 * day], resident[-day:]))
    five = [measured(["tare", "report", "log", "--from", "-330", "--to", "-30"])[0] for _ in range(5)]
    day_s, day_mib = measured(["tare", "report", "log", "--from", f"-{60 * copies}"])
    median = statistics.median
    table(
        [f"A replayed week, with {median(stacks):,.0f} distinct stacks a minute", "Measured", "Target"],
        [
            ["Memory on the second day; the last", f"{second:.0f} MiB; {last:.0f} MiB", "flat"],
            ["Its peak", f"{peak[-1] / MIB:.0f} MiB", "60 MiB"],
            ["Files of a day", f"{DAY * statistics.mean(size) / MB:.0f} MB", "200 MB"],
            [
                "Making a minute's file",
                f"{1000 * median(cut_s):.0f} ms, {median(cut_s) / 60:.2%} of a core",
                "",
            ],
            ["Report of five minutes", f"{median(five):.2f} s", "0.3 s"],
            ["Report of a day", f"{day_s:.1f} s and {day_mib:.0f} MiB", "10 s and 300 MiB"],
        ],
    )


def django(quick: bool) -> None:
    seconds = 3 if quick else 60
    run([sys.executable, PROGRAMS / "django_shop.py"])
    listener = socket.create_server(("127.0.0.1", 0))
    pages = ["users", "user/3", "user/7", "groups", "admin/login/"]
    serve = ["-m", "gunicorn", "-w2", "--threads=3", f"--bind=fd://{listener.fileno()}", "--log-level=error"]

    def load(end: float) -> None:
        while time.monotonic() < end:
            for page in pages:
                urllib.request.urlopen(f"http://127.0.0.1:{listener.getsockname()[1]}/{page}").read()

    words = [sys.executable, *serve, f"--pythonpath={PROGRAMS}", "django_shop:app"]
    with (
        listener,
        subprocess.Popen(words, pass_fds=[listener.fileno()]) as server,
        ThreadPoolExecutor(6) as pool,
    ):
        try:
            list(pool.map(load, [time.monotonic() + 2] * 6))
            loads = pool.map(load, [time.monotonic() + seconds] * 6)
            attach = ["tare", "attach", str(server.pid), "-q", "--every", "61s", "-o", "real/"]
            _, mib = measured([*attach, "--duration", str(seconds)])
            list(loads)
        finally:
            server.terminate()
    size = sum(path.stat().st_size for path in Path("real").iterdir())
    table(
        ["Django at full load, attached", "File", "A day of those; target 200 MB", "tare's peak"],
        [
            [
                f"{seconds} s",
                f"{size / 1000:.0f} kB",
                f"{size * 86400 / seconds / MB:.0f} MB",
                f"{mib:.0f} MiB",
            ]
        ],
    )


if __name__ == "__main__":
    choose({"week": week, "django": django}, __doc__)
