"""The page of a history."""

import pytest
from known_results import ODD_NAMES, save

STEPS = {30: 1.12, 33: 1 / 1.12, 82: 1.1, 150: 0.6, 199: 1.5}


def estimate(ratio, error=1.02):
    return {"typical": ratio, "low": ratio / error, "high": ratio * error}


def known_history():
    level, points = 1, [{"commit": 0, "ratio": estimate(1, 1)}]
    for at in range(1, 200):
        level *= STEPS.get(at, 1)
        if (at % 4 == 0 or at in STEPS or at + 1 in STEPS) and not 100 <= at <= 110:
            points.append({"commit": at, "ratio": estimate(level)})
    line = {
        "function": ODD_NAMES[0],
        "file": "a.py",
        "line": 3,
        "old_cpu_s": 1,
        "new_cpu_s": 2,
        "significant": True,
    }
    same = {"old_s": 1e-3, "edits_benchmark": False, "lines": [line]}
    steps = [
        {"commit": at, "base": at - 1, "ratio": estimate(r), "new_s": r / 1e3, **same}
        for at, r in STEPS.items()
    ]
    gaps = [{"first": 100, "last": 110, "failure": ODD_NAMES[0]}]
    tracks = [{"name": ODD_NAMES[0], "points": points, "steps": steps, "gaps": gaps}]
    tracks += [{"name": name, "points": points[:1]} for name in ODD_NAMES[1:]]
    commits = [{"id": f"{at:03}a" * 10, "subject": ODD_NAMES[at % 6]} for at in range(200)]
    return {"history": {"commits": commits, "benchmarks": tracks, "least_step": 0.05, "timed": len(points)}}


@pytest.mark.parametrize("width", [390, 1280])
def test_each_benchmark_is_plotted_with_its_steps(sh, show, tab, width):
    tab.set_viewport_size({"width": width, "height": 900})
    page = show("report", save(sh.folder / "in.tare", "suite", known_history(), version=2))
    assert page.locator("figure").count() == len(ODD_NAMES) and not page.locator("#planted").count()
    assert page.locator("h2").first.inner_text() == ODD_NAMES[0]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    labels = page.locator("figure").first.locator("text", has_text="%")
    assert labels.all_text_contents() == ["+12%", "-11%", "+10%", "-40%", "+50%"]
    boxes = [label.bounding_box() for label in labels.all()]
    assert all(box["height"] >= 10 and 0 <= box["x"] <= width - box["width"] for box in boxes)
    assert boxes[2]["y"] < boxes[3]["y"]


def test_a_commit_that_is_not_there_is_refused(sh):
    data = known_history()
    data["history"]["commits"].pop()
    done = sh.tare("report", save(sh.folder / "in.tare", "suite", data, version=2))
    assert done.returncode == 2 and "damaged" in done.stderr
