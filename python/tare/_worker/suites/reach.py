"""Sees which benchmarks run changed code, or read a changed file."""

import contextlib
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from ..protocol import Changes, Reached
from ..trace import watch
from . import edits
from .case import Suite

_STARTS_A_PROCESS = ("subprocess.Popen", "os.fork", "os.posix_spawn", "os.system", "os.exec")
_ELSEWHERE = "it starts a process, in which tare cannot see what runs"


class Reach:
    def __init__(self, changes: Changes) -> None:
        self.root, self.other_root, self.checkout = (
            changes[key] for key in ("root", "other_root", "checkout")
        )
        self.changed = {os.path.join(self.root, path): path for path in changes["files"]}
        self.has_python_changes = any(path.endswith(".py") for path in self.changed)
        self.are_inert = changes["are_inert"]
        self.edits: dict[str, edits.Edits] = {}
        self.real_paths: dict[str, str] = {}
        # The benchmark that runs, then any shared set-up that runs for it.
        self.subjects: list[str] = []
        self.reasons: dict[str, str] = {}
        # By the file whose import met the change.
        self.on_import: dict[str, str] = {}
        # The files whose code each benchmark ran.
        self.ran: defaultdict[str, set[str]] = defaultdict(set)
        self.foreign: str | None = None
        self.stop: Any = None
        sys.addaudithook(self._audit)
        self._restart()

    def _restart(self) -> None:
        """Each function is then reported once more. Asking for lines leaves the profile hook free."""
        if self.stop:
            self.stop()
        self.stop = watch(self._started, lambda *_: None)
        if not self.stop:
            self.on_import[""] = "another tool watches the interpreter"

    @contextlib.contextmanager
    def noting(self, subject: str) -> Iterator[None]:
        self.subjects.append(subject)
        self._restart()
        try:
            yield
        finally:
            self.subjects.pop()
            self._restart()

    def _path(self, frame: FrameType) -> str:
        name = frame.f_code.co_filename
        if name not in self.real_paths:
            self.real_paths[name] = name if name.startswith("<") else os.path.realpath(name)
        return self.real_paths[name]

    def _note(self, reason: str, frame: FrameType | None) -> None:
        """Blames the innermost import that is under way, since it serves all later benchmarks too."""
        while frame and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        if frame and frame.f_globals.get("__name__") != "__main__":
            self.on_import.setdefault(self._path(frame), reason)
        elif not self.subjects:
            self.on_import.setdefault("", reason)
        for subject in self.subjects:
            self.reasons.setdefault(subject, reason)

    def _started(self, frame: FrameType) -> bool:
        path, name = self._path(frame), frame.f_code.co_qualname
        if path.startswith(self.root + os.sep):
            for subject in self.subjects:
                self.ran[subject].add(path)
        elif name == "<module>":
            self._check_is_no_copy(path)
        elif name == "BaseProcess.start":
            self._starts_a_process(frame)
        if relative := self.changed.get(path):
            if path not in self.edits:
                self.edits[path] = edits.between(path, os.path.join(self.other_root, relative))
            if name == "<module>" and self.edits[path].is_module_changed:
                self._note(f"{relative} changed outside its functions", frame)
            elif (function := name.partition(".<locals>")[0]) in self.edits[path].functions:
                self._note(f"it runs {function} in {relative}", frame)
        return False

    def _check_is_no_copy(self, path: str) -> None:
        for relative in self.changed.values():
            package = os.path.dirname(os.path.join(self.root, relative))
            is_in_package = os.path.exists(os.path.join(package, "__init__.py"))
            end = os.sep + os.path.join(*relative.split(os.sep)[-2:])
            is_installed = is_in_package and "-packages/" in path and path.endswith(end)
            # Another package may have a folder and a file of the same names.
            top = path.rpartition("-packages/")[2].partition(os.sep)[0]
            if path == os.path.join(self.checkout, relative) or (
                is_installed and top in relative.split(os.sep)
            ):
                self.foreign = path

    def _starts_a_process(self, frame: FrameType | None) -> None:
        while frame and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        # Libraries run small commands as they are imported.
        if (
            self.has_python_changes
            and self.subjects
            and (not frame or frame.f_globals.get("__name__") == "__main__")
        ):
            self._note(_ELSEWHERE, None)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _STARTS_A_PROCESS:
            self._starts_a_process(sys._getframe(1))
        elif event == "open" and isinstance(arguments[0], str | os.PathLike):
            relative = self.changed.get(os.path.abspath(arguments[0]))
            if relative and not relative.endswith(".py"):
                self._note(f"it reads {relative}", sys._getframe(1))

    def is_possible(self) -> bool:
        """Whether a change may be met: it is to code, or the suite imports or names its file."""
        own = [path for path in self.real_paths.values() if path.startswith(self.root + os.sep)]
        if not self.are_inert or self.on_import or any(path in self.changed for path in own):
            return True
        sources = b"".join(Path(path).read_bytes() for path in own if os.path.isfile(path))
        for path in map(Path, self.changed.values()):
            is_python = path.suffix == ".py"
            names = (
                [path.stem]
                if is_python
                else [path.name, f"*{path.suffix}", f'{path.parent.name}"', f"{path.parent.name}'"]
            )
            if any(len(name) > 1 and os.fsencode(name) in sources for name in names):
                return True
        return False

    def verdicts(self, suite: Suite) -> Reached:
        def reason(name: str) -> str | None:
            own = (
                self.reasons[subject] for subject in [name, *suite.shared(name)] if subject in self.reasons
            )
            # What a file of benchmarks does on import is for its own benchmarks.
            imports = (
                why
                for path, why in self.on_import.items()
                if path not in suite.files or path in self.ran[name]
            )
            return next(own, None) or next(imports, None)

        return Reached(
            reasons={name: why for name in suite.names if (why := reason(name))}, foreign=self.foreign
        )
