"""The HTML page beside speedscope: loading, selecting a range, and growth with the number of stacks.

Needs `tare` and `chromium` on the path, playwright, and `npm install --prefix tests/views`.
"""

import argparse
import base64
import gzip
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Browser, FloatRect, Page, sync_playwright

SPEEDSCOPE = (
    Path(__file__).resolve().parents[1] / "tests/views/node_modules/speedscope/dist/release/index.html"
)
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]

# Both pages are ready on the second frame after they report their profile: by then it has been drawn.
WATCH = """
window.ready = new Promise((done) => {
  const look = () => {
    const loaded = document.querySelector("html[data-ready]") || document.title.endsWith(" - speedscope");
    requestAnimationFrame(loaded ? () => done(performance.now() / 1000) : look);
  };
  look();
});
"""

# From an input to the second frame after it, by which its result has been drawn.
REACTION = """
(type) => {
  window.reaction = new Promise((done) => addEventListener(type, (event) => {
    const drawn = () => done((performance.now() - event.timeStamp) / 1000);
    requestAnimationFrame(() => requestAnimationFrame(drawn));
  }, { capture: true, once: true }));
}
"""
MOVES = 5

# A child's peak includes its launcher's, so a small process of its own does the launching.
LAUNCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024)
sys.exit(status != 0)
"""


def write_stacks(path: Path, count: int) -> None:
    """Distinct stacks of 5,000 functions. Each leaves an earlier one at a random depth for 1 to 8 frames."""
    rng = random.Random(1)
    names = [f"function_{index} (package/module_{index % 200}.py:{index})" for index in range(5000)]
    stacks = [tuple(names[:12])]
    seen = set(stacks)
    while len(stacks) < count:
        other = rng.choice(stacks)
        stack = other[: rng.randint(len(other) // 2, len(other))] + tuple(
            rng.choices(names, k=rng.randint(1, 8))
        )
        if stack not in seen:
            seen.add(stack)
            stacks.append(stack)
    path.write_text("".join(f"{';'.join(stack)} {int(rng.paretovariate(1.2))}\n" for stack in stacks))


def give_times(saved: Path, timed: Path) -> None:
    """The same stacks, one after another in random order, with 4 ms for each sample."""
    document = json.loads(gzip.decompress(saved.read_bytes()))
    data = document["data"]
    rows = random.Random(1).sample(range(len(data["activities"])), len(data["activities"]))
    costs = [data["activities"][row]["cost"] for row in rows]
    lengths = [cost["samples"] for cost in costs]
    amounts = [length * 4_000_000 for length in lengths]
    for cost, amount in zip(costs, amounts, strict=True):
        cost["cpu_ns"] = amount
    pieces = {"rows": rows, "steps": [0, *lengths[:-1]], "lengths": lengths, "amounts": amounts}
    data["slices"] = {"width_ns": 4_000_000, "series": {"cpu_ns": pieces}}
    data |= {"measured": ["samples", "cpu_ns"], "wall_s": sum(amounts) / 1e9, "imported_from": None}
    timed.write_bytes(gzip.compress(json.dumps(document).encode(), 1))


@dataclass
class Case:
    """One profile, and a figure of each kind for every round."""

    saved: Path
    page: Path
    write_s: list[float] = field(default_factory=list)
    write_bytes: list[float] = field(default_factory=list)
    ready_s: list[float] = field(default_factory=list)

    @staticmethod
    def of(folder: Path, stacks: int) -> "Case":
        folded = folder / f"{stacks}.folded"
        write_stacks(folded, stacks)
        case = Case(folded.with_suffix(".tare"), folded.with_suffix(".html"))
        subprocess.run(["tare", "report", folded, "-o", case.saved], check=True)
        return case

    def measure(self, browser: Browser) -> None:
        command = [
            sys.executable,
            "-IS",
            "-c",
            LAUNCH,
            "tare",
            "report",
            str(self.saved),
            "-o",
            str(self.page),
        ]
        seconds, peak = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
        self.write_s.append(float(seconds))
        self.write_bytes.append(float(peak))
        self.ready_s.append(ready_s(browser, self.page.as_uri()))


def in_speedscope(saved: Path) -> str:
    """The address that speedscope's own command would open."""
    export, script = saved.with_suffix(".speedscope"), saved.with_suffix(".js")
    subprocess.run(["tare", "report", saved, "-o", export], check=True)
    encoded = base64.b64encode(export.read_bytes()).decode()
    script.write_text(f"speedscope.loadFileFromBase64('profile.json', '{encoded}')")
    return f"{SPEEDSCOPE.as_uri()}#localProfilePath={script}"


@contextmanager
def opened(browser: Browser, address: str) -> Iterator[Page]:
    with browser.new_context(viewport={"width": 1280, "height": 900}, offline=True) as context:
        context.add_init_script(WATCH)
        tab = context.new_page()
        tab.goto(address, timeout=300_000)
        late = "new Promise((_, fail) => setTimeout(fail, 300000, 'the page never became ready'))"
        tab.evaluate(f"Promise.race([window.ready, {late}])")
        yield tab


def ready_s(browser: Browser, address: str) -> float:
    with opened(browser, address) as tab:
        return float(tab.evaluate("window.ready"))


class Reaction(NamedTuple):
    wall_ms: float
    # Of the page's own thread. It leaves out the drawing, which without a graphics card is slow in WebGL.
    cpu_ms: float


