"""Takes a million samples of hostile Python programs, and fails on any crash or hang.

Name the interpreters: `soak.py python3.11 python3.12`.
"""

import argparse
import itertools
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from paired import PROGRAMS, report, table

SECONDS = 20


def soak(python: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "out.tare"
        command = ["tare", "run", "-q", "-o", str(saved), python, str(PROGRAMS / "storm.py"), str(SECONDS)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=10 * SECONDS)
        seen = report(saved)
    faults = {note["code"] for note in seen["warnings"]} & {"python_unsupported", "recording_failed"}
    if (done.returncode, done.stdout) != (0, "finished\n") or faults:
        raise SystemExit(f"{python} ended with {done.returncode} {faults}:\n{done.stderr}")
    return int(seen["samples"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="+")
    parser.add_argument("--samples", type=int, default=1_000_000)
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1)
    options = parser.parse_args()
    samples = dict.fromkeys(options.pythons, 0)
    turns = itertools.cycle(options.pythons)
    with ThreadPoolExecutor(options.jobs) as pool:
        while sum(samples.values()) < options.samples:
            batch = list(itertools.islice(turns, options.jobs))
            for python, count in zip(batch, pool.map(soak, batch), strict=True):
                samples[python] += count
    table(
        ["Interpreter", "Samples without a crash or hang"], ([name, f"{n:,}"] for name, n in samples.items())
    )


if __name__ == "__main__":
    main()
