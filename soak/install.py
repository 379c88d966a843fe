"""Installs what programs need, once."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from soak.program import FOLDERS, INSTALLED, PACKAGE, SOURCES, Needs

BUILT = INSTALLED / "built"
HURRY = Needs(
    debian="build-essential procps", build='gcc -O2 -Wall -shared -fPIC "$SOURCES/../hurry.c" -o hurry.so'
)


def install(all_needs: Iterable[Needs]) -> None:
    distinct = list(dict.fromkeys(all_needs))
    BUILT.mkdir(parents=True, exist_ok=True)
    with open(INSTALLED / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        from_debian(sorted({package for needs in distinct for package in needs.debian.split()}))
        for needs in distinct:
            if needs.conda:
                from_conda(needs)
            if needs.pip:
                pip = [
                    f"{needs.prefix}/bin/python",
                    "-m",
                    "pip",
                    "install",
                    "-q",
                    "--root-user-action=ignore",
                ]
                once([*pip, *needs.pip.split()], needs.prefix)
            if needs.build:
                build(needs)


def from_debian(packages: list[str]) -> None:
    if not shutil.which("apt-get"):
        print("Without apt, install the counterparts of these yourself:", *packages, file=sys.stderr)
    elif packages and subprocess.run(["dpkg", "-s", *packages], capture_output=True).returncode:
        apt = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qy"]
        call([*apt, "update"])
        call([*apt, "install", "--no-install-recommends", *packages])


def from_conda(needs: Needs) -> None:
    if (needs.prefix / "conda-meta/history").exists():
        return
    conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    if not conda:
        raise SystemExit(f"{needs.conda} comes from conda-forge: install micromamba, mamba or conda first.")
    channel = ["--override-channels", "-c", "conda-forge"]
    call([conda, "create", "-qy", "-p", needs.prefix, *channel, *needs.conda.split()])


def build(needs: Needs) -> None:
    sources = [path for path in [PACKAGE / "hurry.c", *sorted(SOURCES.iterdir())] if path.name in needs.build]
    once(["bash", "-euc", needs.build], BUILT, b"".join(path.read_bytes() for path in sources))


def once(command: list[str | Path], folder: Path, inputs: bytes = b"") -> None:
    stamp = folder / f".done-{hashlib.sha256(repr(command).encode() + inputs).hexdigest()[:16]}"
    if not stamp.exists():
        call(command)
        stamp.touch()


def call(command: list[str | Path]) -> None:
    print("Installing:", *command, file=sys.stderr, flush=True)
    if subprocess.run(command, cwd=BUILT, env=os.environ | FOLDERS, stdout=sys.stderr).returncode:
        raise SystemExit("That could not be installed. Mend it, or name the programs that do without it.")
