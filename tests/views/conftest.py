"""A real Chromium, in which any console error or network request fails the test."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    assert path, "install chromium"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def tab(browser):
    """A tab that may load files and talk to loopback, and nothing else."""
    context = browser.new_context(viewport={"width": 1200, "height": 900})
    context.route(
        lambda url: url.startswith("http") and not url.startswith("http://127.0.0.1:"),
        lambda route: route.abort(),
    )
    yield context.new_page()
    context.close()


@pytest.fixture
def show(sh, tab):
    """Runs a tare command that writes a page, and opens the page."""
    path = sh.folder / "page.html"
    faults = []
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("pageerror", lambda error: faults.append(error.stack))
    tab.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))

    def show(*words):
        sh.check("tare", *words, "-o", path.name)
        tab.goto(path.as_uri())
        if tab.locator("#data").count():
            expect(tab.locator("html[data-ready]"), f"not ready: {faults}").to_be_attached()
        return tab

    yield show
    assert not faults


@pytest.fixture
def open_run(sh, show):
    return lambda run, *flags: show("report", run.save(sh.folder / "in.tare"), *flags)
