"""The extension module. Its names are internal: use those of `tare`."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar, final

__all__ = [
    "OpenRegion",
    "Output",
    "Recording",
    "SavedComparison",
    "SavedProfile",
    "__version__",
    "fold",
    "measure_callables",
    "recording_active",
    "region",
    "replay_rounds",
    "serve_recording",
]
__version__: str

_Function = TypeVar("_Function", bound=Callable[..., Any] | classmethod[Any, ..., Any])

@final
class region:
    """Marks a stage of the program, as a context manager or as a decorator."""

    def __new__(cls, name: str) -> Self: ...
    @property
    def name(self) -> str: ...
    @staticmethod
    def current() -> OpenRegion: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...
    def __call__(self, function: _Function, /) -> _Function: ...

@final
class OpenRegion:
    def adopt(self) -> region: ...

@final
class Recording:
    def __new__(cls, python: str) -> Self: ...
    def stop(self, sources: dict[str, str]) -> bytes: ...

def recording_active() -> bool: ...
def serve_recording() -> None: ...
def fold(name: str, file: str, first_line: int) -> None: ...

@final
class Output:
    def __new__(cls, path: str | os.PathLike[str] | None) -> Self: ...
    @property
    def path(self) -> Path: ...

@final
class SavedProfile:
    def __new__(
        cls, files: Sequence[bytes], no_profiling: Sequence[str], warnings: Sequence[tuple[str, str]]
    ) -> Self: ...
    @staticmethod
    def open(paths: Sequence[str | os.PathLike[str]]) -> SavedProfile: ...
    def select(
        self,
        from_s: float | None,
        to_s: float | None,
        region: str | None,
        thread: str | None,
        request: str | None,
    ) -> SavedProfile: ...
    def render(
        self, format: str, width: int, shape: tuple[str, str | None, str | None], rows: int | None
    ) -> bytes: ...
    def owning(self, globs: list[str]) -> SavedProfile: ...
    def notebook_cell(self) -> str: ...
    def slowest_regions(self, count: int, width: int) -> str: ...
    def save(self, output: Output, format: str | None) -> None: ...

@final
class SavedComparison:
    def render(self, format: str, width: int) -> bytes: ...
    def notebook_cell(self) -> str: ...
    def save(self, path: str | os.PathLike[str] | None, format: str | None) -> Path: ...

def measure_callables(
    executors: Sequence[tuple[str, object]], forks: bool, options: object, python: str
) -> SavedComparison: ...
def replay_rounds(
    rounds: Iterable[tuple[float, int, float, float]], budget: float, margin: float
) -> tuple[str, tuple[float, float] | None, float]: ...
