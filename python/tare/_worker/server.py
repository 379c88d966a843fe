"""Answers requests. Starting, waiting for and ending a worker are the business of `crates/bench`."""

import os
import sys
from collections.abc import Iterator

from . import protocol
from .session import LOOP_FILE, Session, seeded_if


class Channel:
    """The requests as they come. It stays open until the worker ends."""

    def __init__(self, descriptor: int) -> None:
        self.pid = os.getpid()
        self.requests, self.replies = (os.fdopen(descriptor, mode, closefd=False) for mode in ("rb", "wb"))

    def __iter__(self) -> Iterator[protocol.Request]:
        return map(protocol.decode, self.requests)

    def reply(self, reply: str) -> None:
        if os.getpid() != self.pid:
            os._exit(0)  # The callable forked, and its child came back here.
        self.replies.write(reply.encode() + b"\n")
        self.replies.flush()


class Server:
    """Puts each request to the callable that was loaded last."""

    def __init__(self, session: Session | None = None, checks: bool = False) -> None:
        self.session = session
        self.checks = checks

    def answer(self, request: protocol.Request) -> object:
        if request.name == "load":
            # A module may draw its data, or a model's weights, as it is imported.
            with seeded_if(self.checks, is_loading=True):
                self.session = Session.load(**request.fields)
            return {"python": sys.version.split()[0]}
        assert self.session, "no callable is loaded"
        return getattr(self.session, request.name)(**request.fields)

    def serve(self, descriptor: int) -> None:
        """Answers until the other end closes the channel."""
        channel = Channel(descriptor)
        if request := self.serve_until(channel, "find", "discover"):
            from .suites import bytecode

            bytecode.keep()
            from .suites.serving import serve

            serve(channel, request)

    def serve_until(self, channel: Channel, *names: str) -> protocol.Request | None:
        """Answers until a request of one of these names comes, which it returns unanswered."""
        for request in channel:
            if request.name in names:
                return request
            try:
                reply = protocol.encode(self.answer(request))
            except BaseException as error:
                reply = failure(error)
            channel.reply(reply)
        return None


def failure(error: BaseException) -> str:
    return protocol.encode_failure(traceback_of(error))


def traceback_of(error: BaseException) -> str:
    """Less the frames that belong to tare or to importing."""
    import traceback

    report = traceback.TracebackException.from_exception(error)
    hidden = (os.path.dirname(__file__) + os.sep, LOOP_FILE, "<frozen importlib")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(hidden)]
    return "".join(report.format())


def main(checks: bool) -> None:
    """A fresh interpreter's work, with the channel as its stdin."""
    channel = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if checks:
        # Before the user's folder can hide the standard library's modules.
        from . import guards, output  # noqa: F401
    # The current folder goes where the worker's own was, as with `python -m`.
    sys.path[0] = os.getcwd()
    Server(checks=checks).serve(channel)
    threading = sys.modules.get("threading")
    if threading and threading.active_count() > 1:
        # The interpreter would wait for the callable's threads.
        sys.modules["atexit"]._run_exitfuncs() if "atexit" in sys.modules else None
        os._exit(0)
