"""The pages of diffs and comparisons."""

from itertools import combinations

import pytest
from known_results import ODD_NAMES, Recording, comparison, save
from playwright.sync_api import expect
from reading import reload, rows, walk
from test_profile_page import colour_at


@pytest.mark.both_browsers
def test_diff_shows_what_grew_shrank_and_vanished(sh, show):
    old = Recording("/old/app.py").spend(["main", "train"], 8).spend(["main", "load"], 1)
    old.spend(["main", "gone"], 0.8).spend(["main", "same"], 0.4)
    new = Recording("/new/app.py").spend(["main", "same"], 0.404).spend(["main", "load"], 3)
    new.spend(["main", "train"], 2).spend(["main", ODD_NAMES[0]], 0.1)
    page = show("diff", old.save(sh.folder / "old.tare"), new.save(sh.folder / "new.tare"))
    changes = rows(page, "#changes")
    assert [row[:4] + row[5:6] for row in changes[:2]] == [
        ["−6.00 s", "8.00 s", "2.00 s", "▼ shrank", "train"],
        ["+2.00 s", "1.00 s", "3.00 s", "▲ grew", "load"],
    ]
    assert (changes[3][5], changes[4][3]) == (ODD_NAMES[0], "within sampling error")
    shrank, grew = colour_at(page, 0.5, 2), colour_at(page, 0.8, 2)
    assert shrank[2] > shrank[0] and grew[0] > grew[2]
    assert walk(page, "Down", "Down").startswith("train 8.00 s → 2.00 s · −6.00 s")
    assert walk(page, "Right", "Right", "Right").startswith("gone 800 ms → 0 s")
    page.get_by_label("Width").select_option("new")
    assert walk(page, "Down", "Down").startswith("load 1.00 s → 3.00 s · +2.00 s")
    page.get_by_label("Invert").check()
    assert walk(page, "Down", "Right").startswith("train 8.00 s → 2.00 s")
    walk(page, "Enter")
    page.get_by_label("Search").fill("gone")
    reload(page)
    assert walk(page).startswith("train 8.00 s → 2.00 s") and len(rows(page, "#changes")) == 1
    expect(page.get_by_label("Width")).to_have_value("new")
    expect(page.get_by_label("Invert")).to_be_checked()


def test_a_diff_leads_with_waiting_if_that_changed_more(sh, show):
    old = Recording().spend(["main", "fetch"], 1, wait_s=5).save(sh.folder / "old.tare")
    new = Recording().spend(["main", "fetch"], 2, wait_s=1).save(sh.folder / "new.tare")
    page = show("diff", old, new)
    expect(page.locator(".verdict")).to_contain_text("Waiting: 5.00 s → 1.00 s")
    assert [row[0] for row in rows(page, ".scrolls:not([id])")] == ["-4.00 s", "+1.00 s"]
    assert page.locator("h2").all_text_contents()[1] == "Flame graph CPU time"


def test_diff_of_counts_against_times_is_in_shares(sh, show):
    sh.write("old.folded", "main (app.py:1);train (app.py:5) 30\nmain (app.py:1) 10\n")
    new = Recording().spend(["main", "train"], 1).spend(["main"], 3).save(sh.folder / "new.tare")
    assert walk(show("diff", "old.folded", new), "Down", "Down").startswith("train 75% → 25% · −50%")


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2


def test_comparison_plots_its_figures_where_the_axes_say(sh, show):
    results = {"comparisons": [comparison(0.4, names=("old", ODD_NAMES[0]))]}
    page = show("report", save(sh.folder / "c.tare", "comparisons", results))
    expect(page.locator(".verdict")).to_contain_text("B is 2.5× faster")
    expect(page.get_by_role("img", name="Rounds over time")).to_contain_text(f"B: {ODD_NAMES[0]}")
    assert page.locator("#planted").count() == 0

    ratio = page.get_by_role("img", name="Ratio")
    dot = ratio.locator("path[fill^='#']").first
    assert centre(dot) == pytest.approx(centre(ratio.get_by_text("0.4×", exact=True)), abs=2)
    spread = page.get_by_role("img", name="Distribution")
    a, b = map(centre, spread.locator("path[stroke-width='1.6']").all())
    assert b < centre(spread.get_by_text("6.00 ms")) < centre(spread.get_by_text("10.0 ms")) < a


