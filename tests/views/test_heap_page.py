"""The page of a heap, from the sample of its saved file."""

import gzip
from pathlib import Path

import pytest

SAMPLE = Path(__file__).parents[1] / "report/samples/heap-v3.json"


@pytest.mark.both_browsers
def test_tiles_fill_the_treemap_in_proportion(sh, show):
    (sh.folder / "in.tare").write_bytes(gzip.compress(SAMPLE.read_bytes()))
    sizes = {row["path"]: row["bytes"] for row in sh.report("in.tare")["holders"]}
    assert sizes["shop.REGISTRY.sessions"] == 41_000_000 and sum(sizes.values()) == 80_000_000
    tab = show("report", "in.tare")
    whole = tab.locator(".treemap").bounding_box()
    tiles = {
        tile.locator(".name").text_content(): tile.bounding_box() for tile in tab.locator(".treemap li").all()
    }
    shares = {
        name: box["width"] * box["height"] / whole["width"] / whole["height"] for name, box in tiles.items()
    }
    assert shares == pytest.approx({path: size / 80e6 for path, size in sizes.items()}, abs=0.003)
    for name, box in (tile for tile in tiles.items() if shares[tile[0]] > 0.01):
        point = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
        assert tab.evaluate(
            "([x, y]) => document.elementFromPoint(x, y).closest('li').title", point
        ).startswith(name)
    assert tab.locator(".grown .name").all_text_contents() == ["shop.REGISTRY.sessions"]
