"""The extension module. Its names are internal: use those of `tare`."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self, final

__all__ = [
    "Output",
    "SavedComparison",
    "SavedProfile",
    "__version__",
    "end_with_parent",
    "measure_callables",
    "replay_rounds",
]
__version__: str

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
    def render(self, format: str, width: int) -> bytes: ...
    def notebook_cell(self) -> str: ...
    def slowest_regions(self, count: int, width: int) -> str: ...
    def save(self, output: Output, format: str | None) -> None: ...

@final
class SavedComparison:
    def render(self, format: str, width: int) -> bytes: ...
    def notebook_cell(self) -> str: ...
    def save(self, path: str | os.PathLike[str] | None, format: str | None) -> Path: ...

def measure_callables(hosts: Sequence[tuple[str, object]], request: object) -> SavedComparison: ...
def replay_rounds(
    rounds: Iterable[tuple[float, int, float, float]], budget: float, margin: float
) -> tuple[str, tuple[float, float] | None, float]: ...
def end_with_parent() -> None: ...
