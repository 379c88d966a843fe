"""The HTML page beside speedscope, and how it grows with the number of stacks.

Needs `tare` and `chromium` on the path, playwright, and `npm install --prefix tests/views`.
"""

import argparse
import base64
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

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

    def in_speedscope(self) -> str:
        """The address that speedscope's own command would open."""
        export, script = self.saved.with_suffix(".speedscope"), self.saved.with_suffix(".js")
        subprocess.run(["tare", "report", self.saved, "-o", export], check=True)
        encoded = base64.b64encode(export.read_bytes()).decode()
        script.write_text(f"speedscope.loadFileFromBase64('profile.json', '{encoded}')")
        return f"{SPEEDSCOPE.as_uri()}#localProfilePath={script}"


def ready_s(browser: Browser, address: str) -> float:
    with browser.new_context(viewport={"width": 1280, "height": 900}, offline=True) as context:
        context.add_init_script(WATCH)
        tab = context.new_page()
        tab.goto(address, timeout=120_000)
        late = "new Promise((_, fail) => setTimeout(fail, 120000, 'the page never became ready'))"
        return float(tab.evaluate(f"Promise.race([window.ready, {late}])"))


def row(name: str, values: Sequence[float], unit: str, limit: float | None = None) -> str:
    median = statistics.median(values)
    target = "" if limit is None else f"≤ {limit:g}{unit}: {'met' if median <= limit else 'MISSED'}"
    return f"| {name} | {median:.3g}{unit} | {min(values):.3g} to {max(values):.3g} | {target} |"


def ratios(over: Sequence[float], under: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(over, under, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the stacks, and two rounds")
    stacks, rounds = (10_000, 2) if parser.parse_args().quick else (100_000, 7)
    chromium = shutil.which("chromium")
    if not chromium or not SPEEDSCOPE.exists():
        parser.error("install chromium, and run: npm install --prefix tests/views")

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        small, large = Case.of(Path(folder), stacks // 10), Case.of(Path(folder), stacks)
        address, peer_s = large.in_speedscope(), list[float]()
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
    lines = [
        f"| Page for {stacks:,} distinct stacks | Median | Range of {rounds} rounds | Target |",
        "|---|---:|---:|---|",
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
    print("\n".join(lines))


if __name__ == "__main__":
    main()
