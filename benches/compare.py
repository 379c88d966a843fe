"""How often `tare compare` is right, and its floors, beside hyperfine, pyperf and timeit.

    python benches/compare.py [--quick] [PART ...]

`replay` applies the rule to the recorded noise in traces/. `quiet` and `noisy` are live, the latter beside
three bursty CPU hogs; their budgets are far below the default, which makes a gain harder to find. All
parts take about 20 minutes. It needs `cc`, `hyperfine`, and the Python packages tare, numpy and pyperf.
"""

import argparse
import contextlib
import csv
import itertools
import json
import math
import operator
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy
from tare._native import replay_rounds

HERE = Path(__file__).resolve().parent
PROGRAMS = HERE / "compare_programs"
GAIN = 0.95
# The true ratio, the budget in seconds, and how many live comparisons are made.
LIVE_RUNS = [(1.0, 1, 50), (GAIN, 6, 20)]
# What starting two workers adds to a replayed round of callables.
START_S = 0.1
SPIN_STEPS = 8_000_000


class Outcome(NamedTuple):
    verdict: str
    interval: tuple[float, float] | None = None
    seconds: float | None = None
    round_ratios: tuple[float, ...] = ()


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def rate(hits: list[bool]) -> str:
    """A share with Wilson's 95% interval."""
    count, share, z = len(hits), statistics.fmean(hits), 1.96
    middle = (share + z * z / 2 / count) / (1 + z * z / count)
    half = z * math.sqrt(share * (1 - share) / count + (z / 2 / count) ** 2) / (1 + z * z / count)
    return f"{sum(hits)} of {count}, {share:.1%} | {max(middle - half, 0):.1%} to {middle + half:.1%}"


def report(case: str, tool: str, truth: float, outcomes: list[Outcome]) -> None:
    def target(text: str) -> str:
        return text if tool == "tare" else ""

    if truth == 1:
        alarms = [outcome.verdict in ("faster", "slower") for outcome in outcomes]
        row(case, tool, "identical work called faster or slower", rate(alarms), target("at most 2%"))
    else:
        seconds = [outcome.seconds for outcome in outcomes if outcome.seconds]
        took = f", in a median of {statistics.median(seconds):.1f} s" if seconds else ""
        found = [outcome.verdict == "faster" for outcome in outcomes]
        row(case, tool, f"5% gain found{took}", rate(found), target("at least 95%"))
    if tool == "tare":
        report_coverage(case, truth, outcomes)


def report_coverage(case: str, truth: float, outcomes: list[Outcome]) -> None:
    """A replayed gain is planted and identical work has none, so only a live gain is not known exactly."""
    is_exact = truth == 1 or not outcomes[0].round_ratios
    truth = truth if is_exact else pooled_ratio(outcomes)
    intervals = [outcome.interval for outcome in outcomes if outcome.interval]
    covered = [low <= truth <= high for low, high in intervals]
    half_width = statistics.median(math.sqrt(high / low) - 1 for low, high in intervals)
    name = f"{truth:.2f}" if is_exact else f"the pooled {truth:.4f} (median width ±{half_width:.2%})"
    row(case, "tare", f"interval covers {name}", rate(covered), "at least 95%")


