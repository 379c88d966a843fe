"""examples/image_pipeline at a small size."""

import json
import subprocess
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "image_pipeline"
FRAMES, HEIGHT, PIXELS = 40, 768, 1024 * 768
STAGES = {"pipeline": (None, FRAMES)} | dict.fromkeys(
    ["grey", "blur_x", "blur_y", "sharpen"], ("pipeline", FRAMES)
)


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setenv("TARE_SMALL", "1")


@pytest.fixture(scope="module")
def programs():
    subprocess.run(
        ["cargo", "build", "--release", "--locked", "--target-dir=target"], cwd=EXAMPLE, check=True
    )
    return EXAMPLE / "target" / "release"


def stages(seen):
    return {row["name"]: (row["parent"], row["calls"]) for row in seen["regions"]}


def too_small(seen):
    return [finding["message"] for finding in seen["findings"] if finding["code"] == "region_too_small"]


def test_small_stages_are_pointed_out(sh, programs):
    done, seen = sh.profile(programs / "probed")
    assert done.stdout == sh.check(programs / "unmarked").stdout
    entries = FRAMES * PIXELS
    assert stages(seen) == STAGES | {"luminance": ("grey", entries), "tone": ("sharpen", entries)}
    [message] = too_small(seen)
    assert "luminance" in message and "tone" in message and "blur" not in message


def test_marked_stages_leave_the_report(sh, programs):
    done, seen = sh.profile(programs / "marked", flags=["--memory"])
    assert done.stdout == sh.check(programs / "unmarked").stdout
    assert (stages(seen), too_small(seen)) == (STAGES, [])
    regions = {row["name"]: row for row in seen["regions"]}
    # The workers pad each row in a new vector. Rayon allocates a little too.
    assert regions["blur_x"]["allocations"] == pytest.approx(FRAMES * HEIGHT, rel=0.01)
    assert regions["sharpen"]["peak_heap_bytes"] >= PIXELS * 4 > regions["blur_y"]["peak_heap_bytes"]
    assert all(row["stack_bytes"] > 0 for row in seen["regions"])


def test_halide_builds(sh):
    sh.check(EXAMPLE / "halide" / "build.sh")
    assert sh.check("build/plain").stderr == ""
    for build, has_small_stages in [("profiled", True), ("no_profiling", False)]:
        report = sh.check(f"build/{build}").stderr
        assert ("blur_x:" in report, "boost:" in report) == (True, has_small_stages)
        words = ["build/plain", f"build/{build}", "--rtol", "1e-6", "--runs", 1, "--format", "json"]
        [result] = json.loads(sh.check("tare", "compare", *words).stdout)["comparisons"]
        # Which of the two depends on whether the processor has fused multiply-adds.
        assert result["output"] in ("identical", "close")
