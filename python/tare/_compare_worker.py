"""Calls one side's callable as the Rust core asks. Requests and replies are lines of JSON.

Every round starts this afresh, so what only the checks need is imported late.
"""

import gc
import json
import os
import resource
import sys
import time
from collections.abc import Callable
from itertools import repeat
from keyword import iskeyword
from typing import Any

from . import _compare_lazy as lazy

Reply = dict[str, Any]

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


class Session:
    """One side's callable. Each public method answers the request of its name."""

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
        self.loops: dict[str, Callable[..., Any]] = {}

    def _arguments(self) -> tuple[Any, ...]:
        arguments = self.make_arguments(**self.keywords) if self.make_arguments else ()
        if not isinstance(arguments, tuple):
            kind = type(arguments).__name__
            raise TypeError(f"args must return a tuple of arguments, not a {kind}: write `return (value,)`")
        return arguments

    def _prepared(self, calls: int, forcing: str) -> Callable[[], tuple[int, int]]:
        """What makes the calls and gives their wall and CPU nanoseconds. Their arguments are made now."""
        awaits = "await" in forcing
        if forcing not in self.loops:
            values = {f"value{number}": value for number, value in enumerate(self.call_keywords.values())}
            are_names = all(name.isidentifier() and not iskeyword(name) for name in self.call_keywords)
            named = ", ".join(
                map(("{}={}" if are_names else "**{{{!r}: {}}}").format, self.call_keywords, values)
            )
            statement = forcing.format(f"call({'*arguments' if self.make_arguments else named})")
            source = _LOOP.format(kind="async def" if awaits else "def", statement=statement)
            scope = {"wall": time.perf_counter_ns, "cpu": time.process_time_ns, **values}
            scope |= {"force": lazy.force, "drain": lazy.drain}
            exec(compile(source, LOOP_FILE, "exec"), scope)
            self.loops[forcing] = scope["timed_calls"]
        loop = self.loops[forcing]
        items = [self._arguments() for _ in range(calls)] if self.make_arguments else repeat(None, calls)
        return lambda: lazy.wait(loop(self.function, items)) if awaits else loop(self.function, items)

    def time(self, calls: int, forcing: str) -> Reply:
        start = time.perf_counter()
        run = self._prepared(calls, forcing)
        arguments_s = time.perf_counter() - start if self.make_arguments else 0
        before = _usage()
        wall_ns, cpu_ns = run()
        children_s, system_s, blocks = (
            after - earlier for earlier, after in zip(before, _usage(), strict=True)
        )
        times = {"wall_s": wall_ns / 1e9, "cpu_s": cpu_ns / 1e9 + children_s, "system_s": system_s}
        return {**times, "disk_bytes": int(blocks) * 512, "arguments_s": arguments_s}

    def before_survey(self) -> None:
        from ._compare_guards import Survey

        self.surveyed = Survey(self.function, self._arguments)

    def survey(self) -> str:
        """Makes the call that the guards watch, and tells how its result is forced."""
        with self.surveyed.code:
            return lazy.forcing(self.function(*self.surveyed.arguments, **self.call_keywords))

    def after_survey(self) -> Reply:
        findings = self.surveyed.findings()
        del self.surveyed
        return findings

    def output(self, path: str) -> Reply:
        from ._compare_guards import seeded
        from ._compare_output import write_output

        with seeded():
            arguments = self._arguments()
        return {"opaque": write_output(self.function(*arguments, **self.call_keywords), path)}

    def count(self, forcing: str) -> Reply:
        """The kernel's figures for one call."""
        import ctypes

        run = self._prepared(1, forcing)
        gc.collect()
        # Memory that the warm-up left with the allocator would be used again without a rise.
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
        is_reset = _reset_peak()
        resident = _proc("status")[0].get("VmRSS")
        before, own_bytes = _proc("io")
        run()
        after = _proc("io")[0]
        peak = _proc("status")[0].get("VmHWM")
        reply: Reply = {"max_rss_bytes": peak and peak * 1024}
        if is_reset and peak and resident:
            reply["used_bytes"] = max(peak - resident, 0) * 1024
        if before and after:
            rise = {name: after[name] - before[name] for name in before}
            reply |= {"reads": rise["syscr"] - 1, "read_bytes": rise["rchar"] - own_bytes}
            reply |= {"writes": rise["syscw"], "written_bytes": rise["wchar"]}
        return reply

    def record(self, calls: int, forcing: str) -> Reply:
        """Makes calls that tare's agent sees, and nothing else."""
        import ctypes

        agent = ctypes.PyDLL(None)
        resume, pause = (getattr(agent, f"tare_agent_{name}", int) for name in ("resume", "pause"))
        run = self._prepared(calls, forcing)
        resume()
        try:
            run()
        finally:
            pause()
        return {}


