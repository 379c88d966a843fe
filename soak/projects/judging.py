"""Holds `tare check` to a runner: the same benchmarks, the same times, and a regression caught."""

import json
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from soak.projects.planting import plant
from soak.projects.runners import Checkout, Failure
from soak.projects.table import Project
from soak.trial import TARE

MOST_APART = 1.3


def check(project: Project, checkout: Checkout, *words: str) -> Any:
    python = ["--python", str(checkout.python)] * checkout.python.exists()
    options = ["--base=HEAD", "--format=json", "-o", str(checkout.scratch / "check.tare"), *python]
    return json.loads(
        checkout.run(TARE, "check", *options, *shlex.split(project.options), *words, codes=(0, 1))
    )


def restore(checkout: Checkout) -> None:
    checkout.run("git", "checkout", "-q", "--", ".")
    checkout.run("git", "clean", "-fdq")


def judge(project: Project, checkout: Checkout) -> tuple[list[str], str]:
    """The faults, and the figures."""
    restore(checkout)
    listed = project.runner.names(checkout)
    restore(checkout)
    unchanged = check(project, checkout)
    found = {row["name"] for row in unchanged["benchmarks"]} | set(unchanged["skipped"])
    differences = {"misses": listed - found, "adds": found - listed}
    faults = [f"{verb} {', '.join(sorted(names))}" for verb, names in differences.items() if names]

    # The machine's pace drifts, so the runner is timed on both sides of the check.
    own_s = [project.runner.seconds(checkout, project.timed)]
    restore(checkout)
    plant(checkout.folder / project.file, project.statement)
    rows = check(project, checkout, "-k", project.timed)["benchmarks"]
    restore(checkout)
    own_s.append(project.runner.seconds(checkout, project.timed))

    row = next((row for row in rows if row["name"] == project.timed and row.get("ratio")), None)
    if not row:
        return [*faults, f"did not time {project.timed}: {rows}"], ""
    low, high = sorted(row["variants"][0]["wall_s"]["median"] / seconds for seconds in own_s)
    faults += ["its time is not the runner's"] * (low > MOST_APART or high < 1 / MOST_APART)
    faults += ["passes the regression"] * (not row["fails_gate"])
    return faults, (
        f"({len(found & listed)} of {len(listed)} benchmarks; {low:.2f}× to {high:.2f}× the runner's time; "
        f"the regression reads {row['ratio'] - 1:+.0%})"
    )


def score(projects: list[Project]) -> bool:
    """One at a time, since they are timed. Returns whether all are right."""
    right = 0
    for project in projects:
        with tempfile.TemporaryDirectory(prefix="project-") as scratch:
            try:
                faults, remark = judge(project, Checkout(project.folder, Path(scratch)))
            except (Failure, OSError, subprocess.SubprocessError) as error:
                faults, remark = [str(error)], ""
        right += not faults
        print(f"{project.name:14} {'; '.join(faults) or 'right'} {remark}")
    print(f"{right} of {len(projects)} projects' suites are checked rightly.")
    return right == len(projects)
