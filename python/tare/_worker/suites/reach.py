"""Sees which benchmarks the change between two folders reaches."""

import contextlib
import functools
import os
import sys
from pathlib import Path

from ..protocol import Reply, Watched
from .case import Suite
from .footprint import Recorder, fact, loaded_files
from .verdicts import Change, Judge


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""


class Reach:
    def __init__(self, changes: Watched) -> None:
        self.changes = changes
        self.roots = changes["root"], changes["other_root"]
        self.recorder = Recorder(changes["root"])

    def noting(self, subject: str) -> contextlib.AbstractContextManager[None]:
        """What runs meanwhile is for this benchmark, or this shared set-up."""
        return self.recorder.noting(subject)

    def _sources(self, path: str) -> tuple[bytes, bytes]:
        own, other = (_read(os.path.join(root, path)) for root in self.roots)
        return own, other

    def is_possible(self) -> bool:
        """Whether a change may be met: it is to code, or the suite uses or names its file."""
        files, recorder = self.changes["files"], self.recorder
        if self.changes["wants_footprint"] or len(self.changes["inert"]) < len(files):
            return True
        facts = set().union(*recorder.of_file.values())
        listed = (fact("lists", str(folder)) for path in files for folder in Path(path).parents)
        if not facts.isdisjoint([fact("is_unseen"), *listed, *(fact("reads", path) for path in files)]):
            return True
        if any(path in recorder.packages for path in files):
            return True
        sources = b"".join(_read(os.path.join(recorder.root, path)) for path in list(recorder.packages))
        for path in map(Path, files):
            names = [path.stem] if path.suffix == ".py" else [path.name, f"*{path.suffix}"]
            names += [path.parent.name + end for end in "\"'/" if path.parent.name]
            if any(len(name) > 1 and os.fsencode(name) in sources for name in names):
                return True
        return False

    def verdicts(self, suite: Suite) -> Reply:
        footprint = self.recorder.footprint(suite)
        judge, inert, reasons = Judge(footprint), set(self.changes["inert"]), {}
        for path in reversed(self.changes["files"]):
            is_in_both = all(os.path.lexists(os.path.join(root, path)) for root in self.roots)
            change = Change(path, is_in_both, path in inert, functools.partial(self._sources, path))
            reasons.update({suite.names[at]: why for at, why in judge.reached(change).items()})
        return dict(
            reasons=reasons,
            foreign=self._foreign(),
            footprint=dict(footprint) if self.changes["wants_footprint"] else None,
        )

    def _foreign(self) -> str | None:
        """A module that was imported from elsewhere, in place of a changed file of this side."""
        loaded = loaded_files()
        for path in self.changes["files"]:
            if not path.endswith(".py") or path in self.recorder.packages:
                continue
            parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
            for start in range(len(parts)):
                name = ".".join(parts[start:])
                if name not in loaded or parts[start] in sys.stdlib_module_names:
                    continue
                file = os.path.realpath(loaded[name])
                if not file.startswith(self.roots[0] + os.sep) and self._is_copy(file, path, parts[:start]):
                    return file
        return None

    def _is_copy(self, file: str, path: str, above: list[str]) -> bool:
        """`above` are the folders over the top package, by the name that the file was imported under."""
        if file == os.path.join(self.changes["checkout"], path):
            return True
        # A library that the project carries inside its own package has another name there.
        if above and os.path.exists(os.path.join(self.roots[0], *above, "__init__.py")):
            return False
        if path.count("/") > len(above) and path not in self.changes["inert"]:
            return True
        # A script may share its name with a library by chance.
        theirs = set(_read(file).splitlines()) - {b""}
        ours = set(b"\n".join(self._sources(path)).splitlines())
        return 2 * len(theirs & ours) >= len(theirs) > 0