def _usage() -> tuple[float, float, float]:
    """The CPU time of children, and the system time and disk blocks of all."""
    own, children = resource.getrusage(resource.RUSAGE_SELF), resource.getrusage(resource.RUSAGE_CHILDREN)
    children_s = children.ru_utime + children.ru_stime
    return children_s, own.ru_stime + children.ru_stime, own.ru_inblock + children.ru_inblock


def _proc(name: str) -> tuple[dict[str, int], int]:
    """The numbers in a file of /proc/self, and its length. It takes exactly one read."""
    try:
        with open(f"/proc/self/{name}", "rb", buffering=0) as file:
            text = file.read(8192)
    except OSError:
        return {}, 0
    rows = [line.split() for line in text.decode(errors="replace").splitlines()]
    return {row[0][:-1]: int(row[1]) for row in rows if row[1:] and row[1].isdecimal()}, len(text)


def _reset_peak() -> bool:
    try:
        with open("/proc/self/clear_refs", "w") as file:
            file.write("5")
    except OSError:
        return False
    return True


def failure(error: BaseException) -> Reply:
    """The traceback, without the frames that belong to tare or to importing."""
    import traceback

    report = traceback.TracebackException.from_exception(error)
    hidden = (os.path.join(os.path.dirname(__file__), "_compare_"), LOOP_FILE, "<frozen importlib")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(hidden)]
    return {"error": "".join(report.format()).encode(errors="backslashreplace").decode()}


def serve(channel: int, answer: Callable[..., object]) -> None:
    """Answers requests until the other end closes the channel."""
    pid = os.getpid()
    with open(channel, "rb") as requests, open(channel, "wb", closefd=False) as replies:
        for line in requests:
            try:
                reply = answer(**json.loads(line))
            except BaseException as error:
                reply = failure(error)
            if os.getpid() != pid:
                os._exit(0)  # The callable forked, and its child came back here.
            replies.write(json.dumps(reply).encode() + b"\n")
            replies.flush()


def main() -> None:
    """The worker that the command starts, with the channel as its stdin."""
    from ._compare_target import keywords_for, load, prepare_path

    channel = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sessions: list[Session] = []

    def start(
        target: str, arguments: str | None, keywords: list[tuple[str, str, bool]], checks: bool
    ) -> Reply:
        if checks:
            # Before the user's folder can hide the standard library's modules.
            from . import _compare_guards, _compare_output  # noqa: F401
        prepare_path()
        function, make_arguments = load(target), load(arguments) if arguments else None
        sessions.append(Session(function, make_arguments, keywords_for(make_arguments or function, keywords)))
        return {"python": sys.version.split()[0]}

    serve(channel, lambda request, **fields: (getattr(sessions[0], request) if sessions else start)(**fields))
    threading = sys.modules.get("threading")
    if threading and threading.active_count() > 1:
        # The interpreter would wait for the callable's threads.
        sys.modules["atexit"]._run_exitfuncs() if "atexit" in sys.modules else None
        os._exit(0)
