"""Finds the files that hold pytest benchmarks, so that later workers need collect no others."""

import os
from importlib.util import find_spec

from ..protocol import Find, Reply
from .pytest_signs import is_under, scan

_NAME_IT = "pytest does not collect that by itself. To time it, name it: `tare check PATH`."


def find(request: Find) -> Reply:
    options: list[str] = []
    if request.imports and find_spec("pytest"):
        from .pytest_listing import Listing

        listing = Listing(request)
        listing.main(["--assert=plain", *request.paths])
        _, likely, homes = listing.signs or scan(request)
        likely -= listing.defining - listing.files
        failed, options = listing.failed, listing.options
        named = {path for path in homes if not is_under(path, listing.ignored)}
        reached = {path for path in likely if path in listing.visited or is_under(path, failed)}
        files = listing.files.intersection(request.sources) | reached | (likely & named)
    else:
        is_used, likely, homes = scan(request)
        names = {path: os.path.basename(path) for path in likely}
        tests = {
            path for path, name in names.items() if name.startswith("test_") or name.endswith("_test.py")
        }
        files, failed = tests | set(homes) | likely.intersection(request.paths), [request.root] * is_used
    left_out = {os.path.relpath(path): _NAME_IT for path in sorted(likely - files)}
    return dict(files=sorted(files), failed=failed, left_out=left_out, options=options)
