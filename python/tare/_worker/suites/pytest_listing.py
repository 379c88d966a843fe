"""Has pytest collect a project's tests as configured, and then the folders that are named for benchmarks."""

import inspect
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
from _pytest.fixtures import getfixturemarker

from ..protocol import Find
from .pytest_runner import Runner, pinned
from .pytest_signs import Signs, is_for_benchmarks, is_under, scan, wrappers


def _plugin_fixtures(config: pytest.Config) -> dict[str, set[str]]:
    """Each with its arguments. pytest's own table of them differs from release to release."""
    return {
        marker.name or name: set(inspect.signature(value).parameters)
        for plugin in config.pluginmanager.get_plugins()
        for name, value in inspect.getmembers_static(plugin)
        if (marker := getfixturemarker(value))
    }


class Listing(Runner):
    def __init__(self, request: Find) -> None:
        super().__init__()
        self.request = request
        self.folders = list(filter(os.path.isdir, request.paths or [os.getcwd()]))
        # Missing until pytest has loaded its plugins.
        self.signs: Signs | None = None
        # While pytest is led to the places that it did not visit by itself.
        self.sought: list[str] = []
        self.visited: set[str] = set()
        self.ignored: list[str] = []
        self.options: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool | None:
        """A project whose tests use no timing fixture is spared their collection."""
        self.signs = scan(self.request, wrappers(_plugin_fixtures(session.config)))
        return None if self.signs.is_used else True

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self.visited.add(str(collector.path))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, Any, None]:
        outcome = yield
        if not self.sought:
            return
        path, is_folder = str(collection_path), collection_path.is_dir()
        leads_there = any(is_under(place, [path]) for place in self.sought)
        if not (leads_there or is_under(path, self.sought)) or (path in self.visited and not is_folder):
            outcome.force_result(True)
        elif is_folder and leads_there and is_for_benchmarks(collection_path.name, is_folder):
            # To ignore the whole folder is one more way to keep benchmarks out of ordinary runs.
            outcome.force_result(False)
        elif outcome.get_result():
            self.ignored.append(path)

    def collected(self, session: pytest.Session) -> None:
        if session.config.inipath and any(map(self.is_benchmark, self.seen)):
            self.options = pinned(session.config)
        homes = self.signs.homes if self.signs else {}
        self.sought = [home for path, home in homes.items() if path not in self.visited]
        if self.sought and self.folders:
            session.perform_collect(self.folders)
        self.files = {str(item.path) for item in self.seen if self.is_benchmark(item)}
        self.defining = self.defining_files()
        self.failed = [path for path, report in self.uncollected if report.failed]
