"""The requests and their replies, each a line of JSON.

The other half is `crates/bench/src/worker/protocol.rs`.
They are no dataclasses, since importing those would slow every worker's start.
"""

import json
from typing import Literal, NamedTuple, TypedDict, get_args

# What makes a call's result do its work inside the clock.
Evaluation = Literal["plain", "await", "drain", "force"]


class Load(NamedTuple):
    """Names the callable that the next requests are about."""

    target: str
    arguments: str | None
    # A parameter's name, its value, and whether it has another use.
    keywords: list[tuple[str, str, bool]]


class Loaded(TypedDict):
    python: str


class BeforeDryRun(NamedTuple):
    """Makes the arguments, and notes the state of the data."""


class DryRun(NamedTuple):
    """Makes the call that the guards watch. The reply is its `Evaluation`."""


class AfterDryRun(NamedTuple):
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
    evaluation: Evaluation


class Times(TypedDict):
    wall_s: float
    cpu_s: float
    system_s: float
    disk_bytes: int
    arguments_s: float


class Count(NamedTuple):
    """Makes one call between two readings of the kernel's figures."""

    evaluation: Evaluation


class Readings(TypedDict):
    """The text of two files in /proc/self, before and after the call."""

    status: tuple[str, str]
    io: tuple[str, str]
    is_peak_reset: bool


class Record(NamedTuple):
    """Makes calls that tare's agent sees, and nothing else."""

    calls: int
    evaluation: Evaluation


class Changes(TypedDict):
    """The folders of this side, the other and the user's checkout, and the paths that differ in them."""

    root: str
    other_root: str
    checkout: str
    files: list[str]
    # Those of them that are tests, documentation and the like.
    inert: list[str]
    wants_footprint: bool


class Find(NamedTuple):
    """Asks which files hold pytest benchmarks, in place of `Load`. The worker then ends."""

    root: str
    # As the user gave them, if any.
    paths: list[str]
    # All Python files of the revision.
    sources: list[str]
    # False where pytest has failed to collect the project, so that only the sources can tell.
    imports: bool


class Found(TypedDict):
    files: list[str]
    # The files and folders that pytest could not collect.
    failed: list[str]
    left_out: dict[str, str]
    options: list[str]


class Discover(NamedTuple):
    """Makes this worker serve a suite, in place of `Load`. With `changes`, it watches for them."""

    framework: Literal["pytest", "asv"]
    root: str
    paths: list[str]
    # pytest's options, or the folders of asv's configuration and of its benchmarks.
    options: list[str]
    # A folder that all workers of this suite and side share.
    scratch: str
    changes: Changes | None
    checks: bool


class Discovered(TypedDict):
    python: str
    names: list[str]
    # The files that could not be loaded, and why.
    broken: dict[str, str]
    # These three are as in `suites.case.Suite`.
    homes: dict[str, str]
    left_out: dict[str, str]
    options: list[str]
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
    footprint: dict[str, object] | None


class Probe(NamedTuple):
    """Asks whether a benchmark's later calls still do the work of its first."""

    name: str


# They do not, because of input that can be put back, of input that only the test's own or its shared fixtures
# renew, of a cache, or of something else.
Finding = Literal["input", "setup", "shared_setup", "cache", "idle"]


class Probed(TypedDict):
    finding: Finding | None
    # How many times as long a first call takes.
    factor: float | None
    # A digest of the code of a later call, if that does nothing but look up what the first one cached.
    later_code: str | None
    # The CPU seconds that only the process's first call took, if that is most of it and is not importing.
    once_s: float | None


# What is renewed before each call: the data, the project's caches too, the test, or its shared fixtures too.
Renewal = Literal["data", "caches", "setup", "shared_setup"]


class Open(NamedTuple):
    """Sets a benchmark up. Until `Close`, the requests are about its call."""

    name: str
    renewal: Renewal | None


class Close(NamedTuple):
    """Tears the open benchmark down."""


CallRequest = Load | BeforeDryRun | DryRun | AfterDryRun | Output | Time | Count | Record
Request = CallRequest | Find | Discover | Try | AfterTries | Probe | Open | Close
CallReply = Loaded | Evaluation | Findings | Written | Times | Readings | None
Reply = CallReply | Found | Discovered | Tried | Reached | Probed

_REQUESTS: dict[str, type[Request]] = {kind.__name__: kind for kind in get_args(Request)}


def decode(line: str | bytes) -> Request:
    fields = json.loads(line)
    return _REQUESTS[fields.pop("request")](**fields)


def encode(reply: Reply) -> str:
    return json.dumps({"Ok": reply})


def encode_failure(traceback: str) -> str:
    return json.dumps({"Err": traceback.encode(errors="backslashreplace").decode()})
