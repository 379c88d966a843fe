"""What a check's reports put first, and how they fit a comment and a phone."""

import pytest
from known_results import ODD_NAMES, comparison, save

COMMENT_CHARACTERS = 65_536


def timed(name, ratio=1.5, warnings=(), **fields):
    measured = {**comparison(ratio), "warnings": [{"code": code, "message": "why"} for code in warnings]}
    return {"name": name, "status": "slower", "fails_gate": True, "comparison": measured, **fields}


def checked(sh, *benchmarks, **fields):
    result = {"check": {"base": "main", "gate": 0.05, "benchmarks": benchmarks, **fields}}
    return save(sh.folder / "check.tare", "suite", result, version=2)


def report(sh, path, form):
    return sh.check("tare", "report", path, "--format", form).stdout


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_what_could_hide_a_regression_is_shown_when_the_check_passes(sh, form):
    path = checked(
        sh,
        timed("sorts", 1.0, ["input_mutated"], status="same", fails_gate=False),
        {"name": "reads", "status": "new", "detail": "Traceback\nValueError: no rows"},
        skipped=["waits"],
    )
    text = " ".join(report(sh, path, form).split())
    assert "Check passed" in text and "but 1 benchmark could not be run in the base" in text
    assert "were not compared: reads" in text and "ValueError: no rows" in text
    assert "less work than the first: sorts" in text and "Skipped: waits" in text
    assert "New:" not in text


def test_a_comment_names_what_stayed_inconclusive(sh):
    path = checked(sh, timed("vague", 1.01, status="inconclusive", fails_gate=False))
    assert "Inconclusive: vague" in report(sh, path, "markdown")


def test_a_check_that_compared_nothing_does_not_pass(sh):
    path = checked(sh, {"name": "first", "status": "new"}, {"name": "second", "status": "removed"})
    assert report(sh, path, "text").startswith("Check failed: nothing was compared\n")


@pytest.mark.parametrize(
    ("count", "name", "detail"),
    [
        (3000, "test_parse", "no"),
        (90, "*" * 5000, "no"),
        (90, "test_parse", "😀" * 900),
        (1, "t", "x" * 70_000),
    ],
    ids=["many", "long names", "long failures", "one long line"],
)
def test_a_comment_fits_and_begins_with_the_worst(sh, count, name, detail):
    failed = [{"name": f"{name}{n}", "status": "failed", "detail": detail} for n in range(count)]
    text = report(sh, checked(sh, *failed, timed("slow")), "markdown")
    assert len(text.encode("utf-16-le")) / 2 <= COMMENT_CHARACTERS
    assert "could not be run, 1 benchmark slowed" in text and "0 |\n" in text
    assert "The other formats have" in text


@pytest.mark.parametrize("width", [320, 390, 800])
def test_each_figure_stands_under_its_heading_on_a_phone(sh, show, tab, width):
    tab.set_viewport_size({"width": width, "height": 800})
    page = show(
        "report", checked(sh, timed("long_" * 30, 12.5), timed(ODD_NAMES[0], 1.02, status="inconclusive"))
    )
    script = """cells => cells.map(cell => {
        const own = getComputedStyle(cell, "::before").content;
        // Firefox leaves `attr()` as it is written.
        if (own == "attr(data-heading)") return [cell.dataset.heading, cell.textContent];
        if (own != "none") return [JSON.parse(own), cell.textContent];
        const right = cell.getBoundingClientRect().right;
        const above = [...cell.closest("table").querySelectorAll("th")]
            .filter(heading => Math.abs(heading.getBoundingClientRect().right - right) < 2);
        return [above.map(heading => heading.textContent).join(" or "), cell.textContent];
    })"""
    assert dict(page.locator("tbody tr").first.locator(".number").evaluate_all(script)) == {
        "status": "TOO SLOW",
        "change": "+1150%",
        "99% interval": "+1112% to +1188%",
        "base": "10.5 ms",
        "now": "131 ms",
    }
    assert page.evaluate("document.documentElement.scrollWidth") <= width
