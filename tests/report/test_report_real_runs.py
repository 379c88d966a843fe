"""Findings on real programs: one that has the fault, and the same program cured."""

import pytest
from made_profile import codes

THREADS = "import threading; ts = [threading.Thread(target=job) for _ in range({})]\n[t.start() for t in ts]"
SPINNER = "from spend import spend\ndef job(): spend(0.25)\n"
READER = """
import os
fd = os.open("data", os.O_RDWR | os.O_CREAT)
os.ftruncate(fd, 8 << 20)
while os.read(fd, {}): pass
"""
CASES = {
    "many_small_calls": (
        ["--calls"],
        "def f(x): return x * x + x\nfor i in range(2_000_000): f(i)",
        "def f(): return sum(range(2_000_000))\nfor i in range(5): f()",
    ),
    "heavy_copies": (
        ["--memory"],
        "data = bytearray(b'x' * 8_000_000)\nfor _ in range(200): bytes(data)",
        "data = bytearray(b'x' * 8_000_000)\nfor _ in range(200): memoryview(data), sum(range(20_000))",
    ),
    "small_reads": (["--io"], READER.format(32), READER.format(1 << 16)),
    "mostly_waiting": ([], "import time; time.sleep(1)", SPINNER + THREADS.format(1)),
    "gil_contention": ([], SPINNER + THREADS.format(3), SPINNER + THREADS.format(1)),
}


@pytest.mark.parametrize("code", CASES)
def test_a_finding_comes_and_goes_with_its_fault(sh, code):
    flags, faulty, cured = CASES[code]
    assert code in codes(sh.profile_python(faulty, flags=flags)[1]["findings"])
    assert code not in codes(sh.profile_python(cured, flags=flags)[1]["findings"])
