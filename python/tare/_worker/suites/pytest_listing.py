"""Has pytest collect a project's tests as configured, and then the folders that are named for benchmarks."""

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .pytest_files import is_under
from .pytest_host import Host, pinned
from .pytest_signs import is_for_benchmarks


class Listing(Host):
    def __init__(self, paths: list[str], homes: dict[str, str]) -> None:
        """`homes` has the likely files of benchmarks, each with the place that is named for them."""
        super().__init__()
        self.folders = list(filter(os.path.isdir, paths or [os.getcwd()]))
        self.homes = homes
        # While pytest is led to the places that it did not visit by itself.
        self.sought: list[str] = []
        self.visited: set[str] = set()
        self.ignored: list[str] = []
        self.options: list[str] = []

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
        self.sought = [home for path, home in self.homes.items() if path not in self.visited]
        if self.sought and self.folders:
            session.perform_collect(self.folders)
        self.files = {str(item.path) for item in self.seen if self.is_benchmark(item)}
        self.defining = self.defining_files()
        self.failed = [path for path, report in self.uncollected if report.failed]
