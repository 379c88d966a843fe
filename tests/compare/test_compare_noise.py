"""Outputs that are random, or only close."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import tare
from comparing import ONCE, compare, run


def functions(sh, source, *words, **options):
    sh.write("v.py", source)
    return compare(sh, "v.py:a", "v.py:b", *ONCE, *words, **options)


@pytest.mark.parametrize(
    ("top", "argument"),
    [
        ("import numpy", "numpy.random.default_rng().random(3)"),
        ("", "__import__('numpy').random.rand(3)"),
        ("import numpy; DATA = numpy.random.rand(3)", "DATA"),
        ("import random; DATA = random.random()", "DATA"),
    ],
)
def test_both_sides_get_equal_random_data(sh, top, argument):
    source = f"{top}\ndef make(): return ({argument},)\ndef a(x): return x + x\ndef b(x): return 2 * x"
    assert functions(sh, source, "--args", "v.py:make")["output"] == "identical"


@pytest.mark.parametrize("module", ["random", "numpy.random"])
@pytest.mark.parametrize(("seeding", "output"), [("", "unstable"), ("generator.seed(7)", "identical")])
def test_the_calls_are_as_random_as_their_module_leaves_them(sh, module, seeding, output):
    source = f"import {module} as generator\n{seeding}\na = lambda: generator.bytes(16)\nb = lambda: a()"
    source = source.replace("bytes", "randbytes") if module == "random" else source
    assert functions(sh, source)["output"] == output


NOISY = """
    import numpy, uuid
    def a(answer=42, shift=0, steps=3):
        noise = numpy.random.default_rng().normal(size=100) * 1e-6
        return str(uuid.uuid4()), answer, numpy.ones(100) + noise + shift, [1] * steps
    def b(): return a({})
"""


@pytest.mark.parametrize(
    ("change", "place"),
    [("answer=43", "result[1]"), ("shift=1e-3", "result[2]"), ("steps=4", "result[3][3]")],
)
def test_noise_hides_no_difference_that_is_far_beyond_it(sh, change, place):
    result = functions(sh, NOISY.format(change), code=1)
    assert result["verdict"] == "refused" and f"at {place}" in result["output_detail"]


def test_a_difference_like_the_noise_is_no_refusal(sh):
    assert functions(sh, NOISY.format("shift=1e-6"))["output"] == "unstable"


def tolerance_named_in(detail):
    relative = float(re.search(r"rtol[ =](\S+) would pass", detail)[1])
    assert 2e-8 < relative < 7e-8 and "The largest difference is 1e-4, at" in detail
    return relative


def test_float_types_may_differ_under_the_tolerance_that_the_refusal_names(sh):
    source = """
        import numpy
        def a(): return numpy.arange(1, 20_000) / 7
        def b(): return a().astype("f4")
    """
    relative = tolerance_named_in(functions(sh, source, code=1)["output_detail"])
    assert functions(sh, source, "--rtol", relative)["output"] == "close"


@pytest.mark.parametrize(
    "make",
    [lambda numbers: numbers * 1j, lambda numbers: pd.DataFrame({"x": numbers}), pl.Series, pa.array],
    ids=["complex", "pandas", "polars", "arrow"],
)
def test_so_may_those_of_complex_numbers_and_of_frames(make):
    a, b = (make((np.arange(1, 20_000) / 7).astype(dtype)) for dtype in ("f8", "f4"))
    [refused] = tare.compare(lambda: a, lambda: b, runs=1).to_dict()["comparisons"]
    relative = tolerance_named_in(refused["output_detail"])
    assert tare.compare(lambda: a, lambda: b, runs=1, rtol=relative).output == "close"


def test_an_integer_type_is_no_float_type(sh):
    source = "import numpy\ndef a(): return numpy.ones(3)\ndef b(): return numpy.ones(3, int)"
    assert "No tolerance would pass" in functions(sh, source, "--rtol", 0.1, code=1)["output_detail"]


def test_the_page_of_a_failed_sweep_says_so_first(sh):
    done = run(sh, "bench", "test {n} -lt 3", "-L", "n", "1,2,3,4", *ONCE, "-o", "page.html")
    page = (sh.folder / "page.html").read_text()
    assert done.returncode == 2 and "after 2 of its 4 comparisons" in " ".join(done.stdout.split())
    assert -1 < page.find("after 2 of its 4 comparisons") < page.index("<table")
