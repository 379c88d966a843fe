"""One side's callable, and the ways to call it."""

import contextlib
import gc
import resource
from collections.abc import Callable, Iterator
from itertools import repeat
from keyword import iskeyword
from operator import sub
from typing import Any, Self

from . import family, lazy
from .clock import time
from .protocol import Evaluation, Reply
from .target import keywords_for, load

# As in timeit, the loop is compiled around the call, and holds nothing else.
_LOOP = """
{kind} timed_calls(call, items, wall=wall, cpu=cpu):
    cpu_start = cpu()
    start = wall()
    for arguments in items:
        {statement}
    end = wall()
    return end - start, cpu() - cpu_start
"""
LOOP_FILE = "<tare>"
_STATEMENTS = {"plain": "{}", "await": "await {}", "drain": "drain({})", "force": "force({})"}


def seeded_if(is_wanted: bool, is_loading: bool = False) -> contextlib.AbstractContextManager[None]:
    """A worker that only times need not import the generators."""
    if not is_wanted:
        return contextlib.nullcontext()
    from .seeds import seeded

    return seeded(is_loading)


class Session:
    """Each public method answers the request of its name."""

    def __init__(
        self,
        function: Callable[..., Any],
        make_arguments: Callable[..., Any] | None = None,
        keywords: dict[str, Any] | None = None,
    ) -> None:
        self.function = function
        self.make_arguments = make_arguments
        self.keywords = keywords or {}
        self.call_keywords = {} if make_arguments else self.keywords
        self.loops: dict[Evaluation, Callable[..., Any]] = {}

    @classmethod
    def load(cls, target: str, arguments: str | None, keywords: list[tuple[str, str, bool]]) -> Self:
        function, make_arguments = load(target), load(arguments) if arguments else None
        return cls(function, make_arguments, keywords_for(make_arguments or function, keywords))

    def _arguments(self) -> tuple[Any, ...]:
        arguments = self.make_arguments(**self.keywords) if self.make_arguments else ()
        if not isinstance(arguments, tuple):
            kind = type(arguments).__name__
            raise TypeError(f"args must return a tuple of arguments, not a {kind}: write `return (value,)`")
        return arguments

    def _prepared(self, calls: int, evaluation: Evaluation) -> Callable[[], tuple[int, int]]:
        """What makes the calls and gives their wall and CPU nanoseconds. Their arguments are made now."""
        awaits = evaluation == "await"
        if evaluation not in self.loops:
            values = {f"value{number}": value for number, value in enumerate(self.call_keywords.values())}
            are_names = all(name.isidentifier() and not iskeyword(name) for name in self.call_keywords)
            named = ", ".join(
                map(("{}={}" if are_names else "**{{{!r}: {}}}").format, self.call_keywords, values)
            )
            arguments = "*arguments" if self.make_arguments else named
            statement = _STATEMENTS[evaluation].format(f"call({arguments})")
            source = _LOOP.format(kind="async def" if awaits else "def", statement=statement)
            scope = {"wall": time.perf_counter_ns, "cpu": time.process_time_ns, **values}
            scope |= {"force": lazy.force, "drain": lazy.drain}
            exec(compile(source, LOOP_FILE, "exec"), scope)
            self.loops[evaluation] = scope["timed_calls"]
        loop = self.loops[evaluation]
        items = [self._arguments() for _ in range(calls)] if self.make_arguments else repeat(None, calls)
        return lambda: lazy.wait(loop(self.function, items)) if awaits else loop(self.function, items)

    def time(self, calls: int, evaluation: Evaluation) -> Reply:
        start = time.perf_counter()
        run = self._prepared(calls, evaluation)
        arguments_s = time.perf_counter() - start if self.make_arguments else 0
        # Reading about the children takes system time, which is not the call's.
        children_before = family.usage()
        before = _usage()
        wall_ns, cpu_ns = run()
        system_s, disk_bytes = map(sub, _usage(), before)
        children = family.Usage(*(max(rise, 0) for rise in map(sub, family.usage(), children_before)))
        return dict(
            wall_s=wall_ns / 1e9,
            cpu_s=cpu_ns / 1e9 + children.cpu_s,
            system_s=system_s + children.system_s,
            disk_bytes=int(disk_bytes + children.disk_bytes),
            arguments_s=arguments_s,
        )

    def before_dry_run(self) -> None:
        from .guards import DryRun

        self.watched = DryRun(self.function, self._arguments)

    def dry_run(self) -> Evaluation:
        with self.watched.code:
            return lazy.evaluation(self.function(*self.watched.arguments, **self.call_keywords))

    def after_dry_run(self) -> Reply:
        findings = self.watched.findings()
        del self.watched
        return findings

    def output(self, path: str, ignore_order: bool) -> Reply:
        from .output import write_output
        from .seeds import seeded

        with seeded():
            arguments = self._arguments()
        return dict(opaque=write_output(self.function(*arguments, **self.call_keywords), path, ignore_order))

    def count(self, evaluation: Evaluation) -> Reply:
        import ctypes

        run = self._prepared(1, evaluation)
        gc.collect()
        # Memory that the warm-up left with the allocator would be used again without a rise.
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
        is_peak_reset = _reset_peak()
        status, io = _proc("status"), _proc("io")
        run()
        return dict(io=(io, _proc("io")), status=(status, _proc("status")), is_peak_reset=is_peak_reset)

    def record(self, calls: int, evaluation: Evaluation) -> None:
        import ctypes

        agent = ctypes.PyDLL(None)
        resume, pause = (getattr(agent, f"tare_agent_{name}", int) for name in ("resume", "pause"))
        for run in self._runs(calls, evaluation):
            resume()
            try:
                run()
            finally:
                pause()

    def _runs(self, calls: int, evaluation: Evaluation) -> Iterator[Callable[[], object]]:
        yield self._prepared(calls, evaluation)


def _usage() -> tuple[float, float]:
    """This process's system time, and the bytes that it has read from disk."""
    own = resource.getrusage(resource.RUSAGE_SELF)
    return own.ru_stime, own.ru_inblock * 512


def _proc(name: str) -> str:
    """A file of /proc/self. It takes exactly one read, which tare subtracts."""
    try:
        with open(f"/proc/self/{name}", "rb", buffering=0) as file:
            return file.read(8192).decode(errors="replace")
    except OSError:
        return ""


def _reset_peak() -> bool:
    try:
        with open("/proc/self/clear_refs", "w") as file:
            file.write("5")
    except OSError:
        return False
    return True