def reaction(tab: Page, event: str, graph: FloatRect, move: Callable[[int], None]) -> Reaction:
    """The median time to follow an input, each of which must change the graph."""
    session = tab.context.new_cdp_session(tab)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def used_s() -> float:
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(float(metric["value"]) for metric in metrics if metric["name"] == "TaskDuration")

    wall_s, cpu_s, pictures = [], [], set()
    for step in range(MOVES):
        tab.evaluate(REACTION, event)
        before_s = used_s()
        move(step)
        wall_s.append(float(tab.evaluate("window.reaction")))
        cpu_s.append(used_s() - before_s)
        pictures.add(tab.screenshot(clip=graph, timeout=120_000))
    if len(pictures) < MOVES:
        raise SystemExit(f"{tab.url} did not follow every {event}")
    return Reaction(1000 * statistics.median(wall_s), 1000 * statistics.median(cpu_s))


def drag(browser: Browser, address: str) -> Reaction:
    """A drag that grows from a quarter to most of the run."""
    with opened(browser, address) as tab:
        ruler, graph = (tab.locator(part).bounding_box() for part in ("#ruler", "#flame"))
        assert ruler and graph

        def move(step: int) -> None:
            tab.mouse.move(ruler["x"] + ruler["width"] * (0.42 + 0.14 * step), ruler["y"] + 10)

        move(-2)
        tab.mouse.down()
        move(-1)
        return reaction(tab, "pointermove", graph, move)


def zoom(browser: Browser, address: str) -> Reaction:
    """Control and the wheel, in speedscope's time order view."""
    with opened(browser, address) as tab:
        tab.mouse.move(640, 400)
        tab.keyboard.down("Control")
        tab.mouse.wheel(0, -20)
        graph = FloatRect(x=0, y=200, width=1280, height=400)
        return reaction(tab, "wheel", graph, lambda _: tab.mouse.wheel(0, -20))


def row(name: str, values: Sequence[float], unit: str, limit: float | None = None) -> str:
    median = statistics.median(values)
    target = "" if limit is None else f"≤ {limit:g}{unit}: {'met' if median <= limit else 'MISSED'}"
    return f"| {name} | {median:.3g}{unit} | {min(values):.3g} to {max(values):.3g} | {target} |"


def ratios(over: Sequence[float], under: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(over, under, strict=True)]


def selecting(browser: Browser, folder: Path, stacks: int, rounds: int) -> list[str]:
    timed, page = folder / "timed.tare", folder / "timed.html"
    give_times(Case.of(folder, stacks).saved, timed)
    subprocess.run(["tare", "report", timed, "-o", page], check=True)
    own, peer = list[Reaction](), list[Reaction]()
    sides = [(own, page.as_uri(), drag), (peer, in_speedscope(timed), zoom)]
    for _ in range(rounds):
        for reactions, address, measure in random.sample(sides, len(sides)):
            reactions.append(measure(browser, address))
    (own_wall, own_cpu), (peer_wall, peer_cpu) = zip(*own, strict=True), zip(*peer, strict=True)
    return [
        row("Size, with times", [page.stat().st_size / 1e6], " MB", 5),
        row("Selecting a range", own_wall, " ms"),
        row("speedscope's zoom", [time / 1000 for time in peer_wall], " s"),
        row("Selecting, over speedscope's zoom", ratios(own_wall, peer_wall), "×", 1),
        row("Selecting, CPU time of the page's thread", own_cpu, " ms"),
        row("speedscope's zoom, CPU time of the page's thread", peer_cpu, " ms"),
    ]


def loading(browser: Browser, folder: Path, stacks: int, rounds: int) -> list[str]:
    small, large = Case.of(folder, stacks // 10), Case.of(folder, stacks)
    address, peer_s = in_speedscope(large.saved), list[float]()
    steps: list[Callable[[], None]] = [
        lambda: small.measure(browser),
        lambda: large.measure(browser),
        lambda: peer_s.append(ready_s(browser, address)),
    ]
    for _ in range(rounds):
        for step in random.sample(steps, len(steps)):
            step()
    small_mb, large_mb = (case.page.stat().st_size / 1e6 for case in (small, large))

    growth = f"{stacks // 10:,} → {stacks:,} stacks"
    return [
        row("Size", [large_mb], " MB", 5),
        row("Time to write it", large.write_s, " s"),
        row("Ready in Chromium", large.ready_s, " s"),
        row("speedscope ready", peer_s, " s"),
        row("Ready, over speedscope", ratios(large.ready_s, peer_s), "×", 1),
        row(f"Size, {growth}", [large_mb / small_mb], "×", 12),
        row(f"Time to write, {growth}", ratios(large.write_s, small.write_s), "×", 12),
        row(f"Memory to write, {growth}", ratios(large.write_bytes, small.write_bytes), "×", 12),
        row(f"Time to be ready, {growth}", ratios(large.ready_s, small.ready_s), "×", 12),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the stacks, and two rounds")
    parser.add_argument("--only", choices=["loading", "selecting"])
    parser.add_argument("--rounds", type=int)
    options = parser.parse_args()
    stacks, rounds = (10_000, 2) if options.quick else (100_000, 7)
    rounds = options.rounds or rounds
    chromium = shutil.which("chromium")
    if not chromium or not SPEEDSCOPE.exists():
        parser.error("install chromium, and run: npm install --prefix tests/views")

    print(f"| Page for {stacks:,} distinct stacks | Median | Range of {rounds} rounds | Target |")
    print("|---|---:|---:|---|")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        for part in (loading, selecting):
            if options.only in (None, part.__name__):
                print("\n".join(part(browser, Path(folder), stacks, rounds)), flush=True)


if __name__ == "__main__":
    main()
