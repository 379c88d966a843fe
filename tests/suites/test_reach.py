"""Which benchmarks a change reaches. Each case is judged on both sides, and nothing is timed."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from projects import commit, edit, run

# Stands in for a framework: each function `time_…` of speed.py is a benchmark.
WATCH = """
import json, sys, types
sys.path.insert(0, sys.argv[2])
from _worker.suites.reach import Reach
del sys.path[0]
reach = Reach(json.loads(sys.argv[1]))
import speed
names = [name for name in vars(speed) if name.startswith("time_")]
for name in names:
    with reach.noting(name):
        getattr(speed, name)()
homes = dict.fromkeys(names, speed.__file__)
suite = types.SimpleNamespace(names=names, homes=homes, files={speed.__file__}, shared=lambda _: set())
print(json.dumps(reach.verdicts(suite)))
"""
LIBRARY = """
import colorsys, os, helpers
from helpers import *
try:
    import speedups
except ImportError:
    pass
class Base:
    def step(self): pass
class Shape(Base):
    pass
def compiler(function): return function.__code__
def kernel(): pass
def total(n=3): return sum(range(n))
def shape(): Shape().step()
def probes(): return hasattr(helpers, "fast"), getattr(helpers, "LEVEL", 0)
def builds(kind="a"): return hasattr(helpers, "fast_" + kind)
def lists(): return os.listdir("tests/data")
def source(): return open("tests/sample.py").read()
def compiles(): return compiler(kernel)
def described(): return total.__doc__
"""
HELPERS = "def register(function): return function\n"
EVERY = {"total", "shape", "probes", "builds", "lists", "source", "compiles", "described"}
BASE = {
    "library.py": LIBRARY,
    "helpers.py": HELPERS,
    "speed.py": "import library\n" + "".join(f"def time_{it}(): library.{it}()\n" for it in sorted(EVERY)),
    "other.py": "def sum(items): return 0\n",
    "tests/data/a.txt": "",
    "tests/sample.py": "",
}


def library(old, new):
    assert old in LIBRARY
    return {"library.py": LIBRARY.replace(old, new)}


# `builds` puts a name together, and so may see any new one.
CASES = {
    "an unused function": ({"library.py": LIBRARY + "def unused(n=1): return sum(n)\n"}, {"builds"}),
    "an unused class": (
        {"library.py": LIBRARY + "class Unused:\n    n = 1\n    def __eq__(a, b): pass\n"},
        {"builds"},
    ),
    "an unused constant and import": ({"library.py": LIBRARY + "import decimal\nUNUSED = 1\n"}, {"builds"}),
    "an unused module": ({"unused.py": "print()\n", "other.py": ""}, set()),
    "a body": (library("Shape().step()", "Shape().step(); 1"), {"shape"}),
    "a default": (library("n=3", "n=4"), {"total"}),
    "a default that is computed": (library("def kernel()", "def kernel(n=print())"), EVERY),
    "a constant that hides a builtin": ({"library.py": LIBRARY + "sum = max\n"}, {"total", "builds"}),
    "an import that hides one": (
        {"library.py": LIBRARY + "from math import fsum as sum\n"},
        {"total", "builds"},
    ),
    "one that comes by a star": ({"helpers.py": HELPERS + "range = bytes\n"}, {"total", "builds"}),
    "a star import": ({"library.py": LIBRARY + "from math import *\n"}, EVERY),
    "a method that overrides": (
        library("(Base):\n    pass", "(Base):\n    def step(self): 1"),
        {"shape", "builds"},
    ),
    "a dunder": (library("(Base):\n    pass", "(Base):\n    def __eq__(a, b): pass"), EVERY),
    "a subclass": ({"library.py": LIBRARY + "class Other(Base): pass\n"}, EVERY),
    "a function that is looked for": ({"helpers.py": HELPERS + "def fast(): pass\n"}, {"probes", "builds"}),
    "a constant that is looked for": ({"helpers.py": HELPERS + "LEVEL = 2\n"}, {"probes", "builds"}),
    "a function that is registered": ({"helpers.py": HELPERS + "@register\ndef hook(): pass\n"}, EVERY),
    "a call on import": ({"helpers.py": HELPERS + "UNUSED = print()\n"}, EVERY),
    "a new import's side effects": ({"library.py": LIBRARY + "import other\n"}, EVERY),
    "a module that hides another": ({"colorsys.py": ""}, EVERY),
    "a module that was looked for": ({"speedups.py": ""}, EVERY),
    "a module that became a package": ({"helpers.py": None, "helpers/__init__.py": HELPERS}, EVERY),
    "a file in a folder that is listed": ({"tests/data/a.txt": None, "tests/data/b.txt": ""}, {"lists"}),
    "a source that is read": ({"tests/sample.py": "# more\n"}, {"source"}),
    "a function that is compiled": (library("def kernel(): pass", "def kernel(): 1"), {"compiles"}),
    "a docstring that is read": (library("def kernel(): pass", "def kernel(): 'Text.'; pass"), {"described"}),
    "a file saved another way": ({"library.py": "\ufeff# Why.\r\n" + LIBRARY.replace("\n", "\r\n")}, set()),
}


def judged(folder, base, changes, path=""):
    """What each side says."""
    roots = [folder.resolve() / side for side in "ab"]
    for root, files in zip(roots, [base, base | changes], strict=True):
        for name, source in files.items():
            if source is not None:
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_text(textwrap.dedent(source), encoding="utf-8")
        subprocess.run("git init -q && git add -A", shell=True, cwd=root, check=True)
    for root, other in (roots, roots[::-1]):
        inert = [name for name in changes if name.startswith("tests/")]
        watched = {"root": str(root), "other_root": str(other), "checkout": "/nowhere", "files": [*changes]}
        request = json.dumps(watched | {"inert": inert, "wants_footprint": False})
        words = [sys.executable, "-B", "-c", WATCH, request, Path(__file__).parents[2] / "python/tare"]
        output = subprocess.check_output(words, cwd=root, env=os.environ | {"PYTHONPATH": str(path)})
        yield json.loads(output.splitlines()[-1])


def reached(sides):
    return {name.removeprefix("time_") for side in sides for name in side["reasons"]}


@pytest.mark.parametrize("case", CASES)
def test_all_that_can_see_a_change_is_reached(tmp_path, case):
    changes, expected = CASES[case]
    assert reached(judged(tmp_path, BASE, changes)) == expected


def test_what_a_built_file_may_come_from_reaches_its_users(tmp_path):
    base = {
        "speed.py": "import made\ndef time_a(): pass\n",
        "made.py": "",
        ".gitignore": "made.py",
        "make.py": "",
    }
    assert reached(judged(tmp_path, base, {"make.py": "print()\n"})) == {"a"}


@pytest.mark.parametrize(
    ("own", "installed", "text", "is_copy"),
    [
        ("python/pkg/__init__.py", "pkg/__init__.py", "older = 1\n", True),
        ("lib/pkg.py", "pkg.py", HELPERS, True),
        ("scripts/pkg.py", "pkg.py", "unrelated = 1\n", False),
        ("mine/pkg/__init__.py", "pkg/__init__.py", HELPERS, False),
    ],
)
def test_a_copy_from_elsewhere_is_told_from_a_namesake(tmp_path, own, installed, text, is_copy):
    copy = tmp_path.resolve() / "deps" / installed
    copy.parent.mkdir(parents=True)
    copy.write_text(text)
    base = {"speed.py": "import pkg\ndef time_a(): pass\n", own: HELPERS, "mine/__init__.py": ""}
    sides = judged(tmp_path, base, {own: HELPERS + "more = 1\n"}, tmp_path / "deps")
    assert {side["foreign"] for side in sides} == {str(copy) if is_copy else None}


def test_a_new_benchmark_leaves_its_neighbours_alone(sh):
    tests = "import library, pytest\ndef test_old(benchmark): benchmark(library.work)\n"
    added = "@pytest.mark.parametrize('n', [1])\ndef test_new(benchmark, n): benchmark(library.helper)\n"
    commit(sh, {"library.py": "def work(): pass\n", "test_speed.py": tests})
    edit(sh, {"library.py": "def work(): pass\ndef helper(): pass\n", "test_speed.py": tests + added})
    rows = json.loads(run(sh, "check", "--format", "json").stdout)["benchmarks"]
    assert sorted(row["status"] for row in rows) == ["new", "unaffected"]
