"""Memory on the page: by line over time, in a range, and the whole of the peak."""

import pytest
from known_results import MIB, training
from known_times import job, leaky
from playwright.sync_api import expect
from reading import rows, state_at, track, type_range, walk


def legend(page):
    return [entry.strip() for entry in page.locator("#held-lines > span").all_text_contents()]


@pytest.mark.parametrize("run", [leaky(), leaky(job())], ids=["leaks alone", "with times"])
def test_live_memory_is_stacked_by_line(open_run, run):
    page = open_run(run)
    names = [entry.split()[-1] for entry in legend(page)]
    assert names == ["keep", "load", "table_7", "table_6", "table_5", "table_4", "lines"]
    assert legend(page)[-1] == "up to 6.00 MiB 3 other lines"
    expect(track(page, "Live memory")).to_contain_text("up to 228 MiB")
    # 90 of the track's 119 pixels from the top, 56 MiB are stacked below.
    early, late = (state_at(page, "Live memory", share, down=90) for share in (0.4, 0.7))
    assert (early.split()[-1], late.split()[-1]) == ("load", "keep")
    assert state_at(page, "Live memory", 0.4, down=10) is None

    canvas = track(page, "Live memory").locator("canvas")
    canvas.hover(position={"x": 0.255 * canvas.bounding_box()["width"], "y": 50})
    expect(page.locator("#moment")).to_contain_text("154 MiB")
    assert legend(page)[0].startswith("26.0 MiB app.py:")


def test_a_range_has_what_from_and_to_give(open_run):
    page = open_run(leaky())
    assert walk(page).startswith("all 228 MiB")
    type_range(page, 2, 6.05)
    seen = rows(page, "#lines")
    assert [(row[0], row[-1]) for row in seen] == [("40.5 MiB", "keep")]
    assert rows(open_run(leaky(), "--from", 2, "--to", 6.05), "#lines") == seen


def test_shares_of_the_peak_are_of_all_of_it(open_run):
    run = training()
    run.data["usage"][0]["usage"]["peak_resident_bytes"] = 10 * MIB
    run.data["memory"] = {"peak_anonymous_bytes": 110 * MIB, "unattributed_bytes": 100 * MIB}
    page = open_run(run)
    page.get_by_label("Measure").select_option(label="Memory at the peak")
    assert walk(page, "Down").startswith("[unattributed] 100 MiB · 91%")
    assert [row[:3] for row in rows(page, "#lines")] == [["100 MiB"] * 2 + ["91%"], ["10.0 MiB"] * 2 + ["9%"]]
