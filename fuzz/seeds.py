"""Fills a folder with a corpus for each target, from tare and Python themselves: `seeds.py FOLDER`."""

import cProfile
import gzip
import json
import random
import runpy
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from tare._worker.output import write_output

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = """\
import _thread, time

def depth(n):
    return depth(n - 1) + 1 if n else len(bytes(100_003) + open(__file__, "rb").read())

_thread.start_new_thread(depth, (2,))
for _ in range(3):
    depth(3), sum(n * n for n in range(200_000)), time.sleep(0.01)
"""


def tare(*words: str) -> bytes:
    return subprocess.check_output(["tare", *words])


def files() -> Iterator[tuple[str, bytes]]:
    Path("small.py").write_text(PROGRAM)
    for flags in ([], ["--all"]):
        tare("run", "-q", "-o", "out.tare", *flags, sys.executable, "-S", "small.py")
        yield "saved", gzip.decompress(Path("out.tare").read_bytes())
        for name in ("folded", "speedscope", "pstats"):
            yield name, tare("report", "out.tare", "--format", name)
        yield "pprof", gzip.decompress(tare("report", "out.tare", "--format", "pprof"))
    subprocess.run(
        ["tare", "compare", "-o", "two.tare", "--budget", "1", "true", "sleep 0.01"], capture_output=True
    )
    yield "saved", gzip.decompress(Path("two.tare").read_bytes())
    for sample in (ROOT / "tests/report/samples").glob("*.json"):
        yield "saved", json.dumps(json.loads(sample.read_text()), separators=(",", ":")).encode()

    profiler = cProfile.Profile()
    profiler.runcall(runpy.run_path, "small.py")
    profiler.dump_stats("out.prof")
    yield "pstats", Path("out.prof").read_bytes()
    yield "folded", "main (a.py:1);work (a.py:7) 12\r\nmain (a.py:1) 3.5\r\n".encode("utf-16")
    # tare writes only the sampled kind.
    events = [
        {"type": kind, "frame": int(frame), "at": at}
        for at, (kind, frame) in enumerate(zip("OOCC", "0110", strict=True))
    ]
    evented = {
        "type": "evented",
        "name": "t",
        "unit": "seconds",
        "startValue": 0,
        "endValue": 3,
        "events": events,
    }
    document = json.loads(tare("report", "out.tare", "--format", "speedscope"))
    yield "speedscope", json.dumps(document | {"profiles": [evented]}).encode()


def outputs() -> Iterator[bytes]:
    """Each follows four bytes, which say how to compare it and what to change in its copy."""
    header = b"{'descr': '<f8', 'fortran_order': False, 'shape': (2, 2), }\n"
    array = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + struct.pack("<4d", 1, 2, 3, 4)
    write_output({"a": [1, 2.5, "text 7", b"bytes", None], "b": ([0.5] * 20, {3j})}, "value")
    for how, output in [(1, b"loss 0.25\nrows 1e3, -7\n"), (1, array), (3, Path("value").read_bytes())]:
        for place in range(0, len(output), 16):
            yield struct.pack("<BHB", how, place, 1) + output


def seeds() -> Iterator[tuple[str, bytes]]:
    yield from files()
    yield from (("outputs", output) for output in outputs())
    for code in (files.__code__, outputs.__code__, json.dumps.__code__):
        yield "line_table", struct.pack("<BI", 1, code.co_firstlineno) + code.co_linetable
    for kind in range(32):
        yield "objects", random.Random(kind).randbytes(4000)
        yield "records", struct.pack("<24Q", kind, *[1] * 23)


if __name__ == "__main__":
    corpus = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for number, (target, seed) in enumerate(seeds()):
            (corpus / target).mkdir(parents=True, exist_ok=True)
            (corpus / target / f"seed-{number}").write_bytes(seed)