def test_a_sweep_is_a_plot(sh, show):
    sweep = [
        comparison(ratio, parameters={"n": n}) for n, ratio in (("4", 1.2), ("100", 0.8), ("50000", 0.25))
    ]
    page = show("report", save(sh.folder / "c.tare", "comparisons", {"comparisons": sweep}))
    expect(page.get_by_role("img", name="Sweep")).to_contain_text("50000")
    dots = [
        centre(dot) for dot in page.get_by_role("img", name="Ratio by value").locator("path[fill^='#']").all()
    ]
    assert len(dots) == 3 and dots == sorted(dots, reverse=True)
    assert page.locator(".verdict").count() == 3


SWEEPS = {
    "paths": [
        {"input": f"/data/warehouse/exports/{month}/events/part-00000.parquet"}
        for month in ("may", "june", "july")
    ],
    "numbers": [{"n": str(10**power)} for power in range(12, 19)],
    "pairs": [
        {"model": f"transformer-{size}-uncased-finetuned", "precision": f"mixed-float{bits}-with-scaling"}
        for size in ("base", "large", "huge")
        for bits in (8, 16, 32)
    ],
    "wide letters": [{"mode": f"WWWWMMMM_{n}_MMMMWWWW"} for n in range(7)],
}


@pytest.mark.parametrize("values", SWEEPS)
def test_a_sweeps_labels_stay_distinct_and_apart(sh, show, values):
    names = [
        f"python run.py --engine {engine} --input the-same-long-ending.json" for engine in ("old", "new")
    ]
    sweep = [comparison(0.5, names, parameters) for parameters in SWEEPS[values]]
    page = show("report", save(sh.folder / "c.tare", "comparisons", {"comparisons": sweep}))
    boxes = "texts => texts.map(text => [text.textContent, text.getBoundingClientRect().toJSON()])"
    for plot in page.locator("svg").all()[:4]:
        labels, frame = plot.locator("text").evaluate_all(boxes), plot.bounding_box()
        assert all(
            frame["x"] <= box["left"] and box["right"] <= frame["x"] + frame["width"] for _, box in labels
        )
        for (one, a), (other, b) in combinations(labels, 2):
            assert one.removeprefix("A: ") != other.removeprefix("B: ")
            assert (
                a["right"] <= b["left"]
                or b["right"] <= a["left"]
                or abs(a["top"] - b["top"]) > 0.8 * a["height"]
            )
    text = sh.check("tare", "report", "c.tare", env={"COLUMNS": "60"}).stdout
    table = text[text.index("\nsweep") :].splitlines()[2 : 2 + len(sweep)]
    assert len({row.split("  ")[0] for row in table}) == len(sweep), text


def test_a_benchmark_and_a_refusal_show_no_ratio(sh, show):
    bench = {"kind": "bench", "comparisons": [{**comparison(2), "judgement": None}]}
    page = show("report", save(sh.folder / "b.tare", "comparisons", bench))
    assert page.locator("figcaption b").all_text_contents() == ["Distribution", "Rounds over time"]

    judgement = {"verdict": "refused", "output": {"status": "different"}}
    refused = {"comparisons": [{"variants": [{"name": "a"}, {"name": "b"}], "judgement": judgement}]}
    page = show("report", save(sh.folder / "r.tare", "comparisons", refused))
    expect(page.locator(".verdict")).to_contain_text("refused")
    assert page.locator("svg").count() == 0


@pytest.mark.parametrize("width", ["old", "new", "both"])
def test_an_inverted_diff_counts_the_stacks_that_one_side_lacks(sh, show, width):
    old = Recording().spend(["main", "gone", "work"], 5).spend(["main", "work"], 1)
    new = Recording().spend(["main", "work"], 2).spend(["main", "added", "work"], 0.5)
    page = show("diff", old.save(sh.folder / "old.tare"), new.save(sh.folder / "new.tare"))
    page.get_by_label("Invert").check()
    page.get_by_label("Width").select_option(width)
    assert walk(page, "Down").startswith("work 6.00 s → 2.50 s · −3.50 s")


def test_a_diff_leads_with_the_terminals_lines(sh, show):
    old = Recording().spend(["main", "train"], 8).spend(["main", "load"], 1).save(sh.folder / "old.tare")
    new = Recording().spend(["main", "train"], 2).spend(["main", "load"], 3).save(sh.folder / "new.tare")
    page, text = show("diff", old, new), " ".join(sh.check("tare", "diff", old, new).stdout.split())
    first = rows(page, ".scrolls:not([id])")
    assert first[0][:3] == ["-6.00 s", "8.00 s", "2.00 s"]
    assert all(" ".join(" ".join(row).split()) in text for row in first)
    assert page.locator("table").first.bounding_box()["y"] < page.locator("#flame").bounding_box()["y"]
