"""Judges commits against footprints. The other half is `crates/bench/src/history/reach.rs`."""

import functools
import json
import subprocess
import sys
from typing import TypedDict

from .footprint import Footprint
from .verdicts import Change, Judge


class File(TypedDict):
    path: str
    # Its blobs before and after. One is missing where the file came or went.
    blobs: tuple[str | None, str | None]
    is_inert: bool


class Question(TypedDict):
    footprints: list[Footprint]
    # The files that each commit changed, in order.
    commits: list[list[File]]


def _sources(file: File) -> tuple[bytes, bytes]:
    old, new = (subprocess.check_output(["git", "cat-file", "blob", blob or ""]) for blob in file["blobs"])
    return old, new


def _answer(question: Question) -> list[dict[str, bool]]:
    """For each commit the benchmarks that it reaches, and whether it does so through a file of benchmarks."""
    judges = [Judge(footprint) for footprint in question["footprints"]]
    answers = []
    for files in question["commits"]:
        reached: dict[str, bool] = {}
        for file in files:
            change = Change(
                file["path"], all(file["blobs"]), file["is_inert"], functools.partial(_sources, file)
            )
            for judge in judges:
                is_own = change.path in judge.footprint["benchmark_files"]
                for at in judge.reached(change):
                    name = judge.footprint["names"][at]
                    reached[name] = reached.get(name, False) or is_own
        answers.append(reached)
    return answers


def main() -> None:
    with open(sys.argv[1], "rb") as file:
        json.dump(_answer(json.load(file)), sys.stdout)
