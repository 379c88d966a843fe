"""Runs a whole test for each call, where its input cannot be put back, as from native code or a database."""

import contextlib
import gc
import hashlib
import tempfile
from collections.abc import Callable
from typing import Any, TypeVar

from .. import lazy
from ..clock import time
from ..protocol import Evaluation, Finding, Reply
from ..session import Session, seeded_if
from .case import Case, Failed, Suite, summed
from .repeats import Probe, probed

# After a set-up, the processor's caches are cold and the input's pages may be untouched.
_FACTOR, _SLACK_S = 3, 200e-6
# A shared fixture may be slow to set up again, so that takes stronger signs.
_SHARED_FACTOR = 8
_COLD_FACTOR = 2

T = TypeVar("T")


class Afresh:
    """One benchmark, set up anew for each use."""

    def __init__(self, suite: Suite, name: str, with_shared: bool, is_seeded: bool = False) -> None:
        self.suite, self.name, self.with_shared, self.is_seeded = suite, name, with_shared, is_seeded

    def use(self, act: Callable[[Case], T]) -> T:
        results: list[T] = []
        if self.with_shared:
            self.suite.forget()
        try:
            with seeded_if(self.is_seeded):
                self.suite.run(self.name, lambda case: results.append(act(case)))
        except Failed:
            # The rest of the test finds its input used up.
            if not results:
                raise
        return results[0]


class AfreshSession(Session):
    def __init__(self, afresh: Afresh) -> None:
        self.afresh = afresh

    def _ask(self, act: Callable[[Session], T]) -> T:
        return self.afresh.use(lambda case: act(case._replace(prepare=case.next_call).session()))

    def time(self, calls: int, evaluation: Evaluation) -> Reply:
        return summed(calls, lambda: self._ask(lambda session: session.time(1, evaluation)))

    def before_dry_run(self) -> None:
        pass

    def dry_run(self) -> Evaluation:
        def whole(session: Session) -> tuple[Evaluation, Reply]:
            session.before_dry_run()
            return session.dry_run(), session.after_dry_run()

        evaluation, self.findings = self._ask(whole)
        return evaluation

    def after_dry_run(self) -> Reply:
        return self.findings

    def output(self, path: str, ignore_order: bool) -> Reply:
        return self._ask(lambda session: session.output(path, ignore_order))

    def count(self, evaluation: Evaluation) -> Reply:
        return self._ask(lambda session: session.count(evaluation))

    def record(self, calls: int, evaluation: Evaluation) -> None:
        for _ in range(calls):
            self._ask(lambda session: session.record(1, evaluation))


def _call_s(case: Case) -> float:
    start = time.perf_counter()
    lazy.force(case.call())
    return float(time.perf_counter() - start)


def _is_more_than_cold(case: Case) -> bool:
    """pytest's own work empties the processor's caches. So does a collection, before the second call."""
    first_s = _call_s(case)
    gc.collect()
    return first_s > _COLD_FACTOR * _call_s(case)


def _digest(result: Any) -> bytes:
    from ..output import write_output

    with tempfile.NamedTemporaryFile() as file:
        write_output(result, file.name)
        return hashlib.file_digest(file, "sha256").digest()


def _answers_alike(case: Case) -> bool:
    """A call that gives the same answer sooner has kept it. One with no answer has changed its input."""
    first = case.call()
    return first is not None and lazy.evaluation(first) == "plain" and _digest(first) == _digest(case.call())


def finding(suite: Suite, name: str, probe: Probe) -> Reply | None:
    """Whether a new set-up brings back the work of the first call, which mere warming up would not."""
    steady_s = probe.steady_s
    least_s = 0.0 if steady_s is None else _FACTOR * steady_s + _SLACK_S
    if probe.case.prepare or probe.first_s < least_s:
        return None
    may_be_shared = not probe.has_warmed_up and probe.first_s > _SHARED_FACTOR * (steady_s or 0) + least_s
    for with_shared in [False, True][: 1 + may_be_shared]:
        afresh, readings = Afresh(suite, name, with_shared), list[float]()
        with contextlib.suppress(Exception):
            # Noise only ever adds.
            while len(readings) < 3 and min(readings, default=least_s) >= least_s:
                readings.append(afresh.use(_call_s))
            if min(readings) < least_s:
                continue
            found: Finding = "shared_setup" if with_shared else "setup"
            if steady_s is None:
                return probed(found)
            if any(afresh.use(_is_more_than_cold) for _ in range(2)):
                return probed("cache" if afresh.use(_answers_alike) else found, min(readings) / steady_s)
    return None
