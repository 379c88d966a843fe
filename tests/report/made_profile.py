"""Writes saved files whose every figure is known."""

import gzip
import json

SAMPLE_S = 0.004
MIB = 1 << 20


def py(function, line, expression, file="/app/s.py", origin="user", calls=None, first_line=1, entries=None):
    """A Python frame. `calls` counts the expression, and `entries` the function."""
    row = {"name": function, "file": file, "line": first_line, "language": "python", "origin": origin}
    return {**row, "calls": entries}, {"line": line, "expression": expression, "calls": calls}


def native(function, file="/lib/libm.so", origin="runtime", line=None):
    return {"name": function, "file": file, "language": "native", "origin": origin}, {"line": line}


def pack(document):
    return gzip.compress(json.dumps(document).encode(), 1)


def codes(notes):
    return {note["code"] for note in notes}


def message(notes, code):
    [note] = [note for note in notes if note["code"] == code]
    return note["message"]


def named(rows, name):
    [row] = [row for row in rows if row["name"] == name]
    return row


class Made:
    def __init__(self, rank=None, host="node", threads=1, counted=(), **fields):
        tables = ("functions", "sites", "stacks", "samples", "usage", "regions")
        self.data = {
            "command": ["python", "s.py"],
            "exit_code": 0,
            "lost_samples": 0,
            "overhead": 0.009,
            "measured": dict.fromkeys(["cpu", "samples", "waiting", *counted], True),
            "processes": [{"host": host, "pid": 7, "rank": rank, "command": ["python", "s.py"]}],
            "threads": [{"process": 0, "tid": 7 + n, "name": "thread"} for n in range(threads)],
            **{table: [] for table in tables},
            **fields,
        }
        self.ids = {}

    def intern(self, table, row):
        key = (table, repr(row))
        if key not in self.ids:
            self.ids[key] = len(self.data[table])
            self.data[table].append(row)
        return self.ids[key]

    def stack(self, frames):
        stack = None
        for function, site in frames:
            site = self.intern("sites", {"function": self.intern("functions", function), **site})
            stack = self.intern("stacks", [stack, site])
        return stack

    def add(self, *frames, cpu=0, wait=0, gil=0, thread=0, region=None, io=None, **usage):
        stack = self.stack(frames)
        times = {"cpu_ns": cpu, "wait_ns": wait + gil, "gil_wait_ns": gil}
        weight = {"samples": round(cpu / SAMPLE_S), **{key: round(s * 1e9) for key, s in times.items()}}
        self.data["samples"].append({"thread": thread, "stack": stack, "region": region, "weight": weight})
        if usage or io:
            self.data["usage"].append({"process": 0, "stack": stack, "usage": {**usage, "io": io or {}}})
        return self

    def region(self, name, total_s, parent=None, **fields):
        defaults = {"calls": 100, "self_s": total_s, "active_s": total_s, "probe_s": 1e-9}
        row = {"name": name, "parent": parent, "total_s": total_s, "samples": round(total_s * 1000)}
        return self.intern("regions", {**defaults, **row, **fields})

    def save(self, sh, name="made.tare"):
        weights = [sample["weight"] for sample in self.data["samples"]]
        cpu_s = sum(weight["cpu_ns"] for weight in weights) / 1e9
        wall_s = cpu_s + sum(weight["wait_ns"] for weight in weights) / 1e9
        self.data["processes"][0]["cpu_s"] = cpu_s
        data = {"cpu_s": cpu_s, "wall_s": wall_s, **self.data}
        path = sh.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pack({"format": "tare", "version": 1, "kind": "profile", "data": data}))
        return name

    def report(self, sh, *flags):
        return sh.report(self.save(sh), *flags)

    def text(self, sh, *flags, **options):
        return sh.check("tare", "report", self.save(sh), *flags, **options).stdout


def busy_program():
    """A profile that fills every section of the report."""
    peaks = {"max_rss_bytes": 212 * MIB, "peak_anonymous_bytes": 190 * MIB, "peak_file_bytes": 22 * MIB}
    made = Made(
        counted=["memory", "io"],
        memory={**peaks, "peak_heap_bytes": 600 * MIB, "unattributed_bytes": 10 * MIB},
        files=[{"path": "/data/train.bin", "io": {"reads": 40, "read_bytes": 40 * MIB, "seeks": 3}}],
        unattributed_io={"reads": 2, "read_bytes": 8192},
    )
    top = py("<module>", 9, "train()")
    draw = "self.rng.choice(len(self.streams_), p=self.weights_)"
    choice = py("Mux.iterate", 447, draw, file="/lib/pescador/mux.py", calls=160_000, entries=1)
    made.add(top, choice, native("RandomState.choice"), native("legacy_double"), cpu=1.76)
    stack = py("batch", 29, "np.array([item[key] for item in items])", file="/app/maps.py", calls=5000)
    made.add(top, stack, cpu=0.2, copied_bytes=10 * MIB, allocated_bytes=900 * MIB)
    read = py("load", 4, "file.read(size)", calls=40)
    io = {"reads": 40, "read_bytes": 40 * MIB, "seeks": 3}
    made.add(top, read, cpu=0.04, wait=0.3, io=io, allocated_bytes=180 * MIB, peak_resident_bytes=180 * MIB)
    for line in range(20):
        made.add(top, py("train", 20 + line, f"step_{line}()", calls=1), cpu=0.02)
    return made
