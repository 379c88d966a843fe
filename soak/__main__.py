"""Runs real programs plainly and under tare, and fails on any crash, hang or changed outcome.

It also scores the first screen on programs with planted causes and on real slow releases, and `tare check`
on real projects' suites, and runs the tests that are too slow for scripts/test.

It tests the tare on the path, or $TARE. Programs are installed into .test-env/soak, or $TARE_SOAK_DIR.
"""

import argparse
import functools
import importlib.util
import io
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

from soak import cpython, table
from soak.install import HURRY, install
from soak.planted import scoring
from soak.planted.cases import CASES
from soak.program import INSTALLED, Mode, Program
from soak.projects import judging
from soak.projects.table import PROJECTS
from soak.releases import cases as releases
from soak.releases import scoring as release_scoring
from soak.runner import Runner
from soak.trial import TARE

T = TypeVar("T")
MODES: list[Mode] = [mode for mode in Mode if mode is not Mode.PLAIN]
EPILOG = """\
modes:
  run                 tare run
  all                 tare run --all --one-run
  leaks               tare run --leaks
  fast-run, fast-all  run and all, with a sample after every 40 µs in user mode
  block               inside tare.profile(), for Python scripts
  attach              tare attach, and beside it dumps and other attaches that are killed at random moments

With no PROGRAM, --suite, --planted, --releases, --projects or --tests: all of each,
and ten million samples."""


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/soak",
        description=__doc__,
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    names = ", ".join(program.name for program in table.PROGRAMS)
    add("programs", nargs="*", metavar="PROGRAM", help=f"all, quick, or globs of: {names}")
    add("--suite", nargs="+", default=[], metavar="MODULE", help="CPython's tests: all, near, or globs")
    add("--planted", nargs="+", default=[], metavar="CASE", help="planted causes to score: all, or globs")
    add("--releases", nargs="+", default=[], metavar="CASE", help="slow releases to score: all, or globs")
    add("--projects", nargs="+", default=[], metavar="NAME", help="real suites to check: all, or globs")
    add("--tests", action="store_true", help="the tests marked soak; needs scripts/test first")
    add("--suite-python", action="append", metavar="PATH", help="default: the oldest and newest with tests")
    add(
        "--modes",
        nargs="+",
        type=Mode,
        choices=MODES,
        metavar="MODE",
        help="default: each; for the suite, run all",
    )
    add("--repeats", type=int, help="runs in each mode, in place of each program's own number")
    add("--samples", type=int, help="go on until there are this many (default: 10000000 for all programs)")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="runs at once (default: the cores)")
    add(
        "--timeout", type=float, metavar="SECONDS", help="when a run counts as hung (default: 180; suite 900)"
    )
    add("--keep", type=Path, default=INSTALLED / "failures", help="for failed runs' files (%(default)s)")
    add("--install-only", action="store_true")
    options = parser.parse_args()
    parts = [options.programs, options.suite, options.planted, options.releases, options.projects]
    if not (any(parts) or options.tests):
        options.programs = options.suite = options.planted = options.releases = options.projects = ["all"]
        options.tests = True
    if options.samples is None:
        options.samples = 10_000_000 if "all" in options.programs else 0
    if options.jobs < 1 or (options.repeats is not None and options.repeats < 1):
        parser.error("--jobs and --repeats must be at least 1")
    return options


def choose_programs(words: list[str]) -> list[Program]:
    globs = [glob for word in words for glob in {"all": ["*"], "quick": table.QUICK}.get(word, [word])]
    for glob in globs:
        if not any(fnmatchcase(program.name, glob) for program in table.PROGRAMS):
            raise SystemExit(f"No program is called {glob}. --help lists them.")
    return [program for program in table.PROGRAMS if any(fnmatchcase(program.name, glob) for glob in globs)]


def choose(what: str, words: list[str], named: Mapping[str, T]) -> list[T]:
    globs = ["*" if word == "all" else word for word in words]
    for glob in globs:
        if not any(fnmatchcase(name, glob) for name in named):
            raise SystemExit(f"No {what} is called {glob}: {', '.join(named)}")
    return [each for name, each in named.items() if any(fnmatchcase(name, glob) for glob in globs)]


def choose_modules(options: argparse.Namespace) -> list[Program]:
    pythons = options.suite_python or cpython.interpreters()
    modules = [module for python in pythons for module in cpython.modules(python, options.suite)]
    if not modules:
        raise SystemExit("CPython's suite has no such module: `python -m test --list-tests` lists them.")
    return modules


def adjusted(programs: list[Program], options: argparse.Namespace) -> list[Program]:
    return [
        replace(each, repeats=options.repeats or each.repeats, timeout_s=options.timeout or each.timeout_s)
        for each in programs
    ]


