"""Which files look as if they held pytest benchmarks, read without importing them.

pytest decides what a benchmark is. These signs say whether to ask it, and what it may have missed.
"""

import ast
import contextlib
import fnmatch
import functools
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..protocol import Find

_CONFIGURATIONS = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
_NAMES = ("benchmark", "codspeed_benchmark")
_BY_NAME = ("usefixtures", "getfixturevalue", "add_marker")


@functools.cache
def _test_prefixes(folder: Path) -> frozenset[str]:
    """How a test's name may start, under any configuration from here up."""
    found = {"test", "bench"} if folder == folder.parent else set(_test_prefixes(folder.parent))
    for name in _CONFIGURATIONS:
        with contextlib.suppress(OSError):
            text = (folder / name).read_text(errors="replace")
            for value in re.findall(r"python_functions\s*[=:](.*(?:\n[ \t]+.*)*)", text):
                found.update(re.findall(r"[\w*?]+", value))
    return frozenset(found)


def _is_timing_fixture(name: str) -> bool:
    """A conftest.py may import one, such as `aio_benchmark`."""
    return name.endswith("benchmark") or name == "benchmark_weave"


def _names_one(node: ast.AST) -> bool:
    """The mark, or the mark's or the fixture's name as text."""
    match node:
        case ast.Attribute(ast.Attribute(attr="mark") | ast.Name("mark"), name):
            return name in _NAMES
        case ast.Call(ast.Attribute(attr=method), arguments) if method in _BY_NAME:
            return any(
                isinstance(argument, ast.Constant) and argument.value in _NAMES for argument in arguments
            )
    return False


class _Source:
    def __init__(self, path: str, text: bytes) -> None:
        # The arguments of all tests, and of each fixture.
        self.tested: set[str] = set()
        self.fixtures: dict[str, set[str]] = {}
        self.has_tests = self.names_one = False
        try:
            with warnings.catch_warnings(action="ignore"):
                nodes = list(ast.walk(ast.parse(text)))
        except (SyntaxError, ValueError, RecursionError):
            self.has_tests = self.names_one = bool(
                re.search(rb"def \w+\([^)]*benchmark|mark\.\w*benchmark", text)
            )
            return
        self.names_one = any(map(_names_one, nodes))
        patterns = [f"{prefix}*" for prefix in _test_prefixes(Path(path).parent)]
        for node in nodes:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                arguments = {argument.arg for argument in node.args.args + node.args.kwonlyargs}
                if any(
                    "fixture" in ast.unparse(decorator).partition("(")[0] for decorator in node.decorator_list
                ):
                    self.fixtures[node.name] = arguments
                elif any(fnmatch.fnmatchcase(node.name, pattern) for pattern in patterns):
                    self.has_tests = True
                    self.tested |= arguments


def wrappers(fixtures: dict[str, set[str]], outer: Iterable[str] = ()) -> set[str]:
    """Of fixtures with their arguments, those that lead to a timing one."""
    found: set[str] = set()
    while more := {
        name
        for name, arguments in fixtures.items()
        if name not in found and (arguments & {*found, *outer} or any(map(_is_timing_fixture, arguments)))
    }:
        found |= more
    return found


class Signs(NamedTuple):
    # Whether anything uses the plugins.
    is_used: bool
    # The wanted files whose tests seem to.
    likely: set[str]
    # For each of those that has one, the place that is named for benchmarks. Projects keep these out of
    # ordinary runs, and name them on pytest's command line.
    homes: dict[str, str]


def is_under(path: str, places: list[str]) -> bool:
    return any(f"{path}/".startswith(f"{place}/") for place in places)


def scan(request: Find, installed: Iterable[str] = ()) -> Signs:
    """`installed` names the plugins' fixtures that lead to a timing one."""
    is_used, likely = False, set()
    shared = {os.sep: set(installed)}
    # A folder's conftest.py serves all below it.
    for path in sorted(
        request.sources, key=lambda path: (os.path.basename(path) != "conftest.py", len(path))
    ):
        outer = {name for folder, names in shared.items() if path.startswith(folder) for name in names}
        try:
            text = Path(path).read_bytes()
        except OSError:
            continue
        if not any(name.encode() in text for name in ["benchmark", *outer]):
            continue
        source = _Source(path, text)
        own = wrappers(source.fixtures, outer)
        takes_one = source.tested & outer or any(map(_is_timing_fixture, source.tested))
        if not (takes_one or own or source.names_one):
            continue
        is_used = True
        if os.path.basename(path) == "conftest.py":
            shared[os.path.dirname(path) + os.sep] = own
        elif source.has_tests and is_under(path, request.paths or [os.getcwd()]):
            likely.add(path)
    homes = {path: home for path in likely if (home := _benchmark_home(path, request.root))}
    return Signs(is_used, likely, homes)


def is_for_benchmarks(name: str, is_folder: bool) -> bool:
    """Whether a file's or folder's name says so."""
    words = {"perf", "performance", "speed"} if is_folder else {"perf", "performance"}
    return "bench" in name.lower() or not words.isdisjoint(re.split("[^a-z]", name.lower()))


def _benchmark_home(path: str, root: str) -> str | None:
    """The outermost of a file and its folders whose name says that it is for benchmarks."""
    home = root
    for name in Path(path).relative_to(root).parts:
        home = os.path.join(home, name)
        if is_for_benchmarks(name, is_folder=home != path):
            return home
    return None
