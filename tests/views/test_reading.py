"""Finding things on the page, and reading it on a narrow screen."""

import pytest
from known_results import training
from known_times import job, leaky
from playwright.sync_api import expect
from reading import rows, track, walk

LONG = "a_name_that_goes_on_" * 15


def visible_rows(page):
    return page.locator("tbody tr:visible").all_text_contents()


def marked(page):
    script = "[...CSS.highlights.get('found')].map(range => range.startContainer.data)"
    return page.evaluate(script)


def test_search_filters_every_table(open_run):
    page = open_run(training())
    everything = visible_rows(page)
    for text, share in [("RNG.choice(keys)", "60%"), ("app.py:42", "20%"), ("in.bin", "0%"), ("blur", "0%")]:
        page.get_by_label("Search").fill(text)
        found = visible_rows(page)
        assert found and all(text.lower() in row for row in found), text
        expect(page.locator("#matched")).to_have_text(f"{share} matched")
    page.get_by_label("Search").fill("5,000,000,000")
    assert [row[-2] for row in rows(page, "#functions")] == ["walk"]
    page.get_by_label("Search").fill("")
    assert visible_rows(page) == everything


def test_search_marks_findings_and_finds_tracks(open_run):
    page = open_run(job())
    page.get_by_label("Search").fill("slow entries: 10")
    assert [text[:23] for text in marked(page)] == ["Slow entries: 10 of 500"]
    page.get_by_label("Search").fill("server")
    assert page.locator("#thread-tracks .track").all_text_contents() == ["server · tid 11"]
    page.get_by_label("Search").fill("([\\*😀")
    assert marked(page) == [] and visible_rows(page) == []


@pytest.mark.parametrize("width", [390, 800])
def test_long_names_cut_off_no_figure(open_run, tab, width):
    run = leaky(job())
    for row in run.data["functions"] + run.data["regions"] + run.data["threads"]:
        row["name"] += LONG
    for row in run.data["functions"]:
        row["file"] = f"/src/{LONG}.py"
    for row in run.data["sites"]:
        row["expression"] = LONG
    tab.set_viewport_size({"width": width, "height": 800})
    page = open_run(run)
    walk(page, "Down", "Enter")
    track(page, "MainThread").locator("canvas").hover()
    figures = page.locator(".number, #status > span, #moment > span, #held-lines b, .track .quiet, dd")
    script = """cells => cells.filter(cell => {
        const box = cell.getBoundingClientRect();
        const host = cell.closest(".scrolls, .track > span, #status, #moment, main").getBoundingClientRect();
        const isBox = getComputedStyle(cell).display != "inline";
        return box.right > host.right + 1 || (isBox && cell.scrollWidth > cell.clientWidth + 1);
    }).map(cell => cell.textContent)"""
    assert figures.count() > 100 and figures.evaluate_all(script) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
