"""Adds up the runs, and prints them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from soak.program import Mode
from soak.trial import Trial


@dataclass
class Row:
    runs: int = 0
    samples: int = 0
    wall_s: float = 0
    cpu_s: float = 0
    failures: Counter[str] = field(default_factory=Counter)

    def lacks_samples(self) -> bool:
        return self.samples == 0 and self.cpu_s > 0.1


@dataclass
class Tally:
    programs: dict[str, Row] = field(default_factory=lambda: defaultdict(Row))
    modes: dict[Mode, Row] = field(default_factory=lambda: defaultdict(Row))
    total: Row = field(default_factory=Row)

    def add(self, trial: Trial) -> None:
        # The modules of one test suite share a row.
        for row in (self.programs[trial.program.name.split("/")[0]], self.modes[trial.mode], self.total):
            row.runs += 1
            row.samples += trial.samples
            row.wall_s += trial.wall_s
            row.cpu_s += trial.cpu_s
            row.failures.update([trial.mode] if trial.faults else [])

    def is_sped_up(self) -> bool:
        """Whether the fast modes took clearly more samples than a kernel's tick allows."""
        rows = [row for mode, row in self.modes.items() if mode.is_fast]
        return sum(row.samples for row in rows) >= 600 * sum(row.cpu_s for row in rows)

    def print(self) -> None:
        print_table("Program", self.programs)
        print_table("Mode", {**{str(mode): row for mode, row in self.modes.items()}, "Total": self.total})


def print_table(heading: str, rows: dict[str, Row]) -> None:
    print(f"\n| {heading:14} |   Runs |     Samples |     Time | Failures |\n|---|--:|--:|--:|---|")
    for name, row in rows.items():
        failures = ", ".join(f"{count} {mode}" for mode, count in row.failures.items()) or "0"
        print(f"| {name:14} | {row.runs:6,} | {row.samples:11,} | {row.wall_s:6.0f} s | {failures} |")
