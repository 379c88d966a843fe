"""tare's memory and file when a program has ten times the children, reloads or evals.

Each program runs for as long at both sizes, since a longer run has more samples whatever it does.
"""

import subprocess
import sys
import time
from pathlib import Path

from paired import choose, run, table

PACED = """
import _ctypes, ctypes, os, shutil, sys, time
count, seconds, start = int(sys.argv[1]), float(sys.argv[2]), time.monotonic()
for number in range(count):
    {step}
    while time.monotonic() < start + seconds * (number + 1) / count:
        pass
"""
CHILD = "os.waitpid(os.posix_spawnp('true', ['true', str(number)], os.environ), 0)"
RELOAD = (
    "path = shutil.copy('plugin.so', f'./plugin{number}.so'); library = ctypes.CDLL(path); "
    "library.work(4_000_000 * 2000 // count); _ctypes.dlclose(library._handle); os.unlink(path)"
)
PLUGIN = "long work(int n) { volatile long sum = 0; while (n--) sum += n; return sum; }\n"
EVAL = "eval(f'[bytes(600) for _ in range(3)] + [{number}]')"


def peak_mib(command: list[str]) -> float:
    """Of tare's own process. The kernel's figure at its end would include the program's."""
    tare, peak_kib = subprocess.Popen(command, stdout=subprocess.DEVNULL), 0
    while tare.poll() is None:
        status = Path(f"/proc/{tare.pid}/status").read_text().partition("VmHWM:")[2]
        peak_kib = int(status.split()[0]) if status else peak_kib
        time.sleep(0.002)
    if tare.returncode:
        sys.exit(f"tare ended with {tare.returncode}")
    return peak_kib / 1024


def grow(name: str, step: str, count: int, quick: bool, *options: str) -> None:
    Path("program.py").write_text(PACED.format(step=step))
    counts, seconds = (count // 10, 2) if quick else (count, 12)
    rows = []
    for size in (counts, 10 * counts):
        program = [sys.executable, "program.py", str(size), str(seconds)]
        memory = peak_mib(["tare", "run", "-q", "-o", "run.tare", *options, *program])
        rows.append((memory, Path("run.tare").stat().st_size / 1024))
    cells = [
        f"{many / few:.2f}× to {many:.1f} {unit}"
        for few, many, unit in zip(*rows, ("MiB", "KiB"), strict=True)
    ]
    table(["Growth", "tare's memory", "The file"], [[f"{counts:,} → {10 * counts:,} {name}", *cells]])


def reloads(quick: bool) -> None:
    Path("plugin.c").write_text(PLUGIN)
    run(["cc", "-g", "-O1", "-shared", "-fPIC", "plugin.c", "-o", "plugin.so"])
    grow("reloads", RELOAD, 200, quick)


if __name__ == "__main__":
    parts = {
        "children": lambda quick: grow("children", CHILD, 800, quick),
        "reloads": reloads,
        "evals": lambda quick: grow("evals, under --leaks", EVAL, 30_000, quick, "--leaks"),
    }
    choose(parts, __doc__)
