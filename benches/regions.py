"""What a region's probe costs beside puffin, tracing and nullcontext, and how true its shares are.

Needs tare, cargo and cc on the path, and tare in this interpreter.
"""

import sys
from pathlib import Path

from paired import PROGRAMS, Command, choose, figure, ratios, report, run, table

PROBES = PROGRAMS.parent / "probes"


def profiled(command: Command) -> list[float]:
    return [float(word) for word in run(["tare", "run", "-q", "-o", "out.tare", *command]).split()]


def build_stages() -> None:
    Path("tare.h").write_text(run(["tare", "header"]))
    run(["cc", "-O2", "-I.", PROGRAMS / "stages.c", "-o", "stages"])


def cost(quick: bool) -> None:
    build_stages()
    run(["cargo", "build", "--release", "--locked", "--manifest-path", PROBES / "Cargo.toml"])
    commands: list[Command] = [
        [PROBES / "target/release/probe-costs"],
        ["./stages", "cost"],
        [sys.executable, PROGRAMS / "python_probe.py"],
    ]
    trials = [[ns for command in commands for ns in profiled(command)] for _ in range(1 if quick else 11)]
    rust, puffin, tracing, c, python, null = zip(*trials, strict=True)
    rows = [
        ["Rust", figure(rust, 2, " ns"), figure(ratios(rust, puffin), 3, "×"), "0.033× puffin"],
        ["C", figure(c, 2, " ns"), figure(ratios(c, puffin), 3, "×"), "0.033× puffin"],
        ["Python", figure(python, 0, " ns"), figure(ratios(python, null), 2, "×"), "1× nullcontext"],
    ]
    peers = {"puffin": puffin, "tracing, with a registry": tracing, "nullcontext": null}
    rows += [[name, figure(values, 0, " ns"), "", ""] for name, values in peers.items()]
    table(["Enter and exit, profiled", "Time", "Over the peer", "Target"], rows)


def error(quick: bool) -> None:
    def points(pace: str) -> float:
        [truth] = profiled(["./stages", pace, "10" if quick else "400"])
        seen = {row["name"]: row["total_s"] for row in report("out.tare")["regions"]}
        return float(100 * abs(seen["first"] / sum(seen.values()) - truth))

    build_stages()
    paces = {"free": "Back to back", "paced": "Paced at 50 Hz"}
    rows = ([name, figure([points(pace) for _ in range(3)], 1, "")] for pace, name in paces.items())
    table(["Stages of 3 ms and 5 ms", "Error in points; target under 2"], rows)


if __name__ == "__main__":
    choose({"cost": cost, "error": error}, __doc__)
