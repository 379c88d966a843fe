"""Judges a change against a footprint, without running anything. In doubt, it reaches the benchmark."""

import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from . import edits
from .footprint import Footprint, fact, module_name


class Change(NamedTuple):
    """A file that differs between two revisions."""

    path: str
    is_in_both: bool
    # Whether it is a test, documentation or the like.
    is_inert: bool
    sources: Callable[[], tuple[bytes, bytes]]


class Judge:
    def __init__(self, footprint: Footprint) -> None:
        self.footprint = footprint
        self.probed = set(footprint["probed"])

    def reached(self, change: Change) -> dict[int, str]:
        """The benchmarks that it reaches, by their places in the footprint, and why."""
        facts, reasons = self.footprint["facts"], {}
        for condition, reason in self._ways(change):
            users = facts.get(condition, [])
            for user in range(len(self.footprint["names"])) if users is None else users:
                if user not in reasons:
                    reasons[user] = reason
        return reasons

    def _ways(self, change: Change) -> Iterator[tuple[str, str]]:
        """Each fact that lets the change reach a benchmark, with the words for it."""
        path = change.path
        yield fact("reads", path), f"it reads {path}"
        if not change.is_in_both:
            folder = path
            while folder:
                folder = os.path.dirname(folder)
                yield fact("lists", folder), f"it lists a folder in which {path} came or went"
        if path.endswith(".py"):
            yield from self._ways_of_code(change)
            yield fact("spawns"), "it starts a process, in which tare cannot see what runs"
        else:
            # Native code opens files unseen.
            yield fact("names", os.path.basename(path)), f"it names {path}"
        yield fact("is_unseen"), "another tool watches the interpreter"

    def _ways_of_code(self, change: Change) -> Iterator[tuple[str, str]]:
        path, imports = change.path, fact("imports", change.path)
        is_imported = path in self.footprint["packages"]
        if not change.is_in_both:
            yield imports, f"it imports {path}, which only one side has"
            if not is_imported:
                for condition in self._ways_to_miss(path):
                    yield condition, f"it may import {path}, which only one side has"
        elif is_imported:
            edited = edits.between(*change.sources())
            for function in sorted(edited.functions):
                yield fact("runs", path, function), f"it runs {function} in {path}"
            if edited.is_module_changed:
                yield imports, f"{path} changed outside its functions"
            for binding in edited.bindings:
                for condition in self._ways_to_see(path, binding):
                    yield condition, f"it may see {binding.name} in {path}, which only one side has"
            if edited.are_docstrings_changed:
                yield fact("names", "__doc__"), f"it reads docstrings, and those of {path} changed"
        if not is_imported and not change.is_inert:
            yield fact("uses_build"), f"it uses a file that was built, perhaps from {path}"

    def _ways_to_miss(self, path: str) -> Iterator[str]:
        """A file that this side lacks may hide a module that was loaded, or be one that was missed."""
        name, folder = module_name(path), os.path.dirname(path)
        if name == "conftest" or path.endswith("__init__.py"):
            below = (file for file in self.footprint["packages"] if file.startswith(folder and folder + "/"))
            yield from (fact("imports", file) for file in below)
        parent = os.path.dirname(path.removesuffix("/__init__.py"))
        if parent in ("", "src") or any(
            os.path.dirname(file) == parent for file in self.footprint["packages"]
        ):
            yield fact("seeks", name)

    def _ways_to_see(self, path: str, binding: edits.Binding) -> Iterator[str]:
        owner, _, name = (binding.name or "").rpartition(".")
        if isinstance(binding.kind, edits.Import):
            acts = not self._is_loaded(binding.kind, self.footprint["packages"][path])
        else:
            acts = binding.kind == "effect"
        is_setting = binding.kind == "data" and (
            path in self.footprint["benchmark_files"] or module_name(path) == "conftest"
        )
        is_special = name.startswith("__") and name.endswith("__")
        is_probed = (owner or binding.kind == "data") and name in self.probed
        if acts or is_setting or is_special or is_probed:
            yield fact("imports", path)
        yield fact("names", name)
        yield fact("reflects")

    def _is_loaded(self, wanted: edits.Import, package: str) -> bool:
        """Whether importing it does no more than bind a name."""
        try:
            name = importlib.util.resolve_name(wanted.module, package)
        except ImportError:
            return False
        modules = self.footprint["modules"]
        if name.partition(".")[0] in sys.stdlib_module_names:
            return True
        # A package's member may be a module of its own.
        may_be_module = wanted.member and modules.get(name)
        return (f"{name}.{wanted.member}" if may_be_module else name) in modules
