"""A cut of scripts/soak: real programs must do the same under tare, in every mode."""

from pathlib import Path

import pytest

SOAK = Path(__file__).parents[2] / "scripts/soak"


@pytest.mark.parametrize(
    "words",
    ["quick --repeats 1", "go-cgo go-library git-lfs-start boehm-gc --repeats 10"],
    ids=["once", "often"],
)
def test_real_programs_are_unharmed(sh, words):
    sh.check(SOAK, *words.split(), "--keep", "failures", timeout=900)
