"""`tare.compare` and `tare.bench`."""

import functools
import json
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from . import _native
from ._worker.forks import Forks, can_fork
from ._worker.in_process import InProcess
from ._worker.session import Session

Verdict = Literal["faster", "slower", "same", "inconclusive", "refused"]
Output = Literal["identical", "close", "different", "unstable", "unchecked"]
Function = Callable[..., object]
Arguments = Callable[[], tuple[Any, ...]]


class Comparison:
    """The result of `compare` or `bench`. Print it for the report.

    The attributes are the fields of the JSON report. What was not measured or judged is None.
    """

    def __init__(self, saved: "_native.SavedComparison") -> None:
        self._saved = saved
        [fields] = self.to_dict()["comparisons"]
        self.verdict: Verdict | None = fields.get("verdict")
        self.summary: str | None = fields.get("summary")
        self.ratio: float | None = fields.get("ratio")
        self.ratio_low: float | None = fields.get("ratio_low")
        self.ratio_high: float | None = fields.get("ratio_high")
        self.total_ratio: float | None = fields.get("total_ratio")
        self.gap_closed: float | None = fields.get("gap_closed")
        self.output: Output | None = fields.get("output")
        self.rounds: int = fields["rounds"]
        self.variants: list[dict[str, Any]] = fields["variants"]
        self.warnings: list[dict[str, str]] = fields["warnings"]

    def report(self, format: Literal["text", "markdown", "json", "html"] = "text") -> str:
        """The report, as `tare report` gives it."""
        return self._saved.render(format, shutil.get_terminal_size().columns).decode()

    def to_dict(self) -> dict[str, Any]:
        """The JSON report, parsed."""
        document: dict[str, Any] = json.loads(self.report("json"))
        return document

    def save(
        self,
        path: str | os.PathLike[str] | None = None,
        format: Literal["tare", "text", "markdown", "json", "html"] | None = None,
    ) -> Path:
        """Saves the result for `tare report` and returns the file's path.

        A folder gets a file with a unique name; the default is `.tare/`. A name such as `report.html`
        implies that format.
        """
        return self._saved.save(path, format)

    def __str__(self) -> str:
        return self.report().rstrip("\n")

    def __repr__(self) -> str:
        return f"<tare.Comparison: {self.summary or 'print it for the times'}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return self._saved.notebook_cell()


def compare(
    old: Function,
    new: Function,
    reference: Function | None = None,
    args: Arguments | None = None,
    budget: float = 30,
    *,
    margin: float = 2,
    rtol: float = 0,
    atol: float = 0,
    ignore_order: bool = False,
    check: bool = True,
    names: Sequence[str] = (),
    runs: int | None = None,
    warmup: int | None = None,
    round_calls: int | None = None,
    timeout: float | None = None,
) -> Comparison:
    """Is `new` faster than `old`, and does it return the same?

    Every round runs in fresh forks of this process, so the calls' side effects do not reach it. Where forking
    is unsafe (other threads, as in a notebook; OpenCL, CUDA or MPI), the sides take turns in this process.

    Args:
        old, new: Any callables. Lazy results are forced inside the clock.
        reference: A third callable to catch up with, for `gap_closed`.
        args: Returns a tuple of fresh arguments for every call, outside the clock.
        budget: Seconds to spend at most; a clear result comes sooner.
        margin: The smallest difference that matters, in percent.
        rtol, atol: The relative and absolute difference to tolerate in numbers.
        ignore_order: Whether the rows of data frames may come in any order.
        check: Whether to compare what the sides return. A difference gives the verdict "refused".
        names: What the report calls the sides.
        runs: Exactly this many rounds, in place of the budget.
        warmup, round_calls: Untimed and timed calls of each side in a round.
        timeout: Seconds that one call may take.

    Raises:
        RuntimeError: A side raised an exception or crashed. The message has its traceback.
        TimeoutError: A call took longer than `timeout`.
    """
    tolerance = (rtol, atol) if check else None
    options = _Options(
        True, budget, margin, tolerance, runs, warmup, round_calls, timeout, bool(ignore_order)
    )
    return _measure([old, new] if reference is None else [old, new, reference], args, names, options)


def bench(
    *functions: Function,
    args: Arguments | None = None,
    budget: float = 30,
    margin: float = 2,
    names: Sequence[str] = (),
    runs: int | None = None,
    warmup: int | None = None,
    round_calls: int | None = None,
    timeout: float | None = None,
) -> Comparison:
    """Times one or more callables as `compare` does, without an output check or a verdict."""
    if not functions:
        raise TypeError("bench needs at least one callable")
    return _measure(
        functions, args, names, _Options(False, budget, margin, None, runs, warmup, round_calls, timeout)
    )


class _Options(NamedTuple):
    """The options as they were given. The extension checks them against the command's limits."""

    judge: bool
    budget: float
    margin: float
    tolerance: tuple[float, float] | None
    runs: int | None
    warmup: int | None
    round_calls: int | None
    timeout: float | None
    ignore_order: bool = False


def _measure(
    functions: Sequence[Function], args: Arguments | None, names: Sequence[str], options: _Options
) -> Comparison:
    for function in functions:
        if not callable(function):
            kind = type(function).__name__
            raise TypeError(
                f"a side must be callable, not {kind}: pass `f` or `lambda: f(x)`, and not `f(x)`"
            )
    if args is not None and not callable(args):
        raise TypeError(
            "args must be a callable that returns a tuple of fresh arguments, as `lambda: (data,)`"
        )
    if isinstance(names, str) or len(names) > len(functions):
        raise ValueError(f"names must be a list of at most {len(functions)} names")
    titles = [*map(str, names), *map(_name, functions[len(names) :])]
    forks = can_fork()
    executors = [(Forks if forks else InProcess)(Session(function, args)) for function in functions]
    sides = list(zip(titles, executors, strict=True))
    return Comparison(_native.measure_callables(sides, forks, options, sys.version.split()[0]))


def _name(function: Any) -> str:
    if isinstance(function, functools.partial):
        return f"partial({_name(function.func)})"
    name = str(getattr(function, "__qualname__", type(function).__name__)).rpartition("<locals>.")[2]
    return f"<lambda> on line {function.__code__.co_firstlineno}" if name == "<lambda>" else name
