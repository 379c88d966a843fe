"""What the frameworks have in common."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from ..session import Session


class Case(NamedTuple):
    """The call that a benchmark times."""

    call: Callable[[], Any]
    # What must happen before every call. It returns the call to make.
    prepare: Callable[[], Callable[[], Any]] | None = None

    def once(self) -> Any:
        return (self.prepare() if self.prepare else self.call)()

    def session(self) -> Session:
        prepare = self.prepare
        return Session(operator.call, lambda: (prepare(),)) if prepare else Session(self.call)


class Skipped(Exception):
    """The benchmark does not apply here, by its own account."""


class Failed(Exception):
    """The framework's own report of a failure."""


class Suite(Protocol):
    names: list[str]
    # The files that hold benchmarks, and for each of those that could not be loaded, why.
    files: set[str]
    broken: dict[str, str]

    def run(self, name: str, measure: Callable[[Case], None]) -> None:
        """Sets a benchmark up, has it measured, and tears it down."""

    def shared(self, name: str) -> set[str]:
        """Names the set-up that this benchmark may share with others, and that then runs only once."""