def trace_rounds(name: str) -> list[list[tuple[float, float]]]:
    """Each round's pairs of times, in seconds."""
    with open(HERE / "traces" / f"{name}.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    if name.startswith("cmd"):
        times = [float(row["wall_us"]) / 1e6 for row in rows]
        return [[pair] for pair in zip(times[::2], times[1::2], strict=False)]
    rounds = itertools.groupby(rows, lambda row: row["round"])
    return [[(float(r["a_wall_us"]) / 1e6, float(r["b_wall_us"]) / 1e6) for r in rows] for _, rows in rounds]


def replay_once(
    rounds: list[list[tuple[float, float]]], effect: Callable[[], float], rng: random.Random
) -> Outcome:
    def planted() -> Iterator[tuple[float, int, float, float]]:
        for pairs in itertools.islice(itertools.cycle(rounds), rng.randrange(len(rounds)), None):
            side = rng.randrange(2)
            a, b = sum(pair[side] for pair in pairs), sum(pair[1 - side] * effect() for pair in pairs)
            yield a + b + (START_S if len(pairs) > 1 else 0), len(pairs), a, b

    return Outcome(*replay_rounds(planted(), 30, 0.02))


def replay(quick: bool) -> None:
    rng, count = random.Random(0), 20 if quick else 1000
    for name in ("cmd_quiet", "cmd_noisy", "pyfresh_quiet", "pyfresh_noisy"):
        rounds = trace_rounds(name)
        for truth in (1.0, GAIN):
            outcomes = [replay_once(rounds, itertools.repeat(truth).__next__, rng) for _ in range(count)]
            report(f"replay of {name}", "tare", truth, outcomes)
        # 10% faster as a rule, but ten times as slow once in 50 calls: 8% slower in all.
        outcomes = [
            replay_once(rounds, lambda: 10 if rng.random() < 0.02 else 0.9, rng) for _ in range(count)
        ]
        misled = [outcome.verdict == "faster" for outcome in outcomes]
        row(f"replay of {name}", "tare", "slower in all, yet called faster", rate(misled), "")


def output(*words: object) -> str:
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{shlex.join(map(str, words))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def tare(verb: str, *words: object) -> Any:
    text = output("tare", verb, "--python", sys.executable, "--format", "json", "-o", "last.tare", *words)
    return json.loads(text)["comparisons"][0]


def hyperfine(*words: object) -> Any:
    output("hyperfine", "-N", "--export-json", "hyperfine.json", *words)
    return json.loads(Path("hyperfine.json").read_text())["results"]


def tare_outcome(a: str, b: str, budget: float) -> Outcome:
    result = tare("compare", a, b, "--budget", budget)
    a_s, b_s = (variant["round_wall_s"] for variant in result["variants"])
    interval, ratios = (result["ratio_low"], result["ratio_high"]), tuple(map(operator.truediv, b_s, a_s))
    return Outcome(result["verdict"], interval, result["elapsed_s"], ratios)


def hyperfine_outcome(a: str, b: str) -> Outcome:
    """hyperfine gives no verdict. Here it claims one where its ratio less its deviation is above 1."""
    results = hyperfine("--runs", 15, a, b)
    ratio = results[1]["mean"] / results[0]["mean"]
    deviation = math.hypot(*(result["stddev"] / result["mean"] for result in results))
    is_claimed = max(ratio, 1 / ratio) * (1 - deviation) > 1
    return Outcome(("faster" if ratio < 1 else "slower") if is_claimed else "same")


def pyperf_outcome(a: str, b: str) -> Outcome:
    pyperf = [sys.executable, "-m", "pyperf"]
    for name, command in (("a.json", a), ("b.json", b)):
        Path(name).unlink(missing_ok=True)
        output(
            *pyperf,
            "command",
            "-q",
            "-p",
            3,
            "-n",
            3,
            "-l",
            1,
            "--name",
            "spin",
            "-o",
            name,
            *command.split(),
        )
    text = output(*pyperf, "compare_to", "a.json", "b.json")
    return Outcome(next((word for word in ("faster", "slower") if word in text), "same"))


def commands() -> dict[float, str]:
    """Two commands whose times, start-up included, are roughly as 1 to GAIN."""
    output("cc", "-O1", "-o", "spin", PROGRAMS / "spin.c")
    start_s, whole_s = (
        result["min"] for result in hyperfine("--runs", 100, "./spin 0", f"./spin {SPIN_STEPS}")
    )
    fewer = round(SPIN_STEPS * (GAIN * whole_s - start_s) / (whole_s - start_s))
    return {1.0: f"./spin {SPIN_STEPS}", GAIN: f"./spin {fewer}"}


def pooled_ratio(outcomes: list[Outcome]) -> float:
    """The typical ratio over the rounds of all runs: the median of the means of all pairs of log ratios.

    No calibration can stand in for it: a quiet run's interval is narrower than a calibration's own error.
    """
    logs = numpy.log([ratio for outcome in outcomes for ratio in outcome.round_ratios])
    first, second = numpy.random.default_rng(0).choice(logs, (2, 10_000_000))
    return math.exp(numpy.median(first + second) / 2)


@contextlib.contextmanager
def neighbours(count: int) -> Iterator[None]:
    hogs = [subprocess.Popen([sys.executable, PROGRAMS / "neighbour.py"]) for _ in range(count)]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def variants() -> dict[str, dict[float, str]]:
    callables = {1.0: f"{PROGRAMS}/spin.py:whole", GAIN: f"{PROGRAMS}/spin.py:faster"}
    return {"commands": commands(), "callables": callables}


def live(load: str, quick: bool) -> None:
    kinds = variants()
    spin = kinds["commands"]
    with neighbours(3 if load == "noisy" else 0):
        for truth, budget, runs in LIVE_RUNS:
            count = 1 if quick else runs
            for kind, sides in kinds.items():
                outcomes = [tare_outcome(sides[1], sides[truth], budget) for _ in range(count)]
                report(f"{load} {kind}, budget {budget} s", "tare", truth, outcomes)
            outcomes = [hyperfine_outcome(spin[1], spin[truth]) for _ in range(count)]
            report(f"{load} commands", "hyperfine, 15 runs, ratio − σ", truth, outcomes)
            outcomes = [pyperf_outcome(spin[1], spin[truth]) for _ in range(max(count // 4, 1))]
            report(f"{load} commands", "pyperf, 3 processes", truth, outcomes)


def floor(case: str, peer: str, measures: list[Callable[[], float]], turns: int) -> None:
    pairs = []
    for _ in range(turns):
        times = {measure: measure() for measure in random.sample(measures, 2)}
        pairs.append([times[measure] for measure in measures])
    ratios = [own / other for own, other in pairs]
    medians = sorted(statistics.median(random.choices(ratios, k=turns)) for _ in range(1000))
    own_ns, other_ns = (statistics.median(times) * 1e9 for times in zip(*pairs, strict=True))
    figure = f"floor: {own_ns:,.1f} ns against {other_ns:,.1f} ns"
    interval = f"{medians[25]:.2f}× to {medians[974]:.2f}×"
    row(case, f"tare over {peer}", figure, f"{statistics.median(ratios):.2f}×", interval, "at most 1.1×")


def floors(quick: bool) -> None:
    timeit = (
        "import runpy, sys, timeit; empty = runpy.run_path(sys.argv[1])['empty'];"
        "print(min(timeit.repeat(empty, number=50_000, repeat=200)) / 50_000)"
    )

    def min_s(*words: object) -> float:
        return float(tare("bench", *words)["variants"][0]["wall_s"]["min"])

    turns = 3 if quick else 25
    measures = [lambda: min_s("--runs", 300, "true"), lambda: hyperfine("--runs", 300, "true")[0]["min"]]
    floor("`true`", "hyperfine -N", measures, turns)
    measures = [
        lambda: min_s("--runs", 4, "--round-calls", 2_500_000, f"{PROGRAMS}/spin.py:empty"),
        lambda: float(output(sys.executable, "-c", timeit, PROGRAMS / "spin.py")),
    ]
    floor("empty callable", "timeit", measures, turns)


def main() -> None:
    parts: dict[str, Callable[[bool], None]] = {
        "replay": replay,
        "floors": floors,
        "quiet": lambda quick: live("quiet", quick),
        "noisy": lambda quick: live("noisy", quick),
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="only show that it works")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    row("Case", "Tool", "Figure", "Result", "95% interval", "Target")
    row(*["---"] * 6)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for part in arguments.parts or parts:
            parts[part](arguments.quick)


if __name__ == "__main__":
    main()
