"""`tare.profile()` and its result."""

import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

from tare import _native
from tare._recorder import Recorder

TextFormat = Literal["text", "markdown", "json", "html", "speedscope", "firefox", "folded"]
Format = TextFormat | Literal["pstats", "pprof", "tare"]
View = Literal["lines", "functions", "tree", "threads", "imports", "source", "requests"]
Measure = Literal["cpu", "wall", "wait", "memory"]
StrPath = str | os.PathLike[str]


class Profile:
    """Where the time of a `with` block went. Make one with `tare.profile()` or `tare.load()`.

    Entering it again replaces the result.
    """

    def __init__(self, *, no_profiling: str | Iterable[str] = ()) -> None:
        self._globs = [no_profiling] if isinstance(no_profiling, str) else list(no_profiling)
        if not all(isinstance(glob, str) for glob in self._globs):
            raise TypeError(
                "no_profiling takes names or globs as text; mark functions with @tare.no_profiling"
            )
        self._recorder = Recorder()
        self._saved: _native.SavedProfile | None = None

    def __enter__(self) -> Self:
        self._recorder.start()
        self._saved = None
        return self

    def __exit__(self, *exception: object) -> None:
        if file := self._recorder.stop():
            self._finish([file])

    def _finish(self, files: list[bytes], warnings: Iterable[tuple[str, str]] = ()) -> None:
        self._saved = _native.SavedProfile(files, self._globs, list(warnings))

    def _result(self) -> _native.SavedProfile:
        if self._saved is None:
            raise RuntimeError("this profile has no result yet; use it after its `with` block has ended")
        return self._saved

    def select(
        self,
        *,
        from_s: float | None = None,
        to_s: float | None = None,
        region: str | None = None,
        thread: str | None = None,
        request: str | None = None,
    ) -> "Profile":
        """A part of this profile, as `tare report --from --to --region --thread --request` shows it.

        Seconds count from the start, or from the end if negative. What has no time of its own, such as call
        counts, is missing in the result. Raises `ValueError` if the profile has no such part.
        """
        part = Profile()
        part._saved = self._result().select(from_s, to_s, region, thread, request)
        return part

    def own(self, *globs: str) -> "Profile":
        """This profile with more packages or paths counted as yours, as with `tare report --own`."""
        claimed = Profile()
        claimed._saved = self._result().owning(list(globs))
        return claimed

    def report(
        self,
        format: TextFormat = "text",
        *,
        width: int | None = None,
        view: View = "lines",
        rows: int | None = None,
        measure: Measure | None = None,
        at: str | None = None,
    ) -> str:
        """The report, as `tare report` gives it. Text is as wide as the terminal unless `width` is given."""
        if rows is not None and rows < 1:
            raise ValueError(f"rows must be at least 1, not {rows}")
        if format in ("pstats", "pprof", "tare"):
            raise ValueError(f"the {format} format is binary; write it with save(path, format={format!r})")
        columns = min(shutil.get_terminal_size().columns, 160) if width is None else max(width, 0)
        return self._result().render(format, columns, (view, measure, at), rows).decode()

    def to_dict(self) -> dict[str, Any]:
        """The JSON report. Times are seconds, sizes are bytes, and what was not measured is `None`."""
        document: dict[str, Any] = json.loads(self.report("json"))
        return document

    def save(self, path: StrPath | None = None, format: Format | None = None) -> Path:
        """Saves the profile for `tare report` and returns the file's path.

        A folder gets a file with a unique name; the default is `.tare/`. A name such as `report.html`
        implies that format.
        """
        result, output = self._result(), _native.Output(path)
        result.save(output, format)
        return output.path

    def __str__(self) -> str:
        return self.report().rstrip("\n") if self._saved else repr(self)

    def __repr__(self) -> str:
        return (
            "<tare.Profile: print it for the report>"
            if self._saved
            else "<tare.Profile without a result yet>"
        )

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str | None:
        return self._saved.notebook_cell() if self._saved else None


def profile(*, no_profiling: str | Iterable[str] = ()) -> Profile:
    """Profiles all threads of this process, and its new children, for the length of a `with` block.

    Functions and regions whose names match a glob in `no_profiling` are billed to their callers.
    Entering raises `RuntimeError` inside another such block, and under `tare run`.
    """
    return Profile(no_profiling=no_profiling)


def load(path: StrPath, *more: StrPath) -> Profile:
    """Reads a saved profile, or a pstats, pprof, folded or speedscope file. Several, or a folder, are merged.

    Raises `OSError` or `ValueError` with the name of a file that cannot be read.
    """
    result = Profile()
    result._saved = _native.SavedProfile.open([path, *more])
    return result
