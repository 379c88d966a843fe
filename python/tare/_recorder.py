"""Starts and stops the one recording that a process can have."""

import linecache
import os
import re
import sys
from typing import Any, ClassVar, Protocol

from tare import _native


class Background(Protocol):
    """A recording that gives way to others, so that the code that it watches can profile itself."""

    def pause(self) -> None: ...

    def resume(self) -> None: ...


class Recorder:
    background: ClassVar[Background | None] = None

    def __init__(self) -> None:
        self._recording: _native.Recording | None = None
        self._paused: Background | None = None
        self._pid = 0

    def start(self) -> None:
        if self._recording:
            raise RuntimeError("this profile is already recording; end its `with` block first")
        self._paused, Recorder.background = Recorder.background, None
        if self._paused:
            self._paused.pause()
        try:
            self._pid = os.getpid()
            self._recording = _native.Recording(plain_python())
        except BaseException:
            self._resume_background()
            raise

    def stop(self) -> bytes | None:
        """The saved file. A child that was forked meanwhile gets none: the recording is its parent's."""
        if self._recording is None or self._pid != os.getpid():
            return None
        recording, self._recording = self._recording, None
        try:
            return recording.stop(sources_in_memory())
        finally:
            self._resume_background()

    def _resume_background(self) -> None:
        paused, self._paused = self._paused, None
        if paused:
            paused.resume()


def plain_python() -> str:
    """In a host or a bundle, `sys.executable` is the program itself, which must not be started again."""
    version = f"{sys.version_info.major}.{sys.version_info.minor}{sys.abiflags}"
    for path in (sys.executable or "", f"{sys.base_exec_prefix}/bin/python{version}"):
        if re.fullmatch(r"python([\d.]+[dt]*)?", os.path.basename(path)) and os.access(path, os.X_OK):
            return path
    raise RuntimeError(
        "tare.profile() finds no Python executable for its helper; use `tare run` or `tare attach`"
    )


def sources_in_memory() -> dict[str, str]:
    """The text of notebook cells and of other code that has no file."""
    # Entries are (size, time of change, lines, name); only those read from disk have a time.
    entries: list[tuple[str, Any]] = list(linecache.cache.items())
    prompt = [(key[0], entry) for key, entry in list(getattr(linecache, "_interactive_cache", {}).items())]
    return {
        encodable(name): encodable("".join(entry[2]))
        for name, entry in [*prompt, *entries]
        if isinstance(name, str) and len(entry) == 4 and entry[1] is None
    }


def encodable(text: str) -> str:
    """The text without lone surrogates, which UTF-8 cannot hold."""
    return text.encode(errors="replace").decode()
