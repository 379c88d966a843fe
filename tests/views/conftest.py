"""A real Chromium and a real Firefox, in which any console error or network request fails the test."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

# How each is kept off the network. Playwright drives a stock Firefox through WebDriver BiDi.
LAUNCH = {
    "chromium": {
        "args": [
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-quic",
        ]
    },
    "firefox": {
        "channel": "moz-firefox",
        "firefox_user_prefs": {
            "network.dns.disabled": True,
            "network.trr.mode": 5,
            "network.captive-portal-service.enabled": False,
            "dom.push.connection.enabled": False,
        },
    },
}


def pytest_generate_tests(metafunc):
    """Firefox runs the tests marked `both_browsers`, and in the soak all that are not `chromium_only`."""
    if "browser" in metafunc.fixturenames:
        marks = {mark.name for mark in metafunc.definition.iter_markers()}
        firefox = pytest.param("firefox", marks=[] if "both_browsers" in marks else [pytest.mark.soak])
        names = ["chromium"] if "chromium_only" in marks else ["chromium", firefox]
        metafunc.parametrize("browser", names, indirect=True, scope="module")


@pytest.fixture(scope="module")
def browser(request):
    name = request.param
    path = shutil.which(f"{name}-esr") or shutil.which(name)
    assert path, f"install {name}"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = getattr(playwright, name).launch(executable_path=path, **LAUNCH[name])
        yield browser
        browser.close()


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
