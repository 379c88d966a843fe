"""Sees whether a benchmark's later calls still do the work of its first, and makes them if they do not."""

import contextlib
import functools
import gc
import hashlib
import re
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from .. import lazy
from ..clock import time
from ..protocol import Finding, Renewal, Reply
from ..trace import watch
from .case import Case
from .state import State, is_project_file

# The fastest of so many calls counts, or of as many as fit into the time.
_MOST_CALLS, _TIME_S = 7, 0.15
# A call on restored input must take this much longer, which is more than the processor's cold caches explain.
_INPUT_FACTOR, _INPUT_SLACK_S = 1.3, 2e-6
_CACHE_FACTOR, _CACHE_SLACK_S = 8, 5e-6
# A first call that cannot be repeated is judged by one reading, which holds all kinds of warming up.
_ONCE_FACTOR, _ONCE_LEAST_S, _ITERATOR_LEAST_S = 100, 500e-6, 20e-6


def probed(finding: Finding | None, factor: float | None = None) -> Reply:
    return dict(finding=finding, factor=factor, later_code=None, once_s=None)


class Renewed:
    """Before each call, puts back what the first one changed."""

    def __init__(self, case: Case, renewal: Renewal, root: str) -> None:
        self.original, self.renewal, self.root = case, renewal, root
        self.case = case._replace(prepare=self._prepare)
        self.state: State | None = None

    def _prepare(self) -> Callable[[], Any]:
        if self.state:
            self.state.compare()
        call = self.original.next_call()
        if self.state:
            self.restore()
        else:
            self.state = State(call, self.root)
        return call

    def restore(self) -> None:
        if self.state:
            self.state.compare()
            self.state.restore(self.state.used if self.renewal == "caches" else ())


def _lookup_s() -> float:
    """What a call that only hits a cache takes on this machine."""
    cached = functools.cache(abs)
    readings = []
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(100):
            (lambda: cached(1))()
        readings.append(time.perf_counter() - start)
    return float(min(readings) / 100)


def _fingerprint(code: CodeType) -> object:
    constants = [_fingerprint(value) if isinstance(value, CodeType) else value for value in code.co_consts]
    # A set's order differs between processes.
    return code.co_code, code.co_names, [value for value in constants if not isinstance(value, frozenset)]


def _watched(call: Callable[[], Any], started: Callable[[FrameType], bool]) -> None:
    stop = watch(started)
    try:
        lazy.force(call())
    finally:
        if stop:
            stop()


def _warmed() -> tuple[int, set[object]]:
    """A full cache of patterns keeps its length."""
    return len(sys.modules), set(getattr(re, "_cache", ()))


class Probe:
    """Makes the first calls of a benchmark in a process."""

    def __init__(self, case: Case, root: str) -> None:
        self.case, self.root = case, root
        call = case.next_call()
        self.state, warmed = State(call, root), _warmed()
        # A full collection of pytest's own objects would pass for the call's work.
        gc.freeze()
        start, cpu_start = time.perf_counter(), time.thread_time()
        result = call()
        self.first_cpu_s = time.thread_time() - cpu_start
        self.is_lazy = lazy.evaluation(result) != "plain"
        self.first_s = time.perf_counter() - start
        gc.unfreeze()
        self.has_warmed_up = warmed != _warmed()
        self.state.compare()
        # What a later call takes with all put back that can be. Missing if it fails.
        self.steady_s: float | None = None

    def restore(self) -> None:
        """The next benchmark may share the data."""
        self.state.restore(self.state.filled)

    def _call_s(self, before: Callable[[], object] = int) -> float:
        call = self.case.next_call()
        before()
        start = time.perf_counter()
        result = call()
        if self.is_lazy:
            lazy.force(result)
        return float(time.perf_counter() - start)

    def _least_s(self, before: Callable[[], object] = int) -> float | None:
        """Missing if a call fails."""
        end, readings = time.perf_counter() + _TIME_S, list[float]()
        with contextlib.suppress(Exception):
            while not readings or (len(readings) < _MOST_CALLS and time.perf_counter() < end):
                readings.append(self._call_s(before))
            return min(readings)
        return None

    def _later_call(self) -> tuple[str, int]:
        """A digest of the project's code that one runs, and how often it hits a cache."""
        seen = set()

        def started(frame: FrameType) -> bool:
            if is_project_file(frame.f_code.co_filename, self.root):
                seen.add(ascii(_fingerprint(frame.f_code)))
            return False

        call = self.case.next_call()
        hits = -sum(cache.cache_info().hits for cache in self.state.used)
        _watched(call, started)
        hits += sum(cache.cache_info().hits for cache in self.state.used)
        return hashlib.sha256(ascii(sorted(seen)).encode()).hexdigest(), hits

    def _builds_anew(self) -> bool:
        """Whether later calls still do work: they make a new result, or run code that the first compiled."""
        results = [self.case.next_call()() for _ in range(2)]
        if results[0] is not results[1] and not isinstance(results[0], int | float):
            return True
        names = set()

        def started(frame: FrameType) -> bool:
            names.add(frame.f_code.co_name)
            return False

        call = self.case.next_call()
        self.state.restore(self.state.used)
        _watched(call, started)
        return "<module>" in names

    def finding(self) -> Reply:
        state = self.state
        later_s = self.steady_s = self._least_s()
        if later_s is None:
            # If it fails on restored input too, the timing will say how.
            return probed("input" if self._least_s(state.restore) else None)
        if self.first_s < _INPUT_FACTOR * later_s and not state.used:
            return probed(None)
        if any(change.is_loss for change in state.changes):
            fresh_s = self._least_s(lambda: state.restore(only_losses=True))
            if not fresh_s or fresh_s > _INPUT_FACTOR * later_s + _INPUT_SLACK_S:
                fresh_s = self._least_s(state.restore)
                if fresh_s and fresh_s > _INPUT_FACTOR * later_s + _INPUT_SLACK_S:
                    return probed("input", fresh_s / later_s)
        if state.changes or state.used:
            fresh_s = self._least_s(lambda: state.restore(state.used))
            self.steady_s = fresh_s or later_s
            if fresh_s and fresh_s > _CACHE_FACTOR * later_s + _CACHE_SLACK_S:
                code, hits = self._later_call()
                lookups = hits + sum(change.added for change in state.changes) * (not hits)
                is_idle = later_s < _lookup_s() * (30 + 10 * lookups) and not self._builds_anew()
                # A cache that the set-up filled may be the very thing to time.
                is_warmed = not (state.filled or (state.changes and not state.used))
                if is_idle or not is_warmed:
                    later_code = code if is_idle and not is_warmed else None
                    return {**probed("cache", fresh_s / later_s), "later_code": later_code}
        is_spent = state.has_iterator and self.first_cpu_s > max(_CACHE_FACTOR * later_s, _ITERATOR_LEAST_S)
        is_once = self.first_cpu_s > max(_ONCE_FACTOR * later_s, _ONCE_LEAST_S) and not self.has_warmed_up
        if (is_spent or is_once) and later_s < _lookup_s() * 50:
            return probed("idle", self.first_cpu_s / later_s)
        once_s = self.first_cpu_s - (self.steady_s or later_s)
        return {**probed(None), "once_s": None if self.has_warmed_up or once_s < later_s else once_s}
