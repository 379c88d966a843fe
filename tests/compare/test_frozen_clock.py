"""A program's frozen clock is not tare's."""

import json
import sys

VARIANTS = """
    import time, freezegun
    freezegun.freeze_time("2020-01-01").start()
    def old(): time.sleep(0.001)
    def new(): time.sleep(0.05)
"""


def test_a_clock_that_the_variants_freeze(sh):
    sh.write("v.py", VARIANTS)
    words = ["--python", sys.executable, "-r", 1, "--format", "json", "v.py:old", "v.py:new"]
    [comparison] = json.loads(sh.check("tare", "compare", *words).stdout)["comparisons"]
    assert comparison["variants"][1]["wall_s"]["min"] >= 0.05


def test_a_clock_that_is_frozen_before_tare_is_imported(sh):
    source = "import v, tare\nassert tare.compare(v.old, v.new, budget=0.2, timeout=60).verdict == 'slower'"
    sh.write("v.py", VARIANTS)
    sh.check(sys.executable, "-c", source)
