"""The reports of a saved `tare scale`, whose every figure is known."""

import json
from pathlib import Path

import pytest
from known_results import ODD_NAMES, save

SAMPLE = Path(__file__).parents[1] / "report/samples/scale-v3.json"


@pytest.fixture
def data():
    return json.loads(SAMPLE.read_text())["data"]


def saved(sh, data):
    return save(sh.folder / "in.tare", "scale", data, version=3)


def test_a_librarys_small_square_leads(sh, data):
    seen = sh.report(saved(sh, data))
    steep, linear, imported, rare = seen["lines"]
    assert [row["line"] for row in seen["lines"]] == [6, 5, 1, 7]
    assert [steep["exponent"], linear["exponent"], imported["exponent"]] == pytest.approx([2, 1, 0], abs=0.01)
    assert [steep["forecast_s"], linear["forecast_s"]] == pytest.approx([10_400, 1600], rel=0.02)
    assert (steep["inside"]["line"], steep["inside"]["cpu_s"][-1]) == (42, pytest.approx(1))
    assert linear["peak_exponent"] == pytest.approx(1, abs=0.01) and imported["fixed_s"] == pytest.approx(0.2)
    assert (rare["exponent"], rare["forecast_s"], rare["cpu_s"][0]) == (None, None, 0)


def test_text_fits_the_screen_and_takes_rows(sh, data):
    text = sh.check("tare", "report", saved(sh, data)).stdout
    assert max(map(len, text.splitlines())) <= 80
    assert all(part in text for part in ("at 800,000", "n^2.0", "2.89 h", "Index.add", "peak grows as"))
    brief = sh.check("tare", "report", "in.tare", "--rows", "1", "--format", "markdown").stdout
    assert "3 other lines" in brief and "load.py:6" in brief
    refused = sh.tare("report", "in.tare", "--own", "tables")
    assert refused.returncode == 2 and "tare scale --own" in refused.stderr


@pytest.mark.parametrize("width", [390, 1280])
def test_the_page_plots_the_lines_and_keeps_text_text(sh, show, tab, data, width):
    data["command"] = data["parameter"] = ODD_NAMES[0]
    for row, name in zip(data["lines"], ODD_NAMES, strict=False):
        row["spot"] |= {"file": name.replace("/", ""), "expression": name}
    tab.set_viewport_size({"width": width, "height": 900})
    page = show("report", saved(sh, data))
    titles = ["CPU time", "Forecast", "Part of the peak", "Forecast"]
    assert page.locator("figcaption b").all_text_contents() == titles and not page.locator("#planted").count()
    assert "<lambda>:5" in page.locator("figure").first.locator("text").all_text_contents()
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize(
    "fault", [{"values": [1, 2]}, {"values": [4, 3, 2, 1]}, {"runs": []}, {"forecast": 0}]
)
def test_a_damaged_file_is_refused(sh, data, fault):
    done = sh.tare("report", saved(sh, data | fault))
    assert done.returncode == 2 and "damaged" in done.stderr
