"""Finds the files that hold pytest benchmarks, so that later workers need collect no others."""

import os
from importlib.util import find_spec

from ..protocol import Find, Found
from .pytest_signs import benchmark_home, scan

_NAME_IT = "pytest does not collect that by itself. To time it, name it: `tare check PATH`."


def is_under(path: str, places: list[str]) -> bool:
    return any(f"{path}/".startswith(f"{place}/") for place in places)


def find(request: Find) -> Found:
    is_used, likely = scan(request.sources)
    likely = {path for path in likely if is_under(path, request.paths or [os.getcwd()])}
    # Projects keep these out of ordinary runs, and name them on pytest's command line.
    homes = {path: home for path in likely if (home := benchmark_home(path, request.root))}
    options: list[str] = []
    if not is_used:
        files, failed = set(), []
    elif request.imports and find_spec("pytest"):
        from .pytest_listing import Listing

        listing = Listing(request.paths, homes)
        listing.main(["--assert=plain", *request.paths])
        likely -= listing.defining - listing.files
        failed, options = listing.failed, listing.options
        named = {path for path in homes if not is_under(path, listing.ignored)}
        reached = {path for path in likely if path in listing.visited or is_under(path, failed)}
        files = listing.files.intersection(request.sources) | reached | (likely & named)
    else:
        names = {path: os.path.basename(path) for path in likely}
        tests = {
            path for path, name in names.items() if name.startswith("test_") or name.endswith("_test.py")
        }
        files, failed = tests | set(homes) | likely.intersection(request.paths), [request.root]
    left_out = {os.path.relpath(path): _NAME_IT for path in sorted(likely - files)}
    return Found(files=sorted(files), failed=failed, left_out=left_out, options=options)
