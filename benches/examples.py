"""The gain in examples/mux, and what tare costs the pipeline of examples/image_pipeline.

    python benches/examples.py [--quick]

Each row is one `tare compare` of about 30 seconds. It needs `cargo` and the Python package pescador.
"""

import argparse
import contextlib
import json
import os
import re
import resource
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from paired import figure, report, run

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
PIPELINE = EXAMPLES / "image_pipeline"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def time_ratio(quick: bool, *words: str) -> list[float]:
    """B's time over A's, and the ends of its interval."""
    length = ["--runs", "8"] if quick else ["--budget", "30", "--margin", "0.5"]
    command = ["tare", "compare", "--python", sys.executable, "--format", "json", *length, *words]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stdout}{done.stderr}")
    [result] = json.loads(done.stdout)["comparisons"]
    if result["output"] != "identical":
        sys.exit(f"{shlex.join(command)}: the output is {result['output']}, not identical")
    return [result[field] for field in ("ratio", "ratio_low", "ratio_high")]


def mux(quick: bool) -> None:
    train = EXAMPLES / "mux" / "train.py"
    ratio, low, high = time_ratio(quick, f"{train}:stock", f"{train}:lean")
    what = "speed of `lean` over pescador's, 64 B items, identical stream"
    row("mux", what, f"{1 / ratio:.2f}×", f"{1 / high:.2f}× to {1 / low:.2f}×", "at least 4×")


def image_pipeline(quick: bool) -> None:
    subprocess.run(["cargo", "build", "-q", "--release", "--target-dir=target"], cwd=PIPELINE, check=True)
    programs = shlex.quote(str(PIPELINE / "target" / "release"))
    for what, command, target in [
        ("`marked` under `tare run`", f"tare run -q -o run.tare {programs}/marked", "at most 1.04×"),
        ("`marked` alone", f"{programs}/marked", ""),
    ]:
        ratio, low, high = time_ratio(quick, f"{programs}/unmarked", command)
        interval = f"{low:.3f}× to {high:.3f}×"
        row("image_pipeline", f"time of {what} over `unmarked`", f"{ratio:.3f}×", interval, target)
    costs = [own_and_printed_cost(PIPELINE / "target/release/marked") for _ in range(2 if quick else 9)]
    labels = [
        "CPU time of tare's process over that of `marked`",
        "the cost that tare prints for `marked`",
        "the cost by the clock that it prints",
    ]
    for label, shares in zip(labels, zip(*costs, strict=True), strict=True):
        row("image_pipeline", label, figure(shares, 1, "%", 100), "", "")


def own_and_printed_cost(program: Path) -> tuple[float, float, float]:
    """The first is the kernel's count for tare's process, from its start to its exit."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(["tare", "run", "-q", "-o", "run.tare", program])
    whole_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
    seen = report("run.tare")
    by_clock = re.search(r"or\s+([\d.]+)%\s+by\s+the\s+clock", run(["tare", "report", "run.tare"]))
    return (
        whole_s / seen["cpu_s"] - 1,
        seen["overhead"],
        float(by_clock[1]) / 100 if by_clock else seen["overhead"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--quick", action="store_true", help="only show that it works")
    quick = parser.parse_args().quick
    os.environ.pop("TARE_SMALL", None)
    if quick:
        os.environ["TARE_SMALL"] = "1"
    row("Example", "Figure", "Result", "Interval", "Target")
    row(*["---"] * 5)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        mux(quick)
        image_pipeline(quick)


if __name__ == "__main__":
    main()
