"""`pytest --tare` and the fixture `tare_compare`.

pytest loads this on every run, so it imports the rest of tare only when asked to.
"""

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from tare import Comparison


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tare", "profiling with tare")
    group.addoption("--tare", action="store_true", help="profile the run, with one region for each test")
    group.addoption("--tare-output", metavar="PATH", help="where to save (default: .tare/); implies --tare")
    group.addoption("--tare-slowest", metavar="N", type=int, default=5, help="tests to list (default: 5)")


def pytest_configure(config: pytest.Config) -> None:
    if (config.option.tare or config.option.tare_output) and not config.option.collectonly:
        from tare._pytest_profile import ProfiledRun

        config.pluginmanager.register(ProfiledRun(config), "tare-profiled-run")


class _Verdicts:
    """Attaches one test's results to its reports, which pytest-xdist carries to the terminal."""

    def __init__(self) -> None:
        self.texts: list[str] = []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        outcome = yield
        outcome.get_result().tare_verdicts, self.texts = self.texts, []


@pytest.fixture
def tare_compare(pytestconfig: pytest.Config) -> Callable[..., "Comparison"]:
    """`tare.compare`, with its results shown in the terminal summary."""
    import tare

    if not pytestconfig.pluginmanager.has_plugin("tare-verdicts"):
        pytestconfig.pluginmanager.register(_Verdicts(), "tare-verdicts")
    verdicts: Any = pytestconfig.pluginmanager.get_plugin("tare-verdicts")

    def compare(*args: Any, **options: Any) -> "Comparison":
        result = tare.compare(*args, **options)
        verdicts.texts.append(str(result))
        return result

    return compare


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = [report for reports in terminalreporter.stats.values() for report in reports]
    compared = [report for report in reports if getattr(report, "tare_verdicts", None)]
    if compared:
        terminalreporter.section("tare comparisons")
    for report in sorted(compared, key=lambda report: report.nodeid):
        terminalreporter.line(report.nodeid, bold=True)
        terminalreporter.line("\n".join(report.tare_verdicts) + "\n")
