"""Judges whether the first screen leads to each fix, and pyinstrument's output by the same names."""

import contextlib
import gzip
import json
import math
import os
import re
import shlex
import shutil
import signal
import statistics
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from soak.releases.cases import PYINSTRUMENT, PYTHON, Case, Kind, Square
from soak.trial import TARE

# So 27 of the 30 must be right.
MISSES_ALLOWED = 3
QUADRATIC_EXPONENT = 1.6
MOST_SOURCE_RATIO = 1.3
TIMEOUT_S = 180


class Failure(Exception):
    pass


@dataclass
class Verdict:
    # The name that each output holds, if any.
    tare: str | None = None
    pyinstrument: str | None = None
    show_all: str | None = None
    misleading: list[str] = field(default_factory=list)
    is_square_found: bool = False
    source_ratio: float | None = None
    remarks: list[str] = field(default_factory=list)


def run(words: list[str | Path], scratch: Path, *packages: Path) -> tuple[str, str]:
    """Returns stdout and stderr, which are pipes."""
    with subprocess.Popen(
        words,
        cwd=scratch,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, packages))},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise Failure(f"no end after {TIMEOUT_S} s") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        (scratch / "errors.txt").write_text(errors)
        raise Failure(f"status {process.returncode}")
    return output, errors


def holds(text: str, name: str) -> bool:
    """As a whole word, and not as the name of a folder, a file, or the owner of something else."""
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?![\w/]|\.\w)", text))


def name_in(text: str, case: Case) -> str | None:
    """The first of the case's names that the text holds other than by quoting the workload."""
    source = "" if case.is_direct else case.workload.read_text()
    text = text.replace(case.workload.name, " ")
    for name in case.names:
        word, rest = rf"\b{re.escape(name)}\b", text
        # A quotation shows in the sign after the name, as in a call, or the word before it, as in an import.
        for quotation in re.findall(rf"{word}\S|\w+ {word}", source):
            rest = rest.replace(quotation, " ")
        if holds(rest, name):
            return name
    return None


def source_ratio(saved: Path) -> float:
    """A saved profile's size, over what it would be with only the source lines that were sampled."""
    document = json.loads(gzip.decompress(saved.read_bytes()))
    data = document["data"]

    def size() -> int:
        return len(gzip.compress(json.dumps(document, separators=(",", ":")).encode(), 3))

    whole = size()
    sampled = {(data["functions"][site["function"]]["file"], site.get("line")) for site in data["sites"]}
    data["sources"] = {
        file: {number: text for number, text in lines.items() if (file, int(number)) in sampled}
        for file, lines in data["sources"].items()
    }
    return whole / size()


def judge_screen(case: Case, scratch: Path, verdict: Verdict) -> None:
    flags = ["--leaks"] if case.kind is Kind.LEAK else []
    _, screen = run(
        [TARE, "run", "-o", "out.tare", *flags, "--", PYTHON, case.workload.name], scratch, case.folder
    )
    (scratch / "screen.txt").write_text(screen)
    findings = json.loads(run([TARE, "report", "out.tare", "--format", "json"], scratch)[0])["findings"]
    verdict.source_ratio = source_ratio(scratch / "out.tare")
    verdict.misleading = [each["code"] for each in findings if each["code"] not in case.true_codes]
    if case.kind is not Kind.LEAK:
        verdict.tare = name_in(screen, case)
    elif findings and findings[0]["code"] == "memory_growth":
        verdict.tare = name_in(findings[0]["message"], case)


def pyinstrument(case: Case, scratch: Path, *flags: str) -> str | None:
    arguments = [case.one_start] if case.one_start else []
    words: list[str | Path] = [PYTHON, "-m", "pyinstrument", *flags, case.workload.name, *arguments]
    output, _ = run(words, scratch, case.folder, PYINSTRUMENT)
    (scratch / f"pyinstrument{''.join(flags)}.txt").write_text(output)
    return name_in(output, case)