def expose_package(scratch: Path) -> str:
    """A folder for PYTHONPATH with tare's Python package, and nothing else of this interpreter's."""
    spec = importlib.util.find_spec("tare")
    if not spec or not spec.origin:
        raise SystemExit(f"{sys.executable} cannot import tare. Install it, or leave `block` out of --modes.")
    (scratch / "package").mkdir()
    (scratch / "package/tare").symlink_to(Path(spec.origin).resolve().parent)
    return str(scratch / "package")


def in_parallel(runner: Runner, jobs: int, tasks: Iterable[Callable[[], None]]) -> None:
    with ThreadPoolExecutor(jobs) as pool:
        try:
            list(pool.map(lambda task: task(), tasks))
        except BaseException:
            runner.stop()
            raise


def soak_programs(runner: Runner, programs: list[Program], options: argparse.Namespace) -> list[str]:
    """Returns the reasons why these runs prove too little."""
    in_parallel(runner, options.jobs, (functools.partial(runner.soak, program) for program in programs))
    total = runner.tally.total
    doubts = [
        f"{program.name} was never sampled."
        for program in programs
        if program.is_sampled and runner.tally.programs[program.name].lacks_samples()
    ]
    if not runner.tally.is_sped_up():
        doubts.append(
            "Sampling was not sped up: perf_event_open is refused here, or the agent ignores its ticks."
        )
    if total.samples < options.samples and not doubts and not total.failures:
        print(f"{total.samples:,} samples in {total.runs:,} runs. Going on to {options.samples:,}.")
        sampled = [program for program in programs if program.is_sampled]
        fillers = [program for program in sampled if program.is_filler] or sampled
        fillers = [program for program in fillers if all(map(program.supports, runner.modes))]

        def is_enough() -> bool:
            return total.samples >= options.samples or bool(total.failures) or not fillers

        turns = [fillers[job:] + fillers[:job] for job in range(options.jobs)]
        in_parallel(runner, options.jobs, (functools.partial(runner.fill, turn, is_enough) for turn in turns))
    if total.samples < options.samples:
        doubts.append(f"Stopped at {total.samples:,} of {options.samples:,} samples.")
    return doubts


def main() -> int:
    options = parse()
    programs = adjusted(choose_programs(options.programs), options)
    install([HURRY, *(program.needs for program in programs), *([cpython.NEEDS] if options.suite else [])])
    cases = choose("planted cause", options.planted, {case.name: case for case in CASES})
    projects = choose("project", options.projects, {project.name: project for project in PROJECTS})
    install([*(needs for case in cases for needs in case.needs), *(project.needs for project in projects)])
    slow = choose("slow release", options.releases, {case.name: case for case in releases.CASES})
    if slow:
        install([*releases.TOOLS, *(case.needs for case in slow)])
    if options.install_only:
        return 0
    if not shutil.which(TARE):
        raise SystemExit("tare was not found. Put it on the path, or name it in $TARE.")
    is_installed = not options.tests or slow_tests_pass()
    is_unharmed = not (programs or options.suite) or soak(programs, options)
    is_right = not cases or scoring.score(cases, options.keep)
    is_led = not slow or release_scoring.score(slow, options.keep)
    is_checked = not projects or judging.score(projects)
    return 0 if is_installed and is_unharmed and is_right and is_led and is_checked else 1


def slow_tests_pass() -> bool:
    return subprocess.call([sys.executable, "-m", "pytest", "-m", "soak"], cwd=Path(__file__).parents[1]) == 0


def soak(programs: list[Program], options: argparse.Namespace) -> bool:
    modules = adjusted(choose_modules(options), options) if options.suite else []
    with tempfile.TemporaryDirectory(prefix="soak-", ignore_cleanup_errors=True) as scratch:
        runner = Runner(options.modes or MODES, Path(scratch), options.keep, {"PYTHONHASHSEED": "0"})
        runner.environment["PYTHONPATH"] = ""
        if any(program.supports(Mode.BLOCK) for program in programs) and Mode.BLOCK in runner.modes:
            runner.environment["PYTHONPATH"] = expose_package(runner.scratch)
        try:
            doubts = soak_programs(runner, programs, options)
            runner.modes = options.modes or [Mode.RUN, Mode.ALL]
            tasks = (functools.partial(runner.soak_suite_module, module) for module in modules)
            in_parallel(runner, options.jobs, tasks)
        except KeyboardInterrupt:
            doubts = ["Interrupted."]
    runner.tally.print()
    print("", *doubts, sep="\n")
    return not doubts and not runner.tally.total.failures


if __name__ == "__main__":
    assert isinstance(sys.stdout, io.TextIOWrapper)
    sys.stdout.reconfigure(line_buffering=True)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    sys.exit(main())
