"""Opening a line on the page: its function's source, its callers, and what it calls."""

import pytest
from known_results import Recording, deep
from known_source import Sourced, program
from playwright.sync_api import expect
from reading import back, reload, rows, type_range, walk


def printed(page, heading):
    return page.locator(".scrolls:not([id])").filter(
        has=page.get_by_role("columnheader", name=heading, exact=True)
    )


def opened(page):
    return page.locator("#chosen").inner_text()


def totals(page):
    return {int(row[3]): row[0] for row in rows(page, "#listing") if row[0]}


def names(page, table):
    return [(row[0], row[-1].split(" app.py")[0].split(" frames/")[0]) for row in rows(page, table)]


@pytest.mark.both_browsers
def test_a_line_shows_its_source_its_callers_and_what_it_calls(open_run):
    page = open_run(program())
    printed(page, "CPU").get_by_role("link", name="app.py:7").first.click()
    assert opened(page) == "app.py:7 6.00 s total (60%) · in load"
    expect(page.locator("#listing")).to_be_in_viewport(ratio=1)
    assert rows(page, "#listing") == [
        ["", "", "", "3", "def load(path):"],
        ["", "", "", "4", "    # Slow on a cold disk."],
        ["500 ms", "5%", "500 ms", "5", "    text = read(path)"],
        ["", "", "", "6", ""],
        ["6.00 s", "60%", "6.00 s", "7", "    return größe(text) + frames.parse(text)"],
    ]
    assert page.locator("#listing [aria-current] mark").all_text_contents() == ["frames.parse(text)"]
    assert rows(page, "#callers") == [
        ["4.00 s", "67%", "main app.py:11 load(path)"],
        ["2.00 s", "33%", "main app.py:12 load(path)"],
    ]
    assert [name for _, name in names(page, "#callees")] == [
        "parse",
        "… 4 frames",
        "scan",
        "memchr libc.so.6",
    ]
    assert names(page, "#leaves") == [("5.00 s", "memchr libc.so.6"), ("1.00 s", "load")]
    assert rows(page, "#expressions") == [
        ["5.00 s", "83%", "frames.parse(text)"],
        ["1.00 s", "17%", "größe(text)"],
    ]
    page.get_by_role("button", name="4 frames").press("Enter")
    expect(page.get_by_role("link", name="layer_1").first).to_be_focused()
    assert len(rows(page, "#callees")) == 7


@pytest.mark.both_browsers
def test_callers_and_callees_open_in_turn_and_back_returns(open_run):
    page = open_run(program())
    page.locator("#lines").get_by_role("link").first.press("Enter")
    page.locator("#callers").get_by_role("link").last.press("Enter")
    assert opened(page).startswith("app.py:12 2.00 s total") and page.url.endswith("app.py%3A12")
    assert totals(page) == {11: "4.50 s", 12: "2.00 s", 13: "2.00 s"}
    assert "</script>" in rows(page, "#listing")[3][-1] and not page.locator("#planted").count()
    page.get_by_role("link", name="Line 13").press("Enter")
    expect(page.get_by_role("link", name="Line 13")).to_be_focused()
    page.locator("#callees").get_by_role("link", name="dot").press("Enter")
    reload(page)
    assert opened(page) == "dot.c:22 2.00 s total (20%) · in dot"
    assert rows(page, "#listing")[2] == ["2.00 s", "20%", "2.00 s", "22", "    sum += a * b;"]
    back(page)
    expect(page.locator("#chosen")).to_contain_text("app.py:13")
    page.locator("#chosen").press("Escape")
    expect(page.locator("#detail")).to_be_hidden()


def test_a_librarys_line_has_its_callers_up_to_the_users(open_run):
    page = open_run(program())
    page.locator("#functions").get_by_role("link", name="scan").click()
    assert [name for _, name in names(page, "#callers")] == ["layer_4", "… 4 frames", "load"]


def test_an_import_leads_straight_to_its_module(open_run):
    stack = [("app", "<module>", 1, 1), ("importer", "_find_and_load", 5, 6), ("frames", "<module>", 1, 8)]
    page = open_run(Sourced().at(0, 1000, stack))
    page.locator("#lines").get_by_role("link").click()
    assert rows(page, "#callees") == [["1.00 s", "100%", "<module> frames/io.py:8"]]


