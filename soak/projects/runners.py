"""Asks a suite's own runner for its benchmarks, named as tare names them, and for their times."""

import itertools
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol


class Failure(Exception):
    pass


@dataclass(frozen=True)
class Checkout:
    """A project's source, with its virtual environment beside it."""

    folder: Path
    scratch: Path

    @property
    def python(self) -> Path:
        return self.folder.parent / "venv/bin/python"

    def run(self, *words: str | Path, codes: tuple[int, ...] = (0,), **variables: str) -> str:
        done = subprocess.run(
            words, cwd=self.folder, env=os.environ | variables, capture_output=True, text=True, timeout=3600
        )
        if done.returncode not in codes:
            said = (done.stdout + done.stderr)[-3000:]
            raise Failure(f"{' '.join(map(str, words))} ended with {done.returncode}:\n{said}")
        return done.stdout


class Runner(Protocol):
    def names(self, checkout: Checkout) -> set[str]: ...

    def seconds(self, checkout: Checkout, name: str) -> float: ...


def read(path: Path) -> Any:
    return json.loads(path.read_bytes())


@dataclass(frozen=True)
class PytestBenchmark:
    words: str

    def results(self, checkout: Checkout, *words: str) -> Any:
        path = checkout.scratch / "results.json"
        options = [*self.words.split(), "--benchmark-only", f"--benchmark-json={path}"]
        checkout.run(checkout.python, "-m", "pytest", *options, *words)
        return read(path)["benchmarks"]

    def names(self, checkout: Checkout) -> set[str]:
        brief = ["--benchmark-max-time=0", "--benchmark-min-rounds=1", "--benchmark-warmup=off"]
        return {row["fullname"] for row in self.results(checkout, *brief)}

    def seconds(self, checkout: Checkout, name: str) -> float:
        rows = self.results(checkout, "-k", name.rpartition("::")[2])
        return float(next(row["stats"]["median"] for row in rows if row["fullname"] == name))


@dataclass(frozen=True)
class Codspeed:
    words: str

    def names(self, checkout: Checkout) -> set[str]:
        words = [*self.words.split(), "--codspeed", "--collect-only", "--verbosity=-1"]
        return set(re.findall(r"^\S+\.py::.+", checkout.run(checkout.python, "-m", "pytest", *words), re.M))

    def seconds(self, checkout: Checkout, name: str) -> float:
        options = [word for word in self.words.split() if word.startswith("-")]
        checkout.run(checkout.python, "-m", "pytest", *options, "--codspeed", name)
        newest = max(checkout.folder.glob(".codspeed/*.json"), key=os.path.getmtime)
        [row] = read(newest)["benchmarks"]
        return float(row["stats"]["median_ns"]) / 1e9


@dataclass(frozen=True)
class Asv:
    folder: str

    def results(self, checkout: Checkout, *words: str) -> Path:
        """The project's settings name its own remote and branches, which a source distribution lacks."""
        results, settings = checkout.scratch / "results", checkout.scratch / "asv.conf.json"
        folders = {
            "repo": checkout.folder,
            "benchmark_dir": checkout.folder / self.folder,
            "results_dir": results,
        }
        plain = {"version": 1, "branches": ["main"], "environment_type": "existing"}
        settings.write_text(json.dumps({**plain, **folders}, default=str))
        asv: list[str | Path] = [checkout.python, "-m", "asv", "--config", settings]
        checkout.run(*asv, "machine", "--yes", HOME=str(checkout.scratch))
        commit = checkout.run("git", "rev-parse", "HEAD").strip()
        checkout.run(
            *asv, "run", "--python=same", "--set-commit-hash", commit, *words, HOME=str(checkout.scratch)
        )
        return results

    @staticmethod
    def each(name: str, parameters: list[list[str]]) -> list[str]:
        return [name + f"({', '.join(values)})" * bool(values) for values in itertools.product(*parameters)]

    def names(self, checkout: Checkout) -> set[str]:
        found = read(self.results(checkout, "--bench", "just-discover") / "benchmarks.json")
        timed = [row for key, row in found.items() if key != "version" and row["type"] == "time"]
        return {name for row in timed for name in self.each(row["name"], row["params"])}

    def seconds(self, checkout: Checkout, name: str) -> float:
        [path] = self.results(checkout, "--bench", f"^{re.escape(name)}$").glob("*/*-existing*.json")
        stem = name.partition("(")[0]
        times, parameters, *_ = read(path)["results"][stem]
        return float(times[self.each(stem, parameters).index(name)])


@dataclass(frozen=True)
class Criterion:
    targets: str

    def names(self, checkout: Checkout) -> set[str]:
        def listed(target: str) -> list[str]:
            text = checkout.run("cargo", "bench", "--bench", target, "--", "--list")
            return re.findall(r"^(.+): bench(?:mark)?$", text, re.M)

        return {f"{target}::{name}" for target in self.targets.split() for name in listed(target)}

    def seconds(self, checkout: Checkout, name: str) -> float:
        (target, _, own), home = name.partition("::"), checkout.scratch / "criterion"
        words = ["--bench", target, "--", "--noplot", f"^{re.escape(own)}$"]
        checkout.run("cargo", "bench", *words, CRITERION_HOME=str(home))
        [path] = home.glob("**/new/estimates.json")
        return float(read(path)["median"]["point_estimate"]) / 1e9


@dataclass(frozen=True)
class GoogleBenchmark:
    program: str
    build: str

    def output(self, checkout: Checkout, *words: str) -> str:
        checkout.run("sh", "-c", self.build)
        return checkout.run(checkout.folder / self.program, *words)

    def names(self, checkout: Checkout) -> set[str]:
        listed = self.output(checkout, "--benchmark_list_tests=true")
        return {f"{self.program}::{name}" for name in listed.splitlines()}

    def seconds(self, checkout: Checkout, name: str) -> float:
        words = [f"--benchmark_filter=^{name.partition('::')[2]}$", "--benchmark_format=json"]
        [row] = json.loads(self.output(checkout, *words))["benchmarks"]
        return float(row["real_time"]) * {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1}[row["time_unit"]]
