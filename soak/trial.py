"""One run of one program in one mode."""

import contextlib
import difflib
import json
import os
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from soak.attacher import Attacher
from soak.install import BUILT
from soak.program import PACKAGE, Mode, Program

TARE = os.path.abspath(shutil.which(os.environ.get("TARE", "tare")) or os.environ.get("TARE", "tare"))
NOBODY = 65534


@dataclass
class Trial:
    """The run's files stay in `folder`, and the program works in a folder below that."""

    program: Program
    mode: Mode
    folder: Path
    status: int | None = None
    wall_s: float = 0
    cpu_s: float = 0
    samples: int = 0
    faults: list[str] = field(default_factory=list)
    process: subprocess.Popen[bytes] | None = None

    def run(self, environment: dict[str, str], prefix: Sequence[str] = ()) -> None:
        work = self.folder / "work"
        work.mkdir()
        if self.mode.is_fast:
            # AddressSanitizer refuses to start behind that library, with or without tare.
            hurried = {"LD_PRELOAD": str(BUILT / "hurry.so"), "ASAN_OPTIONS": "verify_asan_link_order=0"}
            environment = environment | hurried
        as_user = []
        if self.program.is_unprivileged and os.geteuid() == 0:
            as_user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
            self.folder.parent.chmod(0o711)
            for folder in (self.folder, work):
                os.chown(folder, NOBODY, NOBODY)
        command = [*prefix, *as_user, *self.command()]
        settings = [f"{name}={value}" for name, value in environment.items()]
        (self.folder / "command").write_text(shlex.join(["env", *settings, *command]) + "\n")
        start = time.monotonic()
        # Files and not pipes, which a surviving child would hold open.
        with open(self.folder / "stdout", "wb") as stdout, open(self.folder / "stderr", "wb") as stderr:
            self.process = subprocess.Popen(
                command,
                cwd=work,
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        attacher = None
        if self.mode is Mode.ATTACH:
            # Until then it is root's, and tare would be refused.
            while (
                as_user
                and self.process.poll() is None
                and os.stat(f"/proc/{self.process.pid}/mem").st_uid == 0
            ):
                time.sleep(0.001)
            attacher = Attacher([*as_user, TARE], self.process.pid, self.folder)
        try:
            self.status = self.process.wait(self.program.timeout_s)
        except subprocess.TimeoutExpired:
            self.faults.append(f"still running after {self.program.timeout_s:g} s")
            listing = [
                "ps",
                "-ww",
                "-L",
                "-o",
                "pid,tid,stat,time,wchan:24,args",
                "-s",
                str(self.process.pid),
            ]
            (self.folder / "threads").write_bytes(subprocess.run(listing, capture_output=True).stdout)
        self.kill()
        self.process.wait()
        self.wall_s = time.monotonic() - start
        if attacher:
            self.faults += attacher.finish()
        is_recorded = not attacher.recorder.returncode if attacher else self.mode is not Mode.PLAIN
        if is_recorded and self.status is not None:
            self.read_profile()

    def kill(self) -> None:
        if self.process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def command(self) -> list[str]:
        words, saved = self.program.words(), str(self.folder / "out.tare")
        if self.mode in (Mode.PLAIN, Mode.ATTACH):
            return words
        if self.mode is Mode.BLOCK:
            script = self.program.script_index()
            return [*words[:script], str(PACKAGE / "inside.py"), saved, *words[script:]]
        return [TARE, "run", "-q", "-o", saved, *self.mode.flags, *words]

    def read_profile(self) -> None:
        command = [TARE, "report", str(self.folder / "out.tare"), "--format", "json"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=self.program.timeout_s)
        if done.returncode:
            self.faults.append(f"no report: {done.stderr.strip()}")
            return
        report = json.loads(done.stdout)
        self.samples, self.cpu_s = report["samples"] or 0, report["cpu_s"] or 0
        self.faults += [note["message"] for note in report["warnings"] if note["code"] == "recording_failed"]

    def expect_status(self, status: int | None) -> None:
        if self.status not in (status, None):
            self.faults.insert(0, f"status {self.status}, not {status}")

    def expect_output_of(self, plain: "Trial") -> None:
        for stream in ("stdout", "stderr"):
            wanted, seen = ((trial.folder / stream).read_bytes() for trial in (plain, self))
            if seen != wanted:
                self.faults.append(f"other {stream}")
                texts = (data.decode(errors="replace").splitlines(True) for data in (wanted, seen))
                lines = difflib.unified_diff(next(texts), next(texts), "plain", self.mode)
                (self.folder / f"{stream}.diff").write_text("".join(lines))