def test_closing_and_back_return_to_the_link(open_run):
    page = open_run(program())
    link = printed(page, "at end").get_by_role("link")
    link.scroll_into_view_if_needed()
    link.click()
    back(page)
    expect(page.locator("#detail")).to_be_hidden()
    expect(link).to_be_in_viewport()
    link.click()
    page.get_by_role("button", name="Close").click()
    expect(link).to_be_focused()
    expect(link).to_be_in_viewport()


def test_each_place_opens_its_line_in_the_measure_that_it_speaks_of(open_run):
    page = open_run(program())
    for place, heading in [
        (printed(page, "waiting").get_by_role("cell").first, "app.py:5 12.0 s"),
        (printed(page, "at end").get_by_role("link"), "app.py:5 64.0 MiB"),
        (page.locator(".note[title=mostly_waiting]").get_by_role("link"), "app.py:5 12.0 s"),
        (page.locator("#held-lines").get_by_role("link"), "app.py:5 64.0 MiB"),
        (printed(page, "native code under those lines").get_by_role("link"), "dot.c:22 2.00 s"),
        (printed(page, "CPU").get_by_role("row").filter(has_text="answer()").last, "app.py:7 1.50 s"),
    ]:
        place.click()
        assert opened(page).startswith(heading)
    walk(page, "Down", "Down", "Enter")
    assert opened(page) == "main 8.50 s total (85%) · app.py:9" and set(totals(page)) == {11, 12, 13}


@pytest.mark.parametrize("view", ["functions", "tree"])
def test_the_other_views_open_their_functions(open_run, view):
    page = open_run(program(), "--view", view, "--measure", "cpu")
    page.get_by_role("link", name="app.py:3").first.click()
    assert opened(page).startswith("load 6.50 s total")


def test_the_figures_follow_the_range_and_the_switches(open_run):
    page = open_run(program())
    page.locator("#lines").get_by_role("link").first.click()
    type_range(page, 3, 8.25)
    assert totals(page) == {5: "250 ms", 7: "3.00 s"}
    assert [row[0] for row in rows(page, "#callers")] == ["2.00 s", "1.00 s"]
    page.get_by_label("Native frames").uncheck()
    assert names(page, "#callees")[-1] == names(page, "#leaves")[0] == ("2.00 s", "scan")
    page.get_by_role("button", name="Whole run").click()
    page.locator("#listing").get_by_text("read(path)").click()
    assert page.locator("#measures button").all_text_contents() == [
        "CPU time 500 ms",
        "Waiting 12.0 s",
        "Memory held at the end 64.0 MiB",
    ]
    page.get_by_role("button", name="Waiting 12.0 s").click()
    assert totals(page) == {5: "12.0 s"}
    page.get_by_label("Thread", exact=True).select_option("1")
    assert totals(page) == {} and len(rows(page, "#listing")) == 5


def test_runs_of_text_have_a_gap_between_them(open_run):
    page = open_run(program())
    page.locator("#functions").get_by_role("link", name="<module>").click()
    assert [row[3] for row in rows(page, "#listing")] == ["1", "⋮", "39", "40"]


def test_a_long_function_opens_at_its_line_on_a_phone(open_run, tab):
    run = program()
    run.data["sources"]["/src/dot.c"] = dict.fromkeys(range(1, 500), "step(); " * 40)
    run.at(0, 100, [("c", "dot", 20, 400)], thread=1)
    tab.set_viewport_size({"width": 390, "height": 800})
    page = open_run(run)
    page.locator("#lines").get_by_role("link", name="dot.c:400").click()
    expect(page.get_by_role("link", name="Line 400")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_profiles_without_text_or_lines_open_too(sh, open_run, show):
    page = open_run(Recording().spend(["main", "train", "c_dot"], 4))
    page.locator("#lines").get_by_role("link").click()
    assert totals(page) == {12: "4.00 s"}
    expect(page.locator("#no-source")).to_contain_text("no source text")
    page = show("report", sh.write("in.folded", "main;work;leaf 3\nmain;work 1\n").name)
    page.locator("#functions").get_by_role("link", name="work").click()
    expect(page.locator("#listing")).to_be_hidden()
    assert rows(page, "#callers") + rows(page, "#callees") == [
        ["4 samples", "100%", "main"],
        ["3 samples", "75%", "leaf"],
    ]


def test_recursion_counts_once_and_is_folded(open_run):
    page = open_run(deep())
    page.locator("#functions").get_by_role("link", name="ping").click()
    assert names(page, "#callers") == [("3.00 s", "main")]
    assert [name for _, name in names(page, "#callees")] == ["pong", "ping", "pong", "… 9,996 frames", "leaf"]
