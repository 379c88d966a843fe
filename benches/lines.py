"""Ten real programs: does the first row name the line to change, and with the time that the program measures?

Needs tare and pyinstrument on the path, and the programs' libraries, which `benches/run` installs.
"""

import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from paired import Command, choose, report, run, table

PROGRAMS = Path(__file__).resolve().parent / "lines_programs"


@dataclass
class Program:
    source: str
    command: Command = ()
    build: Command = ()
    # Where the source marks no line.
    answer: str = ""

    def words(self) -> Command:
        return self.command or [sys.executable, PROGRAMS / self.source]

    def line(self, marker: str) -> int:
        lines = (PROGRAMS / self.source).read_text().splitlines()
        return next(number for number, text in enumerate(lines, 1) if re.search(f"(#|//) {marker}$", text))


ALL = {
    "pandas": Program("orders_pandas.py"),
    "polars": Program("events_polars.py"),
    "duckdb": Program("visits_duckdb.py"),
    "scikit-learn": Program("forest_sklearn.py"),
    "numba": Program("smooth_numba.py"),
    "PyTorch with a loader": Program("train_torch.py"),
    "SQLAlchemy under gunicorn": Program("shop.py", [PROGRAMS / "shop.sh"]),
    "Rust with rayon": Program(
        "words/src/main.rs",
        ["release/words"],
        [
            "cargo",
            "build",
            "--release",
            "--locked",
            "--target-dir=.",
            f"--manifest-path={PROGRAMS}/words/Cargo.toml",
        ],
    ),
    "C++ with the STL": Program(
        "index.cc", ["./index"], ["c++", "-O2", "-g", PROGRAMS / "index.cc", "-o", "index"]
    ),
    "make": Program("Makefile", ["make", "-Bsj2", "-f", PROGRAMS / "Makefile"], answer="-c index.cc"),
}


def measure(program: Program, runs: int) -> list[str]:
    answer = program.answer or f"{Path(program.source).name}:{program.line('change')} "
    named, errors = 0, []
    for _ in range(runs):
        printed = run(["tare", "run", "-q", "-o", "out.tare", *program.words()])
        first = next(row for row in run(["tare", "report", "out.tare"]).splitlines() if "% ±" in row)
        named += answer in first
        rows = [row for row in report("out.tare")["lines"] if (row["file"] or "").endswith(program.source)]
        for marker, true_s in (item for line in printed.splitlines() for item in json.loads(line).items()):
            cpu_s = sum(row["cpu_s"] for row in rows if row["line"] == program.line(marker))
            errors.append(cpu_s / true_s - 1)
    worst = f"{max(errors, key=abs):+.1%}" if errors else "–"
    return [f"{named} of {runs}", worst]


def answers(quick: bool) -> None:
    # The pools are the point here.
    del os.environ["OPENBLAS_NUM_THREADS"]
    for program in ALL.values():
        if program.build:
            run(program.build)
    head = ["Program", "The first row names the line", "Largest error of a timed line"]
    table(head, ([name, *measure(program, 1 if quick else 2)] for name, program in ALL.items()))


def peers(_: bool) -> None:
    """Prints the first screens side by side, to be read."""
    for name, program in ALL.items():
        if program.build:
            run(program.build)
        run(["tare", "run", "-q", "-o", "out.tare", *program.words()])
        print(f"### {name}\n\n```text\n{run(['tare', 'report', 'out.tare'])}```\n")
        if not program.command:
            screen = run(["pyinstrument", "--no-color", PROGRAMS / program.source]).splitlines()
            print("```text", *[line[:120] for line in screen if line.strip()][:30], "```\n", sep="\n")


if __name__ == "__main__":
    choose({"answers": answers, "peers": peers}, __doc__)
