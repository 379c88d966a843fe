"""The page of a profile, used as a reader would use it."""

import random
import sys

import pytest
from known_results import ODD_NAMES, Recording, deep, odd, training
from playwright.sync_api import expect
from reading import back, pixel, regions, reload, rows, walk


def colour_at(page, across, row):
    return pixel(page.locator("#flame canvas"), across, row * 20 + 3)


@pytest.mark.both_browsers
def test_keyboard_walks_and_zooms(open_run):
    page = open_run(training())
    assert walk(page).startswith("all 10.0 s · 100%")
    assert walk(page, "Down", "Down") == "train 6.00 s · 60% · Python · /src/app.py:11"
    assert walk(page, "Right").startswith("load 2.00 s")
    assert colour_at(page, 0.95, 2)[3] == 0
    walk(page, "Enter")
    assert colour_at(page, 0.95, 2)[3] > 0
    expect(page.locator("#chosen")).to_contain_text("load 2.00 s total (20%)")
    walk(page, "Escape")
    assert colour_at(page, 0.95, 2)[3] == 0


def test_pointer_zooms_and_search_counts_recursion_once(open_run):
    page = open_run(training())
    page.locator("canvas").click(position={"x": 50, "y": 50})
    expect(page.locator("#status")).to_contain_text("train 6.00 s")
    page.get_by_role("button", name="Reset zoom").click()
    expect(page.locator("#status")).to_contain_text("all 10.0 s")
    page.keyboard.press("/")
    page.keyboard.type("WALK")
    expect(page.locator("#matched")).to_have_text("20% matched")
    assert [row[-2] for row in rows(page, "#functions")] == ["walk"]


@pytest.mark.both_browsers
def test_zoom_inversion_and_search_survive_reload_and_back(open_run):
    page = open_run(training())
    page.get_by_label("Native frames").uncheck()
    page.get_by_label("Invert").check()
    walk(page, "Down", "Down", "Enter")
    page.get_by_label("Search").press_sequentially("walk")
    reload(page)
    assert walk(page).startswith("main 4.00 s")
    expect(page.get_by_label("Search")).to_have_value("walk")
    assert [row[-2] for row in rows(page, "#functions")] == ["walk"]
    back(page)
    expect(page.get_by_label("Search")).to_have_value("")
    assert walk(page).startswith("main 4.00 s") and len(rows(page, "#functions")) > 1
    back(page)
    expect(page.locator("#status")).to_contain_text("all 10.0 s")
    expect(page.get_by_label("Invert")).to_be_checked()
    back(page)
    expect(page.get_by_label("Invert")).not_to_be_checked()
    expect(page.get_by_label("Native frames")).not_to_be_checked()


def test_inversion_and_native_frames(open_run):
    page = open_run(training())
    page.get_by_label("Invert").check()
    (native_red, _, native_blue, _), (red, _, blue, _) = colour_at(page, 0.3, 1), colour_at(page, 0.3, 2)
    assert native_red > native_blue and blue > red
    assert walk(page, "Down").startswith("c_dot 4.50 s · 45% · native")
    assert walk(page, "Down", "Right").startswith("load 500 ms")
    page.get_by_label("Native frames").uncheck()
    assert walk(page, "Down").startswith("train 4.00 s")


def test_switches_between_measures_processes_and_threads(open_run):
    page = open_run(training())
    for measure, total in [
        ("Waiting", "4.00 s"),
        ("Calls", "5,000,000,000 calls"),
        ("I/O: reads", "7 reads"),
        ("I/O: bytes read", "2.00 MiB"),
        ("Memory allocated", "8.00 GiB"),
    ]:
        page.get_by_label("Measure").select_option(label=measure)
        assert walk(page).startswith(f"all {total}")
    page.get_by_label("Process", exact=True).select_option(label="rank 1 · b · pid 20")
    assert walk(page, "Down").startswith("worker 2.00 GiB · 100%")
    page.get_by_label("Measure").select_option(label="CPU time")
    page.get_by_label("Process", exact=True).select_option(index=1)
    assert walk(page).startswith("all 9.00 s")
    page.get_by_label("Thread").select_option(index=2)
    assert walk(page, "Down").startswith("serve 1.00 s · 100%")