def judge_pyinstrument(case: Case, scratch: Path, verdict: Verdict) -> None:
    verdict.pyinstrument = pyinstrument(case, scratch)
    verdict.show_all = pyinstrument(case, scratch, "--show-all")


def is_in(place: Any, square: Square) -> bool:
    is_file = (place.get("file") or "").endswith(square.file)
    is_line = square.first_line <= (place.get("line") or 0) <= square.last_line
    return (is_file and is_line) or holds(place.get("function") or "", square.function)


def judge_scale(case: Case, scratch: Path, verdict: Verdict) -> None:
    if not (square := case.square):
        return
    sizes, command = (
        ",".join(map(str, square.sizes)),
        f"{shlex.quote(str(PYTHON))} {case.workload.name} {{n}}",
    )
    output, _ = run([TARE, "scale", "-L", "n", sizes, "--format", "json", command], scratch, case.folder)
    (scratch / "scale.json").write_text(output)
    first: Any = next(iter(json.loads(output)["lines"]), {})
    exponent = first.get("exponent") or 0
    is_named = is_in(first, square) or is_in(first.get("inside") or {}, square)
    verdict.is_square_found = is_named and exponent > QUADRATIC_EXPONENT
    outcome = "right" if verdict.is_square_found else "missed"
    verdict.remarks.append(
        f"scale {outcome}: n^{exponent:.1f} {'in' if is_named else 'not in'} {square.function}"
    )


def judge(case: Case, scratch: Path) -> Verdict:
    shutil.copy(case.workload, scratch)
    verdict = Verdict()
    for tool, step in {"run": judge_screen, "pyinstrument": judge_pyinstrument, "scale": judge_scale}.items():
        try:
            step(case, scratch, verdict)
        except (Failure, json.JSONDecodeError) as error:
            verdict.remarks.append(f"{tool} failed: {error}")
    return verdict


def print_row(name: str, kind: str, marks: list[str], remarks: str) -> None:
    print(f"{name:22}{kind:11}{marks[0]:8}{marks[1]:14}{marks[2]:12}{remarks}".rstrip())


def score(cases: list[Case], keep: Path) -> bool:
    """Returns whether enough are right, and no finding misleads."""
    verdicts = []
    print_row("release", "kind", ["tare", "pyinstrument", "--show-all"], "")
    for case in cases:
        with tempfile.TemporaryDirectory(prefix="release-") as scratch:
            verdict = judge(case, Path(scratch))
            shutil.rmtree(keep / case.name, ignore_errors=True)
            if not verdict.tare or verdict.misleading or (case.square and not verdict.is_square_found):
                shutil.copytree(scratch, keep / case.name)
        verdicts.append(verdict)
        names = (verdict.tare, verdict.pyinstrument, verdict.show_all)
        remarks = [f"names {verdict.tare}"] if verdict.tare else []
        remarks += [*(f"{code} misleads" for code in verdict.misleading), *verdict.remarks]
        print_row(case.name, case.kind, ["right" if name else "missed" for name in names], "; ".join(remarks))
    right = sum(bool(each.tare) for each in verdicts)
    misleading = sum(len(each.misleading) for each in verdicts)
    print(f"The first screen leads to {right} of {len(cases)} fixes. Findings that mislead: {misleading}.")
    print(
        f"pyinstrument leads to {sum(bool(each.pyinstrument) for each in verdicts)}, "
        f"and with --show-all to {sum(bool(each.show_all) for each in verdicts)}."
    )
    ratios = [each.source_ratio for each in verdicts if each.source_ratio] or [math.nan]
    print(
        f"Source text makes files {statistics.median(ratios):.2f}× as large, and at most {max(ratios):.2f}×."
    )
    if squares := sum(bool(case.square) for case in cases):
        print(
            f"tare scale finds {sum(each.is_square_found for each in verdicts)} of {squares} quadratic ones."
        )
    if any((keep / case.name).exists() for case in cases):
        print(f"The outputs of the misses are in {keep}.")
    return (
        right > 0
        and len(cases) - right <= MISSES_ALLOWED
        and not misleading
        and max(ratios) <= MOST_SOURCE_RATIO
    )
