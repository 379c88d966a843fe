"""examples/mux at a small size."""

import json
import shutil
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "mux"


@pytest.fixture(autouse=True)
def example(sh, monkeypatch):
    monkeypatch.setenv("TARE_SMALL", "1")
    shutil.copytree(EXAMPLE, sh.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))


def compare(sh, fix, *words):
    words = ["train.py:stock", f"train.py:{fix}", "--python", sys.executable, "--runs", 1, *words]
    done = sh.tare("compare", *words, "--format", "json")
    return done.returncode, json.loads(done.stdout)["comparisons"]


@pytest.mark.parametrize("item_bytes", [64, 32768])
def test_the_draws_are_counted_apart_from_the_copies(sh, item_bytes):
    batches, items = 400, 400 * 32
    command = [sys.executable, "train.py", "--item-bytes", item_bytes, "--batches", batches]
    _, seen = sh.profile(*command, flags=["--all"])

    def site(function, start):
        inside = [row for row in seen["sites"] if row["function"] == function]
        [found] = [row for row in inside if (row["expression"] or "").startswith(start)]
        return found

    choice = site("StochasticMux._next_sample_index", "self.rng.choice(")
    copies = site("__stack_data", "np.array(")
    # A draw that finds its stream exhausted is repeated, about once in 64.
    assert items < choice["calls"] < items * 1.03
    assert copies["calls"] == batches
    assert copies["allocated_bytes"] >= items * item_bytes
    # Small copies are sampled, so their sum varies from run to run.
    assert copies["copied_bytes"] == pytest.approx(items * item_bytes, rel=0.02, abs=600_000)
    assert choice["copied_bytes"] < items * 1024


@pytest.mark.parametrize("fix", ["cached", "lean"])
def test_the_fixes_keep_the_stream(sh, fix):
    code, [result] = compare(sh, fix, "-L", "batches", 100)
    assert (code, result["output"]) == (0, "identical")


def test_the_prefetch_is_refused(sh):
    code, [result] = compare(sh, "prefetch")
    assert (code, result["verdict"], result["output"]) == (1, "refused", "different")


def test_the_explanation_starts_with_the_draw(sh):
    _, [result] = compare(sh, "lean", "-L", "batches", 400, "--explain", "--budget", 1)
    first = result["explanation"][0]
    assert first["expression"].startswith("self.rng.choice(")
    assert (first["function"], first["new_cpu_s"]) == ("StochasticMux._next_sample_index", 0)
