"""The requests and their replies, each a line of JSON. The other half is `crates/bench/src/protocol.rs`.

They are no dataclasses, since importing those would slow every worker's start.
"""

import json
from typing import Literal, NamedTuple, TypedDict, get_args

# What makes a call's result do its work inside the clock.
Forcing = Literal["plain", "await", "drain", "force"]


class Load(NamedTuple):
    """Names the callable that the next requests are about."""

    target: str
    arguments: str | None
    # A parameter's name, its value, and whether it has another use.
    keywords: list[tuple[str, str, bool]]


class Loaded(TypedDict):
    python: str


class BeforeSurvey(NamedTuple):
    """Makes the arguments, and notes the state of the data."""


class Survey(NamedTuple):
    """Makes the call that the guards watch. The reply is its `Forcing`."""


class AfterSurvey(NamedTuple):
    """Asks what the guards saw."""


class Findings(TypedDict):
    code: str | None
    changed_shared: list[str]
    changed_fresh: list[str]


class Output(NamedTuple):
    """Makes a call, and writes its result to a file."""

    path: str
    ignore_order: bool


class Written(TypedDict):
    opaque: str | None


class Time(NamedTuple):
    """Times one batch."""

    calls: int
    forcing: Forcing


class Times(TypedDict):
    wall_s: float
    cpu_s: float
    system_s: float
    disk_bytes: int
    arguments_s: float


class Count(NamedTuple):
    """Makes one call between two readings of the kernel's figures."""

    forcing: Forcing


class Readings(TypedDict):
    """The text of two files in /proc/self, before and after the call."""

    status: tuple[str, str]
    io: tuple[str, str]
    is_peak_reset: bool


class Record(NamedTuple):
    """Makes calls that tare's agent sees, and nothing else."""

    calls: int
    forcing: Forcing


class Changes(TypedDict):
    """The folders of this side, the other and the user's checkout, and the paths that differ in them."""

    root: str
    other_root: str
    checkout: str
    files: list[str]
    # Whether all of those are tests, documentation and the like.
    are_inert: bool


class Discover(NamedTuple):
    """Makes this worker serve a suite, in place of `Load`. With `changes`, it watches for them."""

    framework: Literal["pytest", "asv"]
    paths: list[str]
    changes: Changes | None
    checks: bool


class Discovered(TypedDict):
    python: str
    names: list[str]
    # The files that could not be loaded, and why.
    broken: dict[str, str]
    # False where it is plain, without trying them, that no benchmark meets a change.
    may_be_reached: bool


class Try(NamedTuple):
    """Runs a benchmark as a plain test."""

    name: str


class Tried(TypedDict):
    skipped: str | None


class AfterTries(NamedTuple):
    """Asks which of the benchmarks that were tried met a change."""


class Reached(TypedDict):
    reasons: dict[str, str]
    # A changed file that was imported from elsewhere than this side's folder.
    foreign: str | None


class Open(NamedTuple):
    """Sets a benchmark up. Until `Close`, the requests are about its call."""

    name: str


class Opened(TypedDict):
    can_batch: bool


class Close(NamedTuple):
    """Tears the open benchmark down."""


CallRequest = Load | BeforeSurvey | Survey | AfterSurvey | Output | Time | Count | Record
Request = CallRequest | Discover | Try | AfterTries | Open | Close
Reply = (
    Loaded | Forcing | Findings | Written | Times | Readings | Discovered | Tried | Reached | Opened | None
)

_REQUESTS: dict[str, type[Request]] = {kind.__name__: kind for kind in get_args(Request)}


def decode(line: str | bytes) -> Request:
    fields = json.loads(line)
    return _REQUESTS[fields.pop("request")](**fields)


def encode(reply: Reply) -> str:
    return json.dumps({"Ok": reply})


def encode_failure(traceback: str) -> str:
    return json.dumps({"Err": traceback.encode(errors="backslashreplace").decode()})
