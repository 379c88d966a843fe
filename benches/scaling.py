"""How `tare report` grows with ten times the stacks, and with ten times the ranks."""

import argparse
import gzip
import json
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

# A child's peak includes its launcher's, so a small launcher stands between it and this process.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024)
sys.exit(status != 0)
"""


def write_profile(path: Path, stacks: int, rank: int = 0) -> None:
    """A random call tree with one sample in each stack. All ranks share the tree."""
    draw = random.Random(0).randrange
    functions = range(stacks // 20)
    sites = range(stacks // 5)
    weight = {"samples": 1, "cpu_ns": 4_000_000}
    data = {
        "wall_s": stacks * 0.004,
        "measured": {"cpu": True, "samples": True},
        "processes": [{"host": f"node{rank // 8}", "pid": 1, "rank": rank}],
        "threads": [{"process": 0}],
        "functions": [{"name": f"f{n}", "file": f"m{n // 20}.py", "language": "python"} for n in functions],
        "sites": [{"function": n // 4, "line": n % 80, "expression": f"step{n}(x)"} for n in sites],
        "stacks": [[draw(n) if n else None, draw(len(sites))] for n in range(stacks)],
        "samples": [{"thread": 0, "stack": n, "weight": weight} for n in range(stacks)],
    }
    document = {"format": "tare", "version": 1, "kind": "profile", "data": data}
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(json.dumps(document).encode(), 1))


def measure(words: list[str | Path]) -> tuple[float, float]:
    """Seconds and peak bytes."""
    command = [sys.executable, "-IS", "-c", LAUNCHER, "tare", *words, "-o", "/dev/null"]
    seconds, peak = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()
    return float(seconds), float(peak)


def row(label: str, small: list[str | Path], large: list[str | Path], rounds: int) -> str:
    pairs = [(measure(small), measure(large)) for _ in range(rounds)]
    cells = [label]
    for column, unit, scale in [(0, "ms", 1e-3), (1, "MiB", 1 << 20)]:
        ratios = [after[column] / before[column] for before, after in pairs]
        size = statistics.median(after[column] for _, after in pairs) / scale
        cells.append(
            f"{statistics.median(ratios):.1f}× ({min(ratios):.1f}–{max(ratios):.1f}) to {size:.0f} {unit}"
        )
    return f"| {' | '.join(cells)} | at most 12× |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, to check that it runs")
    stacks, ranks, rounds = (200, 2, 2) if parser.parse_args().quick else (10_000, 100, 9)
    print(f"| Growth | Time: median (range) of {rounds} pairs | Memory | Target |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        small, large, few, many = (Path(scratch, name) for name in ("small", "large", "few", "many"))
        write_profile(small, stacks)
        write_profile(large, 10 * stacks)
        for folder, count in [(few, ranks), (many, 10 * ranks)]:
            for rank in range(count):
                write_profile(folder / f"{rank}.tare", 500, rank)
        growths = {
            f"{stacks:,} → {10 * stacks:,} stacks": (small, large),
            f"{ranks:,} → {10 * ranks:,} ranks": (few, many),
        }
        for growth, (before, after) in growths.items():
            for form in ("text", "json", "html"):
                report = ["report", "--format", form]
                print(row(f"{growth}, {form}", [*report, before], [*report, after], rounds))
            print(row(f"{growth}, diff", ["diff", before, before], ["diff", after, after], rounds))


if __name__ == "__main__":
    main()
