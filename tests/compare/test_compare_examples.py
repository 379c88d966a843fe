"""The examples at a small size: all that does not depend on the clock."""

import shutil
import sys
from pathlib import Path

import pytest
from comparing import ONCE, compare, results, warnings

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(sh, monkeypatch):
    monkeypatch.setenv("TARE_SMALL", "1")
    return lambda name: shutil.copytree(EXAMPLES / name, sh.folder, dirs_exist_ok=True)


def test_kernel_launch(sh, example):
    example("kernel_launch")
    sh.write(
        "check.py",
        """
        import numpy as np, tare
        import launch
        for fix in (launch.light, launch.cached):
            result = tare.compare(launch.heavy, fix, launch.reference, runs=1).to_dict()
            [fields] = result["comparisons"]
            print(fields["output"], fields["reference_output"], result["machine"]["workers"].split(" (")[0])
        print(np.all(launch.heavy() > 0))
        for checked in (launch.launch_heavy, launch.launch_light, launch.launch_cached):
            try: checked(*launch.STEPS[0][:5], "7")
            except TypeError as error: print(error)
    """,
    )
    expected = "identical identical this process\n" * 2 + "True\n" + "argument 6 is not a NumPy number\n" * 3
    assert sh.check(sys.executable, "check.py").stdout == expected


def test_waveform(sh, example):
    example("waveform")
    sh.check(sys.executable, "formats.py")
    words = ["formats.py:read_wfdb", "formats.py:read_npy", "-L", "pattern", "5x5s", "--cold", "data", "--io"]
    result = compare(sh, *words, *ONCE)
    assert (result["output"], warnings(result)) == ("identical", {})
    wfdb, npy = result["variants"]
    samples = 5 * 5 * 250 * 5
    assert wfdb["read_bytes"] >= 2 * samples and wfdb["seeks"] >= 5
    assert npy["disk_read_bytes"] >= 4 * samples > npy["read_bytes"]


def test_log_reader(sh, example):
    example("log_reader")
    log = ["--args", "reader.py:make_log", *ONCE, "-L", "size"]
    words = ["reader.py:original", "reader.py:wire", "--reference", "reader.py:numpy_view", *log, "4,600"]
    for result in results(sh, "compare", *words):
        assert (result["output"], result["reference_output"], warnings(result)) == (
            "identical",
            "identical",
            {},
        )
    assert "same_code" in warnings(compare(sh, "misleading.py:before", "misleading.py:after", *log, 4))
