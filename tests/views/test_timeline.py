"""The page's timeline, and what follows its range."""

import random
import re

import pytest
from known_results import ODD_NAMES, training
from known_times import Timed, job, jumble, pooled
from playwright.sync_api import expect
from reading import back, regions, reload, rows, state_at, track, type_range, walk


def chosen(page):
    return [float(page.locator(edge).input_value()) for edge in ("#from", "#to")]


def point(page, share):
    page.locator("#ruler").scroll_into_view_if_needed()
    box = page.locator("#ruler").bounding_box()
    page.mouse.move(box["x"] + share * box["width"], box["y"] + 10, steps=3)


def drag(page, start, end):
    point(page, start)
    page.mouse.down()
    point(page, end)
    page.mouse.up()


def spelt(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def totals(page):
    return {row[-2]: row[1] for row in rows(page, "#functions")}


@pytest.mark.both_browsers
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_tracks_show_states_regions_and_memory(open_run, scheme):
    page = open_run(job())
    if scheme == "dark":
        page.get_by_role("button", name="Light / dark").click()
    main = [state_at(page, "MainThread", share) for share in (0.1, 0.25, 0.36)]
    assert main == ["running", "garbage collection", "waiting"]
    assert [state_at(page, "server", at) for at in (0.05, 0.15, 0.5)] == [
        "running",
        "waiting for the GIL",
        "waiting",
    ]
    assert [state_at(page, "step", share) for share in (0.2, 0.5)] == [None, "region open"]
    track(page, "Memory").locator("canvas").hover(position={"x": 5, "y": 5})
    expect(page.locator("#moment")).to_contain_text("20.0 MiB anonymous")
    expect(track(page, "Memory")).to_contain_text("up to 200 MiB")


def test_idle_and_queued_are_not_waiting(open_run):
    page = open_run(pooled())
    main = [state_at(page, "MainThread", share) for share in (0.6, 0.8, 0.95)]
    assert main == ["running", "queued for a core", "waiting"]
    assert state_at(page, "server", 0.5) == "idle"
    type_range(page, 2.5, 3.8)
    for measure, total in [("Waiting", "300 ms"), ("Idle", "1.30 s"), ("Queued for a core", "500 ms")]:
        page.get_by_label("Measure").select_option(label=measure)
        assert walk(page).startswith(f"all {total}")


def test_the_lines_of_any_range_are_the_terminals(sh, open_run):
    page = open_run(pooled())
    assert [row[0] for row in rows(page, "#lines")] == ["2.00 s", "1.00 s"]
    assert page.locator("#lines mark").all_text_contents() == ["render(rows)"]
    for start, end in [(0, 4), (1.5, 2.9), (2.6, 4)]:
        type_range(page, start, end)
        lines = sh.report("in.tare", "--from", start, "--to", end)["lines"]
        expected = [(spelt(line["cpu_s"]), f"app.py:{line['line']}") for line in lines if line["cpu_s"]]
        assert [(row[0], row[3]) for row in rows(page, "#lines")] == expected


@pytest.mark.both_browsers
def test_dragging_drives_the_graph_and_the_tables(open_run):
    page = open_run(job())
    drag(page, 0.19, 0.11)
    assert chosen(page) == pytest.approx([1.1, 1.9], abs=0.02)
    assert set(totals(page)) == {"main", "load"}
    assert [row[-1] for row in rows(page, "#lines")] == ["load"]
    assert re.match(r"load (79|80|81)\d ms · 100%", walk(page, "End"))
    assert regions(page)["step"]["entries"] == "0"
    drag(page, 0.9, 1.02)
    assert chosen(page)[1] == 10 and "load" not in totals(page)
    drag(page, 0.5, 0.5)
    assert walk(page).startswith("all 9.00 s") and regions(page)["step"]["entries"] == "500"


@pytest.mark.chromium_only
def test_only_a_sideways_touch_changes_the_range(open_run, tab):
    tab.set_viewport_size({"width": 400, "height": 700})
    session = tab.context.new_cdp_session(tab)
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    page = open_run(job())
    type_range(page, 1, 2)

    def swipe(across, down):
        lane = track(page, "MainThread").locator("canvas")
        lane.evaluate("lane => lane.scrollIntoView({ block: 'center' })")
        box, top = lane.bounding_box(), page.evaluate("scrollY")
        x, y = box["x"] + box["width"] / 2, box["y"] + 10
        for step in range(21):
            point = {"x": x + across * box["width"] * step / 20, "y": y + down * step / 20}
            session.send(
                "Input.dispatchTouchEvent",
                {"type": "touchMove" if step else "touchStart", "touchPoints": [point]},
            )
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        return top

    swipe(0.3, 0)
    expect(page.locator("#from")).not_to_have_value("1.000")
    page.wait_for_function("!location.hash.startsWith('#from=1&')")
    swiped, address = chosen(page), page.url
    assert swiped == pytest.approx([5, 8], abs=0.05)
    swipe(0, 0)
    for across in (0, 0.15):
        page.wait_for_function("top => scrollY > top", arg=swipe(across, -150))
    assert (chosen(page), page.url) == (swiped, address)


@pytest.mark.parametrize("width", [390, 700, 1200])
def test_tracks_keep_their_rank_and_process_name(open_run, tab, width):
    run = Timed(["ThreadPoolExecutor-of-the-input-pipeline_0"] * 3)
    run.data["processes"] = [
        {"pid": 4_000_000 + n, "rank": n // 2, "command": ["/bin/python", "train.py"]} for n in range(3)
    ]
    run.data["processes"][1]["role"] = "loader"
    for number, thread in enumerate(run.data["threads"]):
        thread["process"] = number
        run.at(0, 100 - number, ["main"], thread=number)
    tab.set_viewport_size({"width": width, "height": 800})
    labels = open_run(run).locator("#thread-tracks .track > button")
    assert [text.split(" · ")[:2] for text in labels.all_text_contents()] == [
        ["rank 0", "python train.py"],
        ["rank 0", "loader"],
        ["rank 1", "python train.py"],
    ]
    is_cut = "label => label.scrollWidth > label.clientWidth || label.scrollHeight > label.clientHeight + 2"
    assert not any(label.evaluate(is_cut) for label in labels.all())


def test_the_keyboard_selects_moves_resizes_and_zooms(open_run):
    page = open_run(job())
    page.locator("#tracks").focus()
    for key, edges in [
        ("ArrowRight", [0, 1]),
        ("ArrowRight", [0.2, 1.2]),
        ("Shift+ArrowRight", [0.2, 1.4]),
        ("End", [8.8, 10]),
        ("ArrowRight", [8.8, 10]),
        ("Shift+Home", [0, 10]),
        ("Home", [0, 1]),
        ("Enter", [0, 1]),
    ]:
        page.keyboard.press(key)
        assert chosen(page) == edges, key
    assert totals(page) == {"main": "1.00 s", "load": "1.00 s", "serve": "1.00 s"}
    assert state_at(page, "server", 0.9) == "running"
    page.keyboard.press("Escape")
    assert chosen(page) == [0, 10] and state_at(page, "server", 0.9) == "waiting"


def test_the_selection_survives_reload_and_back(open_run):
    page = open_run(job())
    type_range(page, 1, 2.5)
    page.get_by_role("button", name="Zoom to range").click()
    track(page, "server").get_by_role("button").click()
    page.get_by_label("Measure").select_option(label="Waiting")
    reload(page)
    assert chosen(page) == [1, 2.5] and totals(page) == {"serve": "1.50 s", "accept": "500 ms"}
    assert state_at(page, "server", 0.5) == "waiting for the GIL"
    back(page)
    back(page)
    expect(page.locator("#status")).to_contain_text("all 1.50 s")
    expect(page.locator("#thread")).to_have_value("")
    for _ in range(3):
        back(page)
    expect(page.locator("#status")).to_contain_text("all 9.00 s")


@pytest.mark.parametrize(
    "fragment",
    ["from=x&to=NaN", "from=50", "from=3&to=1", "thread=9&region=<b>&zoom=_&measure=?&at=:x&flame=99_x"],
)
def test_an_address_that_fits_nothing_shows_the_whole_run(open_run, fragment):
    page = open_run(job())
    type_range(page, 1, 2)
    page.evaluate("fragment => location.hash = fragment", fragment)
    expect(page.locator("#status")).to_contain_text("all 9.00 s")


def test_slow_entries_link_to_their_moment(open_run):
    page = open_run(job())
    expect(page.locator(".note").first).to_contain_text("Slow entries: 10 of 500 entries of step")
    page.locator(".moments").get_by_role("link", name="210 ms at 4.190 s").click()
    expect(page.locator("#to")).to_have_value("4.400")
    assert totals(page) == {"main": "210 ms", "save": "200 ms", "train": "10.0 ms", "c_dot": "6.00 ms"}
    assert regions(page)["step"].items() >= {"entries": "1", "longest": "210 ms"}.items()
    expect(track(page, "step").locator("a")).to_have_count(10)
    track(page, "step").get_by_role("link", name="at 8.390 s").click()
    expect(page.locator("#from")).to_have_value("8.390")


def test_counts_are_missing_in_a_selection(open_run):
    page = open_run(job())

    def calls():
        return next(row[3] for row in rows(page, "#functions") if row[-2] == "train")

    page.get_by_label("Measure").select_option(label="Calls")
    assert calls() == "500"
    type_range(page, -5, -1)
    assert chosen(page) == [5, 9] and calls() == "–"
    expect(page.get_by_role("option", name="Calls", exact=True)).to_be_disabled()
    expect(page.locator("#hint")).to_contain_text("missing in a range")
    page.get_by_role("button", name="Whole run").click()
    assert calls() == "500"
    track(page, "forward").get_by_role("button").click()
    assert calls() == "–" and walk(page).startswith("all 3.00 s")


@pytest.mark.parametrize("seed", range(3))
def test_a_range_has_the_figures_of_from_and_to(open_run, seed):
    rng, page, seen = random.Random(seed), open_run(jumble(seed)), {}
    for start, end in [
        (0, rng.uniform(0.5, 1)),
        (rng.uniform(1, 1.4), rng.uniform(1.6, 2)),
        (rng.uniform(2, 2.5), 9),
    ]:
        type_range(page, round(start, 4), round(end, 4))
        seen[round(start, 4), round(end, 4)] = totals(page), regions(page)
    for (start, end), (functions, stages) in seen.items():
        page = open_run(jumble(seed), "--from", start, "--to", end)
        assert (functions, stages) == (totals(page), regions(page))
        assert chosen(page)[0] == pytest.approx(start, abs=0.001)


def test_a_range_says_when_it_is_approximate(open_run):
    page = open_run(Timed().at(0, 1000, ["busy"]).at(1000, 9000, ["rare"], amount=80))
    type_range(page, 0.2, 0.8)
    expect(page.locator("#blurred")).to_be_hidden()
    type_range(page, 2, 4)
    expect(page.locator("#blurred")).to_contain_text("100% of this range's CPU time")


def test_a_thousand_threads_come_a_page_at_a_time(open_run):
    run = Timed([f"worker {number}" for number in range(999)] + [ODD_NAMES[0]])
    for number in range(1000):
        run.at(0, number + 1, [f"task_{number}"], thread=number)
    page = open_run(run)
    labels = page.locator("#thread-tracks .track button")
    expect(labels).to_have_count(10)
    expect(labels.first).to_contain_text(ODD_NAMES[0])
    page.get_by_role("button", name="Next threads").press("Enter")
    page.keyboard.press("Enter")
    expect(labels.first).to_contain_text("worker 979")
    page.get_by_label("Thread", exact=True).select_option("499")
    assert [state_at(page, "worker 499", share) for share in (0.45, 0.55)] == ["running", None]
    assert totals(page) == {"task_499": "500 ms"}
    page.set_viewport_size({"width": 400, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert page.locator("#planted").count() == 0


def test_a_profile_without_times_has_no_timeline(open_run):
    page = open_run(training())
    page.evaluate("location.hash = 'from=1&to=2&thread=1'")
    expect(page.locator("#status")).to_contain_text("all 1.00 s")
    assert page.locator("#timeline").count() == 0


def test_the_page_says_what_markdown_says(sh, open_run):
    page = open_run(job())
    lines = sh.check("tare", "report", "in.tare", "--format", "markdown").stdout.splitlines()
    cells = [
        line.replace("&nbsp;", " ").replace("\\", "")[2:-2].split(" | ")
        for line in lines
        if line.startswith("| ")
    ]
    shown = rows(page, "div:not([id]) > table")
    assert len(shown) > 5 and all(row in cells for row in shown)
    assert regions(page)["step"].items() >= {"p50": "10.0 ms", "p99": "210 ms", "longest": "210 ms"}.items()


def test_a_real_recording(sh, show):
    source = """
        import time
        from spend import spend
        def early(): spend(0.3)
        def late(): spend(0.3)
        early(), time.sleep(0.3), late()
    """
    sh.profile_python(source)
    page = show("report", "out.tare")
    seen = []
    for eighth in range(8):
        drag(page, eighth / 8 + 0.001, (eighth + 1) / 8)
        page.locator("#search").fill("s.py")
        seen += sorted({"early", "late"} & set(totals(page)))
    assert seen == sorted(seen) and set(seen) == {"early", "late"}


def test_a_real_slow_entry_leads_to_its_line(sh, show):
    source = """
        import time, tare
        from spend import spend
        for step in range(60):
            with tare.region("step"):
                spend(0.002)
                if step == 40:
                    time.sleep(1.5)
    """
    sh.profile_python(source)
    page = show("report", "out.tare")
    page.locator(".moments a").first.click()
    expect(page.locator("#lines mark").first).to_have_text("time.sleep(1.5)")
    assert regions(page)["step"]["longest"].endswith(" s")
