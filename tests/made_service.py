"""Saved profiles of a service, whose every request is known. Times are whole milliseconds."""

import gzip
import json
from collections import Counter, defaultdict

MS = 1_000_000
SITE = "/env/site-packages"
ORDERS, SEARCH = "GET /orders/<int:number>", "GET /search/{word}"
CUSTOMER = (
    'SELECT "customer"."id", "customer"."name", "customer"."email" FROM "customer" WHERE "customer"."id" = ?'
)
DATABASE = "127.0.0.1:5432"
PARTS = {"gil_wait_ns": "wait_ns", "unmoved_await_ns": "await_ns"}


def at(file, line, function="view"):
    return file if file.startswith("/") else f"/app/{file}", line, function


VIEW = at("views.py", 31)
SERVER = at(f"{SITE}/gunicorn/workers/sync.py", 9, "SyncWorker.handle")
ORM = at(f"{SITE}/django/db/models/query.py", 90, "QuerySet.get")


class Service:
    def __init__(self, is_counted=True):
        self.tables = defaultdict(list)
        self.costs, self.groups, self.pieces = {}, {}, defaultdict(list)
        self.is_counted, self.now = is_counted, 0

    def intern(self, table, row):
        rows = self.tables[table]
        if row not in rows:
            rows.append(row)
        return rows.index(row)

    def stack(self, frames):
        stack = None
        for file, line, name in frames:
            home = {"package": file.split("/")[3]} if file.startswith(SITE) else "program"
            function = {"name": name, "file": file, "line": 1, "language": "python", "home": home}
            if name.startswith("["):
                function = {"name": name, "home": "marker"}
            site = {
                "function": self.intern("functions", function),
                "line": line,
                "expression": f"step_{line}()",
            }
            stack = self.intern("stacks", [stack, self.intern("sites", site)])
        return stack

    def label(self, key, name):
        return self.intern("labels", {"key": key, "name": name})

    def spend(self, frames, ms, metric="cpu_ns", track=0, runs=0, on=None, **labels):
        """Track 1 is another thread, and track 2 has the tasks."""
        ids = sorted(self.label(*pair) for pair in labels.items())
        key = (track, self.stack(frames), self.intern("label_sets", ids) if ids else None)
        row, cost = self.costs.setdefault(key, (len(self.costs), Counter()))
        for name, amount in ((metric, ms * MS), ("executions", runs)):
            if amount:
                cost.update(dict.fromkeys({name, PARTS.get(name, name)}, amount))
                self.pieces[name].append((self.now, max(ms, 1), row, amount))
        cost["samples"] += ms * (metric == "cpu_ns")
        if on:
            self.intern("waits", {"track": track, "stack": key[1], "on": on, "visits": 9})
        self.now += ms
        return key[1]

    def serve(self, name, *steps):
        """Each step is the frames below the server, a length, a metric and any keywords of `spend`."""
        start, label = self.now, self.label("request", name)
        entry = {"region": label, "thread": 0, "start_ns": start * MS, "queued_ns": 0, "spent": []}
        for frames, ms, metric, *more in steps:
            stack = self.spend([SERVER, *frames], ms, metric, request=name, **dict(*more))
            if turn := {"gil_wait_ns": "gil_ns", "ready_ns": "ready_ns"}.get(metric):
                entry[turn] = ms * MS
            elif metric != "queued_ns":
                entry["spent"].append([stack, ms * MS])
        length = (self.now - start) * MS
        if self.is_counted:
            row, group = self.groups.setdefault((label, length), (len(self.groups), Counter()))
            group.update(count=1, total_ns=length)
            self.pieces["entries_ns"].append((start, 1, row, length))
            self.tables["slowest"].append(entry | {"duration_ns": length})
        return self

    def save(self, sh, name="made.tare"):
        def columns(pieces):
            starts, lengths, rows, amounts = zip(*sorted(pieces), strict=True)
            steps = [late - early for early, late in zip((0, *starts), starts, strict=False)]
            return {"rows": rows, "steps": steps, "lengths": lengths, "amounts": amounts}

        def counted(label, row):
            calls = sum(group["count"] for (of, _), (_, group) in self.groups.items() if of == label)
            return row | {"calls": calls} if self.is_counted and row["key"] == "request" else row

        times = ["cpu_ns", "wait_ns", "gil_wait_ns", "await_ns", "unmoved_await_ns", "ready_ns"]
        data = self.tables | {
            "command": ["serve"],
            "exit_code": 0,
            "wall_s": self.now / 1000,
            "measured": ["samples", *times, *["executions"] * self.is_counted],
            "processes": [{"pid": 7, "command": ["serve"]}],
            "tracks": [{"tid": 7, "name": "main"}, {"tid": 8, "name": "other"}, {"kind": "tasks"}],
            "labels": [counted(*pair) for pair in enumerate(self.tables["labels"])],
            "activities": [
                {"track": track, "stack": stack, "labels": labels, "cost": cost}
                for (track, stack, labels), (_, cost) in self.costs.items()
            ],
            "entries": [
                {"region": label, "thread": None, "queued_ns": 0, "longest_ns": length, **group}
                for (label, length), (_, group) in self.groups.items()
            ],
            "slices": {"width_ns": MS, "series": {key: columns(it) for key, it in self.pieces.items()}},
        }
        document = {"format": "tare", "version": 3, "kind": "profile", "data": data}
        (sh.folder / name).write_bytes(gzip.compress(json.dumps(document).encode()))
        return name


def query(ms, runs, statement=CUSTOMER, frames=(VIEW, ORM)):
    return frames, ms, "wait_ns", {"statement": statement, "peer": DATABASE, "runs": runs}


def shop(is_counted=True, turns=20, runs=30):
    """An order computes for 10 ms, waits for 30, and takes 2 for each query. A search computes for 25."""
    service = Service(is_counted)
    for _ in range(turns):
        rendering = [at("views.py", 35)]
        waits = (rendering, 20, "wait_ns"), (rendering, 10, "gil_wait_ns")
        service.serve(ORDERS, (rendering, 10, "cpu_ns"), query(2 * runs, runs), *waits)
        service.serve(SEARCH, ([at("search.py", 8, "search")], 25, "cpu_ns"))
    return service


def with_slow_ones(*extra):
    """Forty requests of 10 ms, of which every tenth has these steps too."""
    service = Service()
    for number in range(40):
        service.serve(ORDERS, ([at("views.py", 35)], 10, "cpu_ns"), *extra * (number % 10 == 5))
    return service
