"""The requests and their replies, each a line of JSON. `crates/bench/src/worker/protocol.rs` declares them.

Only those that are handed on whole have a type here. They are no dataclasses, since importing those would
slow every worker's start.
"""

import json
from typing import Any, Literal, NamedTuple, TypedDict

Evaluation = Literal["plain", "await", "drain", "force"]
Finding = Literal["input", "setup", "shared_setup", "cache", "idle"]
Renewal = Literal["data", "caches", "setup", "shared_setup"]
Reply = dict[str, Any]


class Request(NamedTuple):
    # Spelled as a method's: `dry_run` for `DryRun`.
    name: str
    fields: dict[str, Any]


class Watched(TypedDict):
    root: str
    other_root: str
    checkout: str
    files: list[str]
    inert: list[str]
    wants_footprint: bool


class Find(NamedTuple):
    root: str
    paths: list[str]
    sources: list[str]
    imports: bool


class Discover(NamedTuple):
    framework: Literal["pytest", "asv"]
    root: str
    paths: list[str]
    options: list[str]
    scratch: str
    changes: Watched | None
    checks: bool


def decode(line: str | bytes) -> Request:
    fields = json.loads(line)
    name = "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in fields.pop("request"))
    return Request(name[1:], fields)


def encode(reply: object) -> str:
    return json.dumps({"Ok": reply})


def encode_failure(traceback: str) -> str:
    return json.dumps({"Err": traceback.encode(errors="backslashreplace").decode()})
