"""What the soak knows about a program, and the ways in which it runs one."""

import os
import shlex
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
SOURCES = PACKAGE / "programs"
INSTALLED = Path(os.environ.get("TARE_SOAK_DIR") or PACKAGE.parent / ".test-env" / "soak").resolve()
# Commands, builds and shell programs name the two folders so.
FOLDERS = {"SOURCES": str(SOURCES), "INSTALLED": str(INSTALLED)}


class Mode(StrEnum):
    PLAIN = "plain"
    RUN = "run"
    ALL = "all"
    LEAKS = "leaks"
    FAST_RUN = "fast-run"
    FAST_ALL = "fast-all"
    BLOCK = "block"
    ATTACH = "attach"

    @property
    def is_fast(self) -> bool:
        return self in (Mode.FAST_RUN, Mode.FAST_ALL)

    @property
    def flags(self) -> list[str]:
        is_all = self in (Mode.ALL, Mode.FAST_ALL)
        return ["--leaks"] if self is Mode.LEAKS else ["--all", "--one-run"] if is_all else []


@dataclass(frozen=True)
class Needs:
    """What to install, in this order."""

    debian: str = ""
    # An environment of one conda-forge package, at $INSTALLED/conda/NAME, where NAME is this without its "=".
    conda: str = ""
    # Packages from PyPI, for that environment.
    pip: str = ""
    # Shell commands, run in $INSTALLED/built.
    build: str = ""

    @property
    def prefix(self) -> Path:
        return INSTALLED / "conda" / self.conda.replace("=", "").replace(" ", "-")


@dataclass(frozen=True)
class Program:
    name: str
    # Words, which no shell sees. Output and status must be the same in every run.
    command: str
    needs: Needs = field(default_factory=Needs)
    # Runs in each mode.
    repeats: int = 2
    timeout_s: float = 180
    status: int = 0
    # False where the agent may stay out, so that there need be no samples, and none can be sped up.
    is_sampled: bool = True
    # Run again and again, sped up, until the soak has its samples.
    is_filler: bool = False
    # Under root, the program and tare both run as nobody.
    is_unprivileged: bool = False
    # Of a Python script: whether its interpreter can load the extension.
    can_import_tare: bool = True

    def words(self) -> list[str]:
        words = shlex.split(self.command)
        for name, folder in FOLDERS.items():
            words = [word.replace(f"${name}", folder) for word in words]
        return words

    def script_index(self) -> int | None:
        """Which word is the Python script, if the program is one."""
        return next((index for index, word in enumerate(self.words()) if word.endswith(".py")), None)

    def supports(self, mode: Mode) -> bool:
        if mode is Mode.BLOCK:
            return self.can_import_tare and self.script_index() is not None
        return self.is_sampled or not mode.is_fast
