"""Attaches to a running program in every way at once."""

import itertools
import random
import subprocess
import threading
from pathlib import Path


class Attacher:
    """One tare records the whole run. Beside it, dumps take turns with recordings that are killed."""

    def __init__(self, tare: list[str], pid: int, folder: Path) -> None:
        self.tare, self.pid, self.folder = tare, pid, folder
        self.faults: list[str] = []
        self.is_over = threading.Event()
        self.recorder = self.start("attach", "-q", "-o", str(folder / "out.tare"))
        self.thread = threading.Thread(target=self.pester)
        self.thread.start()

    def start(self, command: str, *flags: str) -> subprocess.Popen[str]:
        words = [*self.tare, command, str(self.pid), *flags]
        return subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    def pester(self) -> None:
        for turn in itertools.count():
            if self.is_over.wait(random.uniform(0.01, 0.1)):
                return
            if turn % 2:
                self.judge(self.start("dump"))
                continue
            with self.start("attach", "-q", "-o", str(self.folder / "killed.tare")) as victim:
                self.is_over.wait(random.uniform(0.04, 0.2))
                victim.kill()

    def judge(self, tare: subprocess.Popen[str]) -> None:
        try:
            said = tare.communicate(timeout=60)[1]
        except subprocess.TimeoutExpired:
            tare.kill()
            said = f"it hung. {tare.communicate()[1]}"
        # The program may be over.
        if tare.returncode and not any(cause in said for cause in ("no such process", "has ended")):
            self.faults.append(f"tare failed: {said.strip()}")

    def finish(self) -> list[str]:
        """Once the program has ended."""
        self.is_over.set()
        self.thread.join()
        self.judge(self.recorder)
        return self.faults
