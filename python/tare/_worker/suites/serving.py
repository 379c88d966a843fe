"""Answers the requests about a suite. Those about an open benchmark go to an ordinary `Server`."""

import contextlib
import os
import sys
from typing import TYPE_CHECKING

from .. import protocol
from ..server import Channel, Server, failure, traceback_of
from ..session import Session
from .case import Case, Failed, Skipped, Suite

if TYPE_CHECKING:
    from .reach import Reach


def serve(channel: Channel, request: protocol.Find | protocol.Discover) -> None:
    try:
        if isinstance(request, protocol.Find):
            from .pytest_files import find

            return channel.reply(protocol.encode(find(request)))
        reach = None
        if request.changes:
            from .reach import Reach

            reach = Reach(request.changes)
        if request.framework == "asv":
            from .asv_suite import AsvSuite

            _answer(channel, request, AsvSuite(request, reach), reach)
        else:
            from . import pytest_suite

            pytest_suite.run(request, reach, lambda suite: _answer(channel, request, suite, reach))
    except Exception as error:
        channel.reply(failure(error))


def _answer(channel: Channel, discover: protocol.Discover, suite: Suite, reach: "Reach | None") -> None:
    found = protocol.Discovered(
        python=sys.version.split()[0],
        names=suite.names,
        broken=suite.broken,
        homes=suite.homes,
        left_out=suite.left_out,
        options=suite.options,
        may_be_reached=not reach or reach.is_possible(),
    )
    channel.reply(protocol.encode(found))
    for request in channel:
        try:
            reply: protocol.Reply = None
            match request:
                case protocol.Try(name):
                    reply = _try(suite, name, reach)
                case protocol.Probe(name):
                    reply = _probe(suite, name, discover.root)
                case protocol.Open():
                    _open(channel, suite, request, discover)
                case protocol.AfterTries():
                    assert reach, "nothing was watched"
                    reply = reach.verdicts(suite)
            channel.reply(protocol.encode(reply))
        except (Failed, Skipped) as error:
            channel.reply(protocol.encode_failure(str(error)))
        except BaseException as error:
            channel.reply(failure(error))


def _try(suite: Suite, name: str, reach: "Reach | None") -> protocol.Tried:
    """Runs a benchmark as a plain test, with one call."""
    try:
        with reach.noting(name) if reach else contextlib.nullcontext():
            suite.run(name, None)
    except Skipped as reason:
        return protocol.Tried(skipped=str(reason))
    return protocol.Tried(skipped=None)


def _probe(suite: Suite, name: str, root: str) -> protocol.Probed:
    from . import afresh
    from .repeats import Probe, probed

    found, probes = probed(None), list[Probe]()

    def measure(case: Case) -> None:
        if not case.own_times:
            probe = Probe(case, root)
            afterwards.callback(probe.restore)
            found.update(probe.finding())
            probes.append(probe)

    # A failure that is the benchmark's own will show when it is timed.
    with contextlib.suppress(Exception), contextlib.ExitStack() as afterwards:
        suite.run(name, measure)
    if probes and found["finding"] in (None, "idle"):
        return afresh.finding(suite, name, probes[0]) or found
    return found


def _serve(channel: Channel, session: Session) -> None:
    channel.reply(protocol.encode(None))
    if Server(session).serve_until(channel, protocol.Close) is None:
        os._exit(0)


def _open(channel: Channel, suite: Suite, request: protocol.Open, discover: protocol.Discover) -> None:
    """Replies to `Open` from inside the benchmark, and returns when it is time to reply to `Close`."""
    if request.renewal in ("setup", "shared_setup"):
        from .afresh import Afresh, AfreshSession

        afresh = Afresh(suite, request.name, request.renewal == "shared_setup", is_seeded=discover.checks)
        return _serve(channel, AfreshSession(afresh))
    is_closed = False

    def measure(case: Case) -> None:
        nonlocal is_closed
        if request.renewal:
            from .repeats import Renewed

            renewed = Renewed(case, request.renewal, discover.root)
            # For the rest of the test, and then for the next benchmark.
            afterwards.callback(renewed.restore)
            case = renewed.case
        _serve(channel, case.session())
        is_closed = True
        if request.renewal:
            renewed.restore()

    if discover.checks:
        from ..seeds import seeded
    try:
        with seeded() if discover.checks else contextlib.nullcontext(), contextlib.ExitStack() as afterwards:
            suite.run(request.name, measure)
    except Exception as error:
        # The test's own assertions were tried once, and need not hold after thousands of calls.
        if not is_closed:
            raise Failed(str(error) if isinstance(error, Failed | Skipped) else traceback_of(error)) from None
