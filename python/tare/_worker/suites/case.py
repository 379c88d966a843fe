"""What the frameworks have in common."""

import gc
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from ..clock import time
from ..protocol import Evaluation, Reply
from ..session import Session


class Case(NamedTuple):
    """The call that a benchmark times."""

    call: Callable[[], Any]
    # What must happen before every call. It returns the call to make.
    prepare: Callable[[], Callable[[], Any]] | None = None
    # Its framework keeps the garbage collector off while it times.
    pauses_gc: bool = False
    # For a call that times itself: the wall and CPU seconds of the last one.
    own_times: Callable[[], tuple[float, float]] | None = None

    def next_call(self) -> Callable[[], Any]:
        return self.prepare() if self.prepare else self.call

    def session(self) -> Session:
        return _PreparedSession(self) if self.prepare else _CaseSession(self, self.call)


def summed(calls: int, time_one: Callable[[], Reply]) -> Reply:
    """All that is not in the calls' own times counts as making their arguments."""
    start = time.perf_counter()
    total: Reply = {}
    for _ in range(calls):
        for figure, value in time_one().items():
            total[figure] = total.get(figure, 0) + value
    total["arguments_s"] = time.perf_counter() - start - total["wall_s"]
    return total


class _CaseSession(Session):
    def __init__(self, case: Case, *how: Any) -> None:
        super().__init__(*how)
        self.case = case

    def _prepared(self, calls: int, evaluation: Evaluation) -> Callable[[], tuple[int, int]]:
        run = super()._prepared(calls, evaluation)

        def without_gc() -> tuple[int, int]:
            gc.disable()
            try:
                return run()
            finally:
                gc.enable()

        return without_gc if self.case.pauses_gc and gc.isenabled() else run


class _PreparedSession(_CaseSession):
    """Each call of a batch is prepared and timed by itself, since a set-up may undo the one before."""

    def __init__(self, case: Case) -> None:
        super().__init__(case, operator.call, lambda: (case.next_call(),))

    def time(self, calls: int, evaluation: Evaluation) -> Reply:
        return summed(calls, lambda: self._time_one(evaluation))

    def _time_one(self, evaluation: Evaluation) -> Reply:
        times = super().time(1, evaluation)
        if self.case.own_times:
            times["wall_s"], times["cpu_s"] = self.case.own_times()
        return times

    def _runs(self, calls: int, evaluation: Evaluation) -> Iterator[Callable[[], object]]:
        return (self._prepared(1, evaluation) for _ in range(calls))

    def before_dry_run(self) -> None:
        from ..guards import DryRun

        # Such a call may change its data. `repeats` has seen whether the set-up renews it.
        self.watched = DryRun(self.function, tuple)
        self.watched.arguments = self._arguments()


Measure = Callable[[Case], None]


class Skipped(Exception):
    """The benchmark does not apply here, by its own account."""


class Failed(Exception):
    """The framework's own report of a failure."""


class Suite(Protocol):
    """But for `files`, these are the reply to `Discover`."""

    names: list[str]
    # The files that hold benchmarks.
    files: set[str]
    broken: dict[str, str]
    homes: dict[str, str]
    left_out: dict[str, str]
    options: list[str]

    def run(self, name: str, measure: Measure | None) -> None:
        """Sets a benchmark up, has it measured or else calls it once, and tears it down."""

    def shared(self, name: str) -> set[str]:
        """Names the set-up that this benchmark may share with others, and that then runs only once."""

    def forget(self) -> None:
        """Tears down what is kept for the next benchmark."""