def test_the_threads_follow_the_process(open_run):
    page = open_run(training())

    def threads():
        return [label.split(" · ")[1] for label in page.locator("#thread option").all_text_contents()[1:]]

    page.get_by_label("Thread").select_option(index=3)
    page.get_by_label("Process", exact=True).select_option(index=2)
    assert threads() == ["helper"] and page.get_by_label("Thread").input_value() == "2"
    page.get_by_label("Process", exact=True).select_option(index=1)
    assert threads() == ["MainThread", "server"] and walk(page).startswith("all 9.00 s")
    # Calls belong to no process, so that switch is reset.
    page.get_by_label("Measure").select_option(label="Calls")
    assert threads() == ["MainThread", "server", "helper"]


def test_what_was_not_measured_cannot_be_chosen(open_run):
    page = open_run(training(counted=False))
    assert page.locator("#metric option:disabled").all_text_contents() == [
        "Calls: record with --calls",
        "Memory: record with --memory",
        "I/O: record with --io",
    ]
    expect(page.locator("#functions")).not_to_contain_text("Calls")


def test_table_sorts_and_shows_callers_and_callees(open_run):
    page = open_run(training())
    table = page.locator("#functions")
    assert rows(page, "#functions")[1] == ["0 s", "6.00 s", "60%", "3", "2.00 s", "train", "app.py:11"]
    table.get_by_role("button", name="Self").press("Enter")
    assert rows(page, "#functions")[0] == ["4.50 s", "4.50 s", "45%", "–", "–", "c_dot", "fast.so"]
    page.keyboard.press("Enter")
    assert rows(page, "#functions")[-1][-2] == "c_dot"
    table.get_by_role("link", name="c_dot").press("Enter")
    assert [row[:2] for row in rows(page, "#callers")] == [["4.00 s", "89%"], ["500 ms", "11%"]]
    page.locator("#callers").get_by_role("link", name="train").click()
    assert rows(page, "#callees")[:2] == [
        ["4.00 s", "67%", "c_dot fast.so:22"],
        ["2.00 s", "33%", "walk app.py:32"],
    ]


def test_findings_lead_and_lines_stages_and_plots_follow(sh, open_run):
    page = open_run(training())
    findings = [note["message"] for note in sh.report("in.tare")["findings"]]
    assert findings and page.locator(".note:not(.warning)").all_text_contents() == findings
    assert page.locator(".note").first.bounding_box()["y"] < page.locator("#flame").bounding_box()["y"]
    assert rows(page, "#lines")[0][:2] + rows(page, "#lines")[0][-1:] == [
        "4.00 s",
        "6.00 s",
        "größe = rng.choice(keys) + 1",
    ]
    expect(page.locator("#lines mark")).to_have_text("rng.choice(keys)")
    blur = {
        "self": "6.00 s",
        "share": "75%",
        "entries": "40",
        "threads": "1.0",
        "total": "6.00 s",
        "mean": "150 ms",
    }
    assert regions(page)["blur"] == blur
    expect(page.get_by_role("img", name="Resident memory")).to_contain_text("200 MiB")
    expect(page.get_by_role("img", name="CPU")).to_contain_text("10.0 s")


def test_no_profiling_applies(open_run):
    page = open_run(training(), "--no-profiling", "w*k")
    assert "walk" not in [row[-2] for row in rows(page, "#functions")]


@pytest.mark.chromium_only
def test_dark_follows_the_system_and_the_button(open_run):
    page = open_run(training())
    light = colour_at(page, 0.5, 1)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(21, 24, 29)")
    page.evaluate("new Promise(done => requestAnimationFrame(done))")
    assert sum(colour_at(page, 0.5, 1)[:3]) < sum(light[:3]) - 200
    page.get_by_role("button", name="Light / dark").click()
    assert colour_at(page, 0.5, 1) == light


