"""Answers the requests about a suite. Those about an open benchmark go to an ordinary `Server`."""

import contextlib
import os
import sys

from .. import protocol
from ..server import Channel, Server, failure, traceback_of
from .case import Case, Failed, Skipped, Suite
from .reach import Reach


def serve(channel: Channel, request: protocol.Discover) -> None:
    reach = Reach(request.changes) if request.changes else None
    try:
        if request.framework == "asv":
            from .asv_suite import AsvSuite

            _answer(channel, AsvSuite(request.paths, reach), reach, request.checks)
        else:
            from . import pytest_suite

            pytest_suite.run(
                request.paths, reach, lambda suite: _answer(channel, suite, reach, request.checks)
            )
    except Exception as error:
        channel.reply(failure(error))


def _answer(channel: Channel, suite: Suite, reach: Reach | None, checks: bool) -> None:
    found = protocol.Discovered(
        python=sys.version.split()[0],
        names=suite.names,
        broken=suite.broken,
        may_be_reached=not reach or reach.is_possible(),
    )
    channel.reply(protocol.encode(found))
    for request in channel:
        try:
            reply: protocol.Reply = None
            match request:
                case protocol.Try(name):
                    reply = _try(suite, name, reach)
                case protocol.Open(name):
                    _open(channel, suite, name, checks)
                case protocol.AfterTries():
                    assert reach, "nothing was watched"
                    reply = reach.verdicts(suite)
            channel.reply(protocol.encode(reply))
        except (Failed, Skipped) as error:
            channel.reply(protocol.encode_failure(str(error)))
        except BaseException as error:
            channel.reply(failure(error))


def _try(suite: Suite, name: str, reach: Reach | None) -> protocol.Tried:
    """Runs a benchmark as a plain test, with one call."""
    try:
        with reach.noting(name) if reach else contextlib.nullcontext():
            suite.run(name, lambda _: None)
    except Skipped as reason:
        return protocol.Tried(skipped=str(reason))
    return protocol.Tried(skipped=None)


def _open(channel: Channel, suite: Suite, name: str, checks: bool) -> None:
    """Replies to `Open` from inside the benchmark, and returns when it is time to reply to `Close`."""
    is_closed = False

    def measure(case: Case) -> None:
        nonlocal is_closed
        channel.reply(protocol.encode(protocol.Opened(can_batch=case.prepare is None)))
        if Server(case.session()).serve_until(channel, protocol.Close) is None:
            os._exit(0)
        is_closed = True

    if checks:
        from ..seeds import seeded
    try:
        with seeded() if checks else contextlib.nullcontext():
            suite.run(name, measure)
    except Exception as error:
        # The test's own assertions were tried once, and need not hold after thousands of calls.
        if not is_closed:
            raise Failed(str(error) if isinstance(error, Failed | Skipped) else traceback_of(error)) from None
