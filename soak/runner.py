"""Runs programs in each mode, judges them against their plain runs, and keeps what fails."""

import itertools
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from soak import cpython
from soak.program import Mode, Program
from soak.tally import Tally
from soak.trial import Trial

# After this many, more failures of one program in one mode would tell nothing new.
ENOUGH_FAILURES = 3
# A case of CPython's that differs may be one that varies by itself. More plain runs show that.
MOST_PLAIN_RUNS = 3


@dataclass
class Runner:
    modes: list[Mode]
    scratch: Path
    kept: Path
    environment: dict[str, str]
    tally: Tally = field(default_factory=Tally)
    lock: threading.Lock = field(default_factory=threading.Lock)
    running: dict[Path, Trial] = field(default_factory=dict)
    is_stopped: bool = False

    def soak(self, program: Program) -> None:
        modes = [mode for mode in self.modes if program.supports(mode)]
        with self.trial(program, Mode.PLAIN) as plain:
            plain.expect_status(program.status)
            # A second plain run, so that a program that varies by itself is not held against tare.
            if not plain.faults and self.agrees(plain, Mode.PLAIN):
                for mode in modes:
                    failures = 0
                    for _ in range(program.repeats):
                        failures += not self.agrees(plain, mode)
                        if failures == ENOUGH_FAILURES:
                            break

    def fill(self, programs: list[Program], is_enough: Callable[[], bool]) -> None:
        turns = itertools.cycle(programs)
        while not is_enough():
            with self.trial(next(turns), Mode.PLAIN) as plain:
                plain.expect_status(plain.program.status)
                for mode in [mode for mode in self.modes if mode.is_fast] * 5 or self.modes:
                    if not is_enough():
                        self.agrees(plain, mode)

    def agrees(self, plain: Trial, mode: Mode) -> bool:
        with self.trial(plain.program, mode) as trial:
            trial.expect_status(plain.status)
            trial.expect_output_of(plain)
        return not trial.faults

    def soak_suite_module(self, module: Program) -> None:
        plain_runs: list[dict[str, str]] = []

        def run_plainly() -> bool:
            with self.trial(module, Mode.PLAIN, cpython.ISOLATED) as plain:
                if (cases := cpython.outcomes(plain.folder)) is None:
                    plain.faults.append(f"status {plain.status} before the end of the tests")
                else:
                    plain_runs.append(cases)
            return not plain.faults

        if not run_plainly():
            return
        for mode in [mode for mode in self.modes if module.supports(mode)] * module.repeats:
            with self.trial(module, mode, cpython.ISOLATED) as trial:
                if (seen := cpython.outcomes(trial.folder)) is None or (trial.status or 0) < 0:
                    trial.faults.append(f"status {trial.status} before the end of the tests")
                    continue
                forced = cpython.forced(module, mode)
                while cpython.differences(seen, plain_runs, forced) and len(plain_runs) < MOST_PLAIN_RUNS:
                    if not run_plainly():
                        break
                trial.faults += cpython.differences(seen, plain_runs, forced)

    @contextmanager
    def trial(self, program: Program, mode: Mode, prefix: list[str] | None = None) -> Iterator[Trial]:
        """Runs a program. The block judges the run, which is then counted."""
        if self.is_stopped:
            raise InterruptedError
        with tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as folder:
            trial = self.running[Path(folder)] = Trial(program, mode, Path(folder))
            trial.run(self.environment, prefix or ())
            del self.running[trial.folder]
            yield trial
            with self.lock:
                if not self.is_stopped:
                    self.tally.add(trial)
                    if trial.faults:
                        self.keep(trial)

    def keep(self, trial: Trial) -> None:
        self.kept.mkdir(parents=True, exist_ok=True)
        label = f"{trial.program.name.replace('/', '-')}-{trial.mode}-"
        place = Path(tempfile.mkdtemp(prefix=label, dir=self.kept))
        shutil.copytree(trial.folder, place, ignore=shutil.ignore_patterns("work"), dirs_exist_ok=True)
        (place / "faults").write_text("".join(f"{fault}\n" for fault in trial.faults))
        more = f"; and {len(trial.faults) - 3} more" if len(trial.faults) > 3 else ""
        print(f"FAILED {trial.program.name}, {trial.mode}: {'; '.join(trial.faults[:3])}{more}\n  {place}")

    def stop(self) -> None:
        self.is_stopped = True
        for trial in list(self.running.values()):
            trial.kill()