def test_the_button_makes_the_graph_dark(open_run):
    page = open_run(training())
    light = colour_at(page, 0.5, 1)
    page.get_by_role("button", name="Light / dark").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(21, 24, 29)")
    assert sum(colour_at(page, 0.5, 1)[:3]) < sum(light[:3]) - 200


@pytest.mark.both_browsers
def test_odd_names_stay_text(open_run):
    page = open_run(odd())
    shown = {name.replace("\x1b", r"\x1b").replace("\n", r"\n") for name in ODD_NAMES}
    assert {row[-2] for row in rows(page, "#functions")} == shown | {"main"}
    assert set(page.locator("#lines mark").all_text_contents()) == shown
    assert ODD_NAMES[0] in page.title()
    assert page.locator("#planted").count() == 0
    page.set_viewport_size({"width": 400, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_long_native_name_keeps_its_method_and_can_be_found_whole(open_run):
    name = f"std::vector<{'std::pair<int, Widget>, ' * 9}int>::push_back"
    page = open_run(Recording().spend(["main", name], 1))
    page.get_by_label("Search").fill("widget")
    [shown] = [row[-2] for row in rows(page, "#functions")]
    assert shown.endswith("::push_back") and "Widget" not in shown


def test_imported_time_is_not_called_cpu_time(sh, show):
    sh.check(
        sys.executable, "-m", "cProfile", "-o", "in.prof", sh.write("s.py", "import time; time.sleep(0.01)")
    )
    for words in (["report", "in.prof"], ["diff", "in.prof", "in.prof"]):
        text = " ".join(show(*words).locator("main > :not(.warning)").all_inner_texts())
        assert " ms" in text and "CPU" not in text


def test_depth_ten_thousand(open_run):
    page = open_run(deep())
    assert walk(page, "End").startswith("leaf 3.00 s · 75%")
    assert page.locator("#flame").evaluate("flame => flame.scrollTop") > 9_900 * 20
    assert ["0 s", "3.00 s", "75%", "ping", "app.py:11"] in rows(page, "#functions")
    page.get_by_label("Invert").check()
    assert walk(page, "End").startswith("main 3.00 s")


@pytest.mark.parametrize(
    ("run", "status"),
    [
        (Recording(), "all 0 s"),
        (Recording().spend([], 1), "[no stack] 1.00 s"),
        (Recording().spend(["nap"], 0, 2), "nap 2.00 s"),
    ],
    ids=["empty", "stackless", "only waiting"],
)
def test_sparse_profiles(open_run, run, status):
    assert walk(open_run(run), "Down").startswith(status)


def test_a_hundred_thousand_stacks_fit_five_megabytes(sh, show):
    rng = random.Random(1)
    names = [f"function_{index}" for index in range(2000)]
    lines = (f"main;{';'.join(rng.choices(names, k=8))} {rng.randint(1, 50)}\n" for _ in range(100_000))
    text = sh.write("wide.folded", "".join(lines)).read_text()
    page = show("report", "wide.folded")
    assert (sh.folder / "page.html").stat().st_size < 5_000_000
    total = sum(int(line.split()[1]) for line in text.splitlines())
    assert walk(page, "Down", "Enter").startswith(f"main {total:,} samples")
    assert len(rows(page, "#callees")) == 6


def test_a_real_recording(sh, show):
    source = """
        from spend import spend
        def train():
            return spend(0.4) or 1
        train()
    """
    sh.profile_python(source)
    (sh.folder / "s.py").unlink()
    page = show("report", "out.tare")
    page.locator("#search").fill("train")
    page.locator("#functions").get_by_role("link", name="train").click()
    expect(page.locator("#listing mark").first).to_have_text("spend(0.4)")
    assert rows(page, "#callees")[0][-1].startswith("spend ")
