"""Workers for callables that live in this process, and so cannot be loaded into a fresh interpreter."""

import contextlib
import json
import os
import select
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NoReturn

# A fork then has the checks loaded already.
from . import _compare_guards, _compare_lazy, _compare_output, _native  # noqa: F401
from ._compare_worker import Session, failure, serve

# What these hold is invalid in a fork, whether or not they have started a thread.
_UNFORKABLE = ("libOpenCL", "libcuda.", "libamdhip", "libze_loader", "libvulkan", "libmpi", "libjvm")


class Host:
    """Answers the Rust core's requests for one side."""

    description: str

    def __init__(self, session: Session) -> None:
        self.session = session

    def start(self) -> None:
        """Begins a round."""

    def ask(self, request: str, limit: float | None) -> str | None:
        """The reply, or None after `limit` seconds."""
        raise NotImplementedError

    def stop(self) -> None:
        """Ends a round, if one has begun."""

    def answer(self, request: str, **fields: Any) -> object:
        return getattr(self.session, request)(**fields)


def best_host() -> type[Host]:
    """Forks where that is safe."""
    maps = Path("/proc/self/maps").read_text(errors="replace")
    if threading.active_count() > 1 or any(name in maps for name in _UNFORKABLE):
        return ThisProcess
    if not _is_only_thread() and "openblas" in maps:
        # OpenBLAS ends its threads before a fork, so one that does nothing shows whether others remain.
        if (pid := _fork()) == 0:
            os._exit(0)
        _reap(pid)
        time.sleep(0.005)
    return Forks if _is_only_thread() else ThisProcess


def _is_only_thread() -> bool:
    return len(os.listdir("/proc/self/task")) == 1


def _fork() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def _reap(pid: int) -> int | None:
    with contextlib.suppress(ChildProcessError):
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return None


class Forks(Host):
    """A fresh fork for every round. All sides start from the same memory, and this process stays as it is."""

    description = "fresh forks"
    pid = 0

    def start(self) -> None:
        self.channel, theirs = socket.socketpair()
        with theirs:
            self.pid = _fork()
            if self.pid == 0:
                self._work(theirs.detach())

    def _work(self, channel: int) -> NoReturn:
        try:
            os.setpgid(0, 0)
            _native.end_with_parent()
            self.channel.close()
            # Holding the old streams keeps them from flushing what this process had not yet written.
            self.streams = sys.stdout, sys.stderr
            sys.stdout = sys.stderr = open(os.devnull, "w+")  # noqa: SIM115
            for descriptor in range(3):
                os.dup2(sys.stdout.fileno(), descriptor)
            serve(channel, self.answer)
        finally:
            os._exit(0)

    def ask(self, request: str, limit: float | None) -> str | None:
        deadline = time.monotonic() + (limit or float("inf"))
        channel = select.poll()
        channel.register(self.channel, select.POLLIN)
        reply = b""
        with contextlib.suppress(ConnectionError):
            self.channel.sendall(request.encode() + b"\n")
            while not reply.endswith(b"\n"):
                if channel.poll(100):
                    reply += (part := self.channel.recv(1 << 16))
                    if not part:
                        break
                elif time.monotonic() > deadline:
                    return None
                elif os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    break
        if reply.endswith(b"\n"):
            return reply.decode()
        code = self._end() or 0
        ending = f"exited with code {code}" if code >= 0 else f"was killed ({signal.strsignal(-code)})"
        raise ChildProcessError(f"its worker {ending}")

    def _end(self) -> int | None:
        for kill in (os.kill, os.killpg):
            with contextlib.suppress(ProcessLookupError):
                kill(self.pid, signal.SIGKILL)
        code, self.pid = _reap(self.pid), 0
        self.channel.close()
        return code

    def stop(self) -> None:
        if self.pid:
            self._end()


class _TimeIsUp(BaseException):
    pass


class ThisProcess(Host):
    """All sides take turns in this process. A function that one side rebinds is rebound for it alone."""

    description = "this process (forking it is unsafe)"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rebound: list[tuple[Any, str, Any, Any]] = []

    def ask(self, request: str, limit: float | None) -> str | None:
        fields = json.loads(request)
        before = self._functions() if fields["request"] == "survey" else []
        for owner, name, _, own in self.rebound:
            _bind(owner, name, own)
        try:
            with _alarm(limit), open(os.devnull, "w") as null, contextlib.redirect_stdout(null):
                return json.dumps(self.answer(**fields))
        except _TimeIsUp:
            return None
        except (Exception, SystemExit) as error:
            return json.dumps(failure(error))
        finally:
            now = [(owner, name, old, _names(owner).get(name, old)) for owner, name, old in before]
            self.rebound += [binding for binding in now if binding[2] is not binding[3]]
            for owner, name, original, _ in self.rebound:
                _bind(owner, name, original)

    def stop(self) -> None:
        _compare_lazy.close_loop()

    def _functions(self) -> list[tuple[Any, str, Any]]:
        """Every function that a module or one of its classes names."""
        modules = [vars(module) for module in list(sys.modules.values()) if type(module) is ModuleType]
        modules.append(getattr(self.session.function, "__globals__", {}))
        values = (value for names in modules for value in list(names.values()))
        owners = {id(owner): owner for owner in [*modules, *(v for v in values if issubclass(type(v), type))]}
        return [
            (owner, name, value)
            for owner in owners.values()
            for name, value in list(_names(owner).items())
            if type(value) is FunctionType
        ]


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
