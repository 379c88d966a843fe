"""Judges what tare says of each program and its twin."""

import json
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from soak.planted.cases import Case
from soak.planted.running import Failure, run
from soak.trial import TARE

# Of the plain program and of its twin. The quickest of each gives the true gain.
TIMINGS = 3
TIED = 0.99


def misses_cause(case: Case, report: Any, screen: str) -> str | None:
    name, line = Path(case.source).name, case.cause()
    rows = report["findings"]
    if measure := case.measure:
        rows = [row for row in report["lines"] if row["file"] and row[measure]]
        # A task that gathers others awaits for as long as the slowest of them.
        rows = [row for row in rows if row[measure] >= TIED * max(each[measure] for each in rows)]
    named = [f"{Path(row['file']).name}:{row['line']}" for row in rows if row["file"]]
    if f"{name}:{line}" not in named:
        return f"names {', '.join(named) or 'nothing'} for {name}:{line}"
    return None if re.search(rf"{re.escape(name)}:{line}\b", screen) else "the screen leaves the cause out"


def printed_gain(report: Any) -> float | None:
    text = " ".join(each["message"] for each in report["findings"] if each["code"] != "slow_import")
    return max(
        (float(it.replace(",", "")) for it in re.findall(r"gain[a-z ]* ([\d.,]+)×", text)), default=None
    )


def profile(case: Case, is_planted: bool, scratch: Path) -> tuple[Any, str]:
    """The JSON report, and the first screen."""
    saved = scratch / ("planted.tare" if is_planted else "twin.tare")
    run(case, is_planted, scratch, [TARE, "run", "-o", str(saved), *case.flags.split(), "--"])
    report, screen = (
        subprocess.run(
            [TARE, "report", saved, "--format", form], capture_output=True, text=True, check=True
        ).stdout
        for form in ("json", "text")
    )
    return json.loads(report), screen


def judge(case: Case, scratch: Path) -> tuple[list[str], str]:
    """The faults, and a remark on the gain."""
    if case.build:
        subprocess.run(shlex.split(case.build), cwd=scratch, check=True)
    # The first run compiles the imports.
    run(case, False, scratch)
    (report, screen), (twin, _) = profile(case, True, scratch), profile(case, False, scratch)
    faults = [fault] if (fault := misses_cause(case, report, screen)) else []
    # Without its cause, a short program that imports torch is mostly that import.
    codes = [finding["code"] for finding in twin["findings"] if finding["code"] != "slow_import"]
    faults += [f"the twin gets {code}" for code in codes]
    if (promised := printed_gain(report)) is None:
        return faults, ""
    pairs = [(run(case, True, scratch), run(case, False, scratch)) for _ in range(TIMINGS)]
    planted_s, twin_s = map(min, zip(*pairs, strict=True))
    faults += ["the printed gain is over twice the true one"] * (promised > 2 * planted_s / twin_s)
    return faults, f"(gain {promised:g}× printed, {planted_s / twin_s:.1f}× true)"


def score(cases: list[Case], keep: Path) -> bool:
    """One at a time, since gains are timed. Returns whether all are right."""
    right = 0
    with tempfile.TemporaryDirectory(prefix="planted-") as root:
        for case in cases:
            scratch = Path(root, case.name)
            scratch.mkdir()
            try:
                faults, remark = judge(case, scratch)
            except (Failure, OSError, subprocess.SubprocessError) as error:
                faults, remark = [str(error).replace(root, str(keep))], ""
            if faults:
                shutil.rmtree(keep / case.name, ignore_errors=True)
                shutil.copytree(scratch, keep / case.name)
            right += not faults
            print(f"{case.name:22} {'; '.join(faults) or 'right'} {remark}")
    print(f"{right} of {len(cases)} planted causes are right.")
    return right == len(cases)
