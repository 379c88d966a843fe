"""Looks up the facts in a saved profile, before any report has formed an opinion of them."""

import gzip
import json
from collections import Counter


class Recorded:
    def __init__(self, sh):
        saved = json.loads(gzip.decompress((sh.folder / "out.tare").read_bytes()))
        self.tables = next(value for value in saved.values() if isinstance(value, dict))

    def __getattr__(self, table):
        return self.tables[table]

    def frames(self, stack):
        """Each frame's function, with its site's line and expression. Innermost first."""
        while stack is not None:
            stack, site = self.stacks[stack]
            site = self.sites[site]
            yield {
                **self.functions[site["function"]],
                "line": site.get("line"),
                "text": site.get("expression"),
            }

    def seconds(self, metric, where=lambda frame: True):
        """Of the stacks that have such a frame."""
        rows = (row for row in self.activities if any(map(where, self.frames(row["stack"]))))
        return sum(row["cost"].get(metric, 0) for row in rows) / 1e9

    def by_thread(self, metric):
        seconds = Counter()
        for row in self.activities:
            seconds[self.tracks[row["track"]]["name"]] += row["cost"].get(metric, 0) / 1e9
        return seconds

    def programs_own(self):
        """The names of its functions, but for any that a stray sample caught in starting or ending."""
        samples = Counter()
        for row in self.activities:
            names = {at["name"] for at in self.frames(row["stack"]) if at["home"] == "program"}
            samples.update(dict.fromkeys(names, row["cost"].get("samples", 0)))
        return {name for name, count in samples.items() if count > 1}

    def homes(self, name="", file=""):
        """Of the functions whose name and file contain these. A package is given by its name."""
        rows = (row for row in self.functions if name in row["name"] and file in (row["file"] or ""))
        return {row["home"] if isinstance(row["home"], str) else row["home"]["package"] for row in rows}


def named(name):
    return lambda frame: frame["name"] == name
