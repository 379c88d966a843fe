"""Sees which Python code an untimed call runs.

It imports nothing from this package: it is also the `sitecustomize` of the programs that `--rev` checks.
"""

import os
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any


def watch(
    started: Callable[[FrameType], bool], line: Callable[[CodeType, int], None] | None = None
) -> Callable[[], None] | None:
    """Calls `started` when a function first runs and, if that returns true, `line` for its lines.

    Returns what stops it, or nothing where other tools hold every means of watching.
    """
    if sys.version_info < (3, 12):
        return _watch_by_tracing(started, line)
    monitoring = sys.monitoring
    tool = next((tool for tool in (3, 4, 5) if monitoring.get_tool(tool) is None), None)
    if tool is None:
        return None

    def on_start(code: CodeType, _: int) -> object:
        if started(sys._getframe(1)):
            monitoring.set_local_events(tool, code, monitoring.events.LINE)
        return monitoring.DISABLE

    def on_line(code: CodeType, number: int) -> object:
        if line:
            line(code, number)
        return monitoring.DISABLE

    def stop() -> None:
        monitoring.set_events(tool, 0)
        monitoring.register_callback(tool, monitoring.events.PY_START, None)
        monitoring.register_callback(tool, monitoring.events.LINE, None)
        monitoring.free_tool_id(tool)

    monitoring.use_tool_id(tool, "tare compare")
    monitoring.register_callback(tool, monitoring.events.PY_START, on_start)
    monitoring.register_callback(tool, monitoring.events.LINE, on_line)
    monitoring.restart_events()
    monitoring.set_events(tool, monitoring.events.PY_START)
    return stop


def _watch_by_tracing(
    started: Callable[[FrameType], bool], line: Callable[[CodeType, int], None] | None
) -> Callable[[], None] | None:
    # Without lines the profile hook will do, which leaves the trace hook to a second watcher.
    if sys.gettrace() if line else sys.getprofile():
        return None
    hooks: list[Any] = [threading.settrace, sys.settrace] if line else [threading.setprofile, sys.setprofile]
    # Holding the code keeps its id from being used again.
    followed: dict[int, tuple[CodeType, bool]] = {}

    def on_event(frame: FrameType, event: str, _: object) -> Any:
        code = frame.f_code
        if event == "call":
            if id(code) not in followed:
                followed[id(code)] = code, started(frame)
            return on_event if followed[id(code)][1] else None
        if event == "line" and line:
            line(code, frame.f_lineno)
        return on_event

    def install(callback: object = None) -> None:
        for hook in hooks:
            hook(callback)

    install(on_event)
    return install


def _telling_lines(path: str, changed: set[int]) -> set[int]:
    """The lines whose running shows that a changed line took effect."""
    import ast

    with open(path, "rb") as file:
        source = file.read()
    lines = enumerate(source.splitlines(), 1)
    changed = changed & {
        number for number, text in lines if text.strip() and not text.strip().startswith(b"#")
    }
    telling: set[int] = set()
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.stmt):
            continue
        whole = set(range(node.lineno, (node.end_lineno or node.lineno) + 1))
        inner = [child for child in ast.walk(node) if isinstance(child, ast.stmt) and child is not node]
        body = {number for child in inner for number in range(child.lineno, (child.end_lineno or 0) + 1)}
        header = (whole - body) | {node.lineno}
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            # Importing runs `def`, which says nothing of the function. A compiled body never runs as Python.
            decorators = {decorator.lineno for decorator in node.decorator_list}
            names = " ".join(map(ast.unparse, node.decorator_list))
            is_compiled = any(word in names for word in ("jit", "vectorize", "compile", "kernel", "script"))
            if changed & decorators or (is_compiled and changed & whole):
                telling |= decorators
            if changed & header:
                telling |= body
        elif changed & header:
            telling |= header
    return telling


def _report_changed_lines(folder: str) -> None:
    """Leaves a file in `folder` for each fact at once, since a process may end without warning."""
    with open(os.path.join(folder, "changes"), "rb") as file:
        words = [os.fsdecode(word) for word in file.read().split(b"\0")]
    changes = dict(zip(words[::2], words[1::2], strict=False))
    telling: dict[str, set[int]] = {}

    def mark(name: str, text: str = "") -> None:
        try:
            with open(os.path.join(folder, name), "wb") as file:
                file.write(os.fsencode(text))
        except OSError:
            pass  # The check is over, and this process has outlived it.

    def started(frame: FrameType) -> bool:
        name = frame.f_code.co_filename
        if name not in telling:
            path = os.path.realpath(name)
            telling[name] = set()
            if changes.get(path) == "checkout":
                mark("checkout", path)
            elif path in changes:
                changed = set(map(int, changes[path].split()))
                try:
                    telling[name] = _telling_lines(path, changed)
                except (OSError, SyntaxError, ValueError):
                    telling[name] = changed
        return bool(telling[name])

    def line(code: CodeType, number: int) -> None:
        if number in telling.get(code.co_filename, ()):
            mark("ran")
            telling[code.co_filename] = set()

    if watch(started, line):
        mark("watched")


def _run_next_sitecustomize() -> None:
    from importlib import import_module

    own = sys.modules.pop("sitecustomize")
    sys.path.remove(os.path.dirname(__file__))
    try:
        import_module("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = own


if __name__ == "sitecustomize":
    _report_changed_lines(os.path.dirname(__file__))
    _run_next_sitecustomize()
