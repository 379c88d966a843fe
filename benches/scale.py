"""`tare scale` on lines of known growth, each with 5% of the largest run: how near the exponents come."""

import gzip
import json
import math
import statistics
import sys
from pathlib import Path
from typing import Any

from paired import choose, report, run, table

VALUES = [2000, 4000, 8000, 16_000]
LARGEST = VALUES[-1]
# Each with its work over that at the largest value, and its exponent: for n log n, the slope at 8,000.
GROWTHS = {
    "linear": ("x", 1.0),
    "n log n": (f"x * math.log(n) / math.log({LARGEST})", 1 + 1 / math.log(8000)),
    "quadratic": ("x**2", 2.0),
    "cubic": ("x**3", 3.0),
}
# A line that runs in one stretch is sampled evenly. One that takes turns with others is hit by chance.
TURNS = {"in one stretch": 1, "in 200 turns": 200}
ITEMS = 10_000_000
TRIALS = 20


def write_program() -> dict[tuple[str, str], int]:
    """Returns the number of each line."""
    lines, numbers = ["import math, sys", "n = int(sys.argv[1])", f"x = n / {LARGEST}"], {}
    for manner, turns in TURNS.items():
        lines.append(f"for _ in range({turns}):")
        for name, (part, _) in [*GROWTHS.items(), ("the rest", ("6 * x", 1.0))]:
            # Python keeps the smallest numbers ready, so they would cost less.
            lines.append(f"    sum(range(1000, 1000 + round({ITEMS // turns} * {part})))")
            numbers[name, manner] = len(lines)
    Path("known.py").write_text("\n".join(lines) + "\n")
    return numbers


def trial(budget: list[str]) -> tuple[dict[int, Any], float, float]:
    """The lines by their number, the relative deviation of the largest runs' CPU time, and all CPU time."""
    values, command = ",".join(map(str, VALUES)), f"{sys.executable} known.py {{n}}"
    run(["tare", "scale", "-L", "n", values, *budget, "-o", "scale.tare", command])
    runs = json.loads(gzip.decompress(Path("scale.tare").read_bytes()))["data"]["runs"]
    times_s = [each["cpu_s"] for each in runs if each["value"] == len(VALUES) - 1]
    lines = {row["line"]: row for row in report("scale.tare")["lines"] if "known.py" in (row["file"] or "")}
    return lines, statistics.pstdev(times_s) / statistics.mean(times_s), sum(each["cpu_s"] for each in runs)


def exponents(quick: bool) -> None:
    numbers = write_program()
    trials = [trial(["--budget=1"])] if quick else [trial([]) for _ in range(TRIALS)]
    rows = []
    for manner in TURNS:
        for name, (_, truth) in GROWTHS.items():
            fits = [lines[numbers[name, manner]] for lines, *_ in trials]
            known = [fit for fit in fits if fit["exponent"] is not None]
            near = sum(abs(fit["exponent"] - truth) <= 0.2 for fit in known)
            covered = sum(fit["exponent_low"] <= truth <= fit["exponent_high"] for fit in known)
            found = [fit["exponent"] for fit in known]
            span = f"{min(found):.2f} to {max(found):.2f}" if found else "unknown"
            rows.append([f"{name}, {manner}", span, str(len(known)), str(near), str(covered)])
    table(
        ["Line", "Exponents", f"Known, of {len(trials)}", "Within 0.2", "The interval covers the truth"], rows
    )
    noises, spent_s = [each[1] for each in trials], [each[2] for each in trials]
    print(f"A trial's runs got {min(spent_s):.0f} to {max(spent_s):.0f} s of CPU time.")
    print(f"The largest run's CPU time varied by {min(noises):.0%} to {max(noises):.0%} within a trial.")


if __name__ == "__main__":
    choose({"exponents": exponents}, __doc__)
