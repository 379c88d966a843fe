"""The page and the terminal have the same figures, and spell them alike."""

import random
from pathlib import Path

import pytest
from known_times import Timed, crowd
from playwright.sync_api import expect
from reading import regions, rows

SCRIPTS = Path(__file__).parents[2] / "crates/core/src/report/html/script"
MEASURES = {
    "CPU time": "cpu_s",
    "Waiting": "wait_s",
    "Waiting for the GIL": "gil_wait_s",
    "Idle": "idle_s",
    "Awaiting": "await_s",
}
TIMES = {"self": "self_s", "total": "total_s", "p50": "p50_s", "p99": "p99_s", "longest": "max_s"}
PROGRAM = """
    import asyncio, multiprocessing, queue, threading, time, zlib, tare
    from concurrent.futures import ThreadPoolExecutor
    from spend import spend
    def listen(jobs):
        while True:
            jobs.get()
    async def ask():
        await asyncio.sleep(0.1); spend(0.02)
        await asyncio.sleep(0.2)
    async def serve():
        idler = asyncio.create_task(asyncio.Event().wait())
        await asyncio.gather(*[ask() for _ in range(5)])
    with multiprocessing.get_context("fork").Pool(2) as children, tare.region("children"):
        children.map(sum, [range(3_000_000)] * 6)
    threading.Thread(target=listen, args=[queue.Queue()], name="listener", daemon=True).start()
    with ThreadPoolExecutor(2, "pool") as threads:
        for step in range(12):
            with tare.region("step"):
                list(threads.map(zlib.compress, [bytes(3_000_000)] * 2))
                with tare.region("log"):
                    time.sleep(0.01)
    asyncio.run(serve())
"""


def spelt(seconds):
    if not seconds:
        return "–" if seconds is None else "0 s"
    scales = [(1, "s"), (1e3, "ms"), (1e6, "µs")]
    scale, unit = next((pair for pair in scales if seconds * pair[0] >= 0.9995), (1e9, "ns"))
    value = seconds * scale
    return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f} {unit}"


def selections(rng, whole):
    """The whole run, then each thread and region by itself, and all of those again in windows."""

    def window():
        start = rng.uniform(0, 0.9 * whole["wall_s"])
        return {"from": round(start, 4), "to": round(start + rng.choice([0.003, 0.05, 0.3, 1]), 4)}

    parts = [{}, *({"thread": thread["tid"]} for thread in whole["threads"] if thread["tid"])]
    parts += [{"region": region["name"]} for region in whole["regions"]]
    return [*parts, *(part | window() for part in parts + [{}] * 6)]


def choose(page, selection):
    """Goes to the address of a selection."""
    script = """({ thread, region, ...fields }) => {
        const options = (id) => [...document.getElementById(id).options];
        const find = (id, fits) => options(id).find((option) => fits(option.text.trim())).value;
        if (thread) fields.thread = find("thread", (label) => label.split(" · ").includes(`tid ${thread}`));
        if (region) fields.region = find("region", (label) => label === region);
        history.replaceState(null, "", `#${new URLSearchParams(fields)}`);
        dispatchEvent(new Event("popstate"));
    }"""
    page.evaluate(script, selection)


def lines_on(page, measure):
    page.get_by_label("Measure").select_option(label=measure)
    while (more := page.locator("#lines .more")).count():
        more.click()
    cells = [(own, where.partition(":")[2] or name) for own, _, _, where, name, *_ in rows(page, "#lines")]
    return sorted(cells)


def lines_in(report, field):
    lines = [line for line in report["lines"] if line[field] and line["function"] != "[not sampled]"]
    return sorted((spelt(line[field]), str(line["line"] or line["function"])) for line in lines)


def regions_in(report):
    def figures(region):
        times = {heading: spelt(region[field]) for heading, field in TIMES.items()}
        return times | {"entries": "–" if region["calls"] is None else f"{region['calls']:,}"}

    return {region["name"]: figures(region) for region in report["regions"]}


@pytest.mark.parametrize("source", ["known", "recorded"])
def test_every_selection_has_the_terminals_figures(sh, show, source):
    if source == "known":
        crowd().save(sh.folder / "out.tare")
    else:
        sh.profile_python(PROGRAM)
    page, whole, differences = show("report", "out.tare"), sh.report("out.tare"), {}
    assert all(lines_in(whole, field) for field in ("cpu_s", "wait_s", "idle_s", "await_s"))
    assert sum(line["pool_cpu_s"] > 0 for line in whole["lines"]) >= 2
    for selection in selections(random.Random(0), whole):
        report = sh.report("out.tare", *(f"--{name}={value}" for name, value in selection.items()))
        choose(page, selection)
        pairs = {name: (lines_on(page, name), lines_in(report, field)) for name, field in MEASURES.items()}
        if "thread" in selection:
            expect(page.get_by_role("heading", name="Regions").last).to_contain_text(
                "of all threads", use_inner_text=True
            )
        else:
            shown = regions(page)
            for name, figures in regions_in(report).items():
                headings = figures.keys() & shown[name].keys()
                pairs[name] = tuple({key: side[key] for key in headings} for side in (shown[name], figures))
        differences |= {f"{selection} {name}": pair for name, pair in pairs.items() if pair[0] != pair[1]}
    assert differences == {}


def test_a_line_that_is_brief_in_the_run_leads_the_awaits_of_its_moment(sh, open_run):
    page = open_run(crowd())
    choose(page, {"from": 3.5, "to": 3.53})
    page.get_by_label("Measure").select_option(label="Awaiting")
    text = sh.check("tare", "report", "in.tare", "--from=3.5", "--to=3.53").stdout.split("awaiting")[1]
    expected = [line.split("app.py:")[1].split()[1] for line in text.splitlines() if "app.py:" in line]
    assert [row[4] for row in rows(page, "#lines")] == expected == ["peek", "idler"]


def test_units_are_spelt_alike(open_run):
    """The table of regions is written by the terminal's code, and each figure again by the page's."""
    rng, run = random.Random(0), Timed().at(0, 1, ["main"])

    def amount(unit):
        """Many lie halfway between two roundings, or on the edge of a unit."""
        digits = rng.choice([rng.uniform(1, 1000), rng.randrange(8, 8000) / 8, 999.5, 99.95, 9.995, 1023.9])
        return max(1, round(digits * unit ** rng.randrange(4)) + rng.choice([-1, 0, 0, 0, 1]))

    whole_ns = 8 * 10**12
    values = [(amount(1000), amount(1000), amount(1024), rng.randrange(1, 8000)) for _ in range(900)]
    run.data["regions"].append({"name": "all", "calls": 1, "total_s": whole_ns / 1e9})
    for index, (time_ns, count, size, share) in enumerate(values):
        figures = {"total_s": time_ns / 1e9, "allocations": count, "peak_heap_bytes": size}
        run.data["regions"].append({"name": str(index), "parent": 0, "self_s": share, **figures})
    page = open_run(run)
    spell = """return values.map(([time, number, size, share]) => ({
        total: UNITS.nanoseconds(time), allocs: count(number),
        "peak heap": UNITS.bytes(size), share: percent(share, 8000),
    }));"""
    ours = page.evaluate(f"values => {{ {(SCRIPTS / 'text.js').read_text()} {spell} }}", values)
    theirs = regions(page)
    assert ours == [{key: theirs[str(index)][key] for key in row} for index, row in enumerate(ours)]
