"""Answers the requests about a suite. Those about an open benchmark go to an ordinary `Server`."""

import contextlib
import os
import sys
from typing import TYPE_CHECKING

from .. import protocol
from ..server import Channel, Server, failure, traceback_of
from ..session import Session, seeded_if
from .case import Case, Failed, Skipped, Suite

if TYPE_CHECKING:
    from .reach import Reach


def serve(channel: Channel, first: protocol.Request) -> None:
    try:
        if first.name == "find":
            from .pytest_files import find

            return channel.reply(protocol.encode(find(protocol.Find(**first.fields))))
        request, reach = protocol.Discover(**first.fields), None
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
    found = {field: getattr(suite, field) for field in ("names", "broken", "homes", "left_out", "options")}
    found.update(python=sys.version.split()[0], may_be_reached=not reach or reach.is_possible())
    channel.reply(protocol.encode(found))
    for request, fields in channel:
        try:
            reply = None
            match request:
                case "try":
                    reply = _try(suite, reach, **fields)
                case "probe":
                    reply = _probe(suite, discover.root, **fields)
                case "open":
                    _open(channel, suite, discover, **fields)
                case "after_tries":
                    assert reach, "nothing was watched"
                    reply = reach.verdicts(suite)
            channel.reply(protocol.encode(reply))
        except (Failed, Skipped) as error:
            channel.reply(protocol.encode_failure(str(error)))
        except BaseException as error:
            channel.reply(failure(error))


def _try(suite: Suite, reach: "Reach | None", name: str) -> protocol.Reply:
    """Runs a benchmark as a plain test, with one call."""
    try:
        with reach.noting(name) if reach else contextlib.nullcontext():
            suite.run(name, None)
    except Skipped as reason:
        return {"skipped": str(reason)}
    return {"skipped": None}


def _probe(suite: Suite, root: str, name: str) -> protocol.Reply:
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
    if Server(session).serve_until(channel, "close") is None:
        os._exit(0)


def _open(
    channel: Channel, suite: Suite, discover: protocol.Discover, name: str, renewal: protocol.Renewal | None
) -> None:
    """Replies to `Open` from inside the benchmark, and returns when it is time to reply to `Close`."""
    if renewal in ("setup", "shared_setup"):
        from .afresh import Afresh, AfreshSession

        afresh = Afresh(suite, name, renewal == "shared_setup", is_seeded=discover.checks)
        return _serve(channel, AfreshSession(afresh))
    is_closed = False

    def measure(case: Case) -> None:
        nonlocal is_closed
        if renewal:
            from .repeats import Renewed

            renewed = Renewed(case, renewal, discover.root)
            # For the rest of the test, and then for the next benchmark.
            afterwards.callback(renewed.restore)
            case = renewed.case
        _serve(channel, case.session())
        is_closed = True
        if renewal:
            renewed.restore()

    try:
        with seeded_if(discover.checks), contextlib.ExitStack() as afterwards:
            suite.run(name, measure)
    except Exception as error:
        # The test's own assertions were tried once, and need not hold after thousands of calls.
        if not is_closed:
            raise Failed(str(error) if isinstance(error, Failed | Skipped) else traceback_of(error)) from None
