"""The stand-in for a worker where the process that called `tare.compare` cannot be forked."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from . import lazy, protocol
from .server import Server, failure
from .session import Session


class _TimeIsUp(BaseException):
    pass


class InProcess:
    """All sides take turns in this process. A function that one side rebinds is rebound for it alone."""

    def __init__(self, session: Session) -> None:
        self.function = session.function
        self.server = Server(session)
        self.rebound: list[tuple[Any, str, Any, Any]] = []

    def ask(self, line: str, limit: float | None) -> str | None:
        """The reply, or None after `limit` seconds."""
        request = protocol.decode(line)
        before = self._functions() if request.name == "dry_run" else []
        for owner, name, _, own in self.rebound:
            _bind(owner, name, own)
        try:
            with _alarm(limit), open(os.devnull, "w") as null, contextlib.redirect_stdout(null):
                return protocol.encode(self.server.answer(request))
        except _TimeIsUp:
            return None
        except (Exception, SystemExit) as error:
            return failure(error)
        finally:
            for owner, functions in before:
                names = _names(owner)
                self.rebound += [
                    (owner, name, old, new)
                    for name, old in functions.items()
                    if (new := names.get(name, old)) is not old
                ]
            for owner, name, original, _ in self.rebound:
                _bind(owner, name, original)

    def stop(self) -> None:
        lazy.close_loop()

    def _functions(self) -> list[tuple[Any, dict[str, Any]]]:
        """Each module and each of its classes, with the functions that it names."""
        modules = [vars(module) for module in list(sys.modules.values()) if type(module) is ModuleType]
        modules.append(getattr(self.function, "__globals__", {}))
        values = (value for names in modules for value in list(names.values()))
        owners = {id(owner): owner for owner in [*modules, *(v for v in values if issubclass(type(v), type))]}
        return [(owner, functions) for owner in owners.values() if (functions := _functions_of(owner))]


def _functions_of(owner: Any) -> dict[str, Any]:
    # Another thread may add a name. A tuple for each would set off the garbage collector over and over.
    return {name: value for name, value in _names(owner).copy().items() if type(value) is FunctionType}


def _names(owner: Any) -> Any:
    return owner if type(owner) is dict else vars(owner)


def _bind(owner: Any, name: str, value: Any) -> None:
    if type(owner) is dict:
        owner[name] = value
    else:
        setattr(owner, name, value)


@contextlib.contextmanager
def _alarm(limit: float | None) -> Iterator[None]:
    """Interrupts Python code after `limit` seconds, unless the program needs the alarm itself."""
    is_main = threading.current_thread() is threading.main_thread()
    if limit is None or not is_main or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield
        return

    def interrupt(*_: object) -> NoReturn:
        raise _TimeIsUp

    handler = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, limit)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
