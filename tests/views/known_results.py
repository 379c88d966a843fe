"""Saved results whose every figure is known."""

import gzip
import json

MIB = 1 << 20
ODD_NAMES = [
    "</script><b id=planted>",
    "<lambda>",
    "a;b|c 7",
    '=1+1 "x" &amp; {{y}}',
    "größe 日本語",
    "red\x1b[31m\nline",
    "t" * 400,
]


def save(path, kind, data, version=1):
    path.write_bytes(
        gzip.compress(json.dumps({"format": "tare", "version": version, "kind": kind, "data": data}).encode())
    )
    return path


class Recording:
    """A profile at 250 samples a second. Names that start with `c_` are native."""

    def __init__(self, file="/src/app.py"):
        self.file = file
        self.names = {}
        self.nodes = {}
        self.data = {
            "command": ["python", "app.py"],
            "measured": {"cpu": True, "samples": True, "waiting": True},
            "processes": [{"pid": 10}],
            "threads": [{"tid": 10, "name": "MainThread"}],
            **{table: [] for table in ("functions", "sites", "stacks", "samples", "usage")},
        }

    def site(self, name):
        """Each function has one site, which has the function's index."""
        if name not in self.names:
            index = self.names[name] = len(self.names)
            python = {"file": self.file, "line": 10 * index + 1, "language": "python"}
            native = {"file": "/lib/fast.so", "origin": "runtime"}
            self.data["functions"].append({"name": name, **(native if name.startswith("c_") else python)})
            self.data["sites"].append({"function": index, "line": 10 * index + 2})
        return self.names[name]

    def stack(self, names):
        node = None
        for name in names:
            key = (node, self.site(name))
            if key not in self.nodes:
                self.nodes[key] = len(self.nodes)
                self.data["stacks"].append(key)
            node = self.nodes[key]
        return node

    def spend(self, names, cpu_s, wait_s=0, thread=0):
        weight = {"samples": round(cpu_s * 250), "cpu_ns": round(cpu_s * 1e9), "wait_ns": round(wait_s * 1e9)}
        self.data["samples"].append({"thread": thread, "stack": self.stack(names), "weight": weight})
        return self

    def save(self, path):
        return save(path, "profile", self.data)


def training(counted=True):
    """Ten CPU seconds in two processes: train 6, load 2, serve 1 and worker 1."""
    run = Recording()
    data = run.data
    data["processes"] = [{"pid": 10, "rank": 0, "host": "a"}, {"pid": 20, "rank": 1, "host": "b"}]
    data["threads"] += [{"tid": 11, "name": "server"}, {"process": 1, "tid": 20, "name": "helper"}]
    run.spend(["main", "train", "c_dot"], 4).spend(["main", "train", "walk", "walk", "walk"], 2)
    run.spend(["main", "load"], 1.5, wait_s=3).spend(["main", "load", "c_dot"], 0.5)
    run.spend(["serve"], 1, wait_s=1, thread=1).spend(["worker"], 1, thread=2)
    line = "    größe = rng.choice(keys) + 1"
    start = line.encode().index(b"rng")
    train = data["sites"][run.site("train")]
    train["expression"] = "rng.choice(keys)"
    train["span"] = {"column": start, "end_line": train["line"], "end_column": start + 16}
    data["sources"] = {run.file: {train["line"]: line}}
    data["regions"] = [
        {"name": "epoch", "calls": 4, "self_s": 2, "total_s": 8, "active_s": 8},
        {"name": "blur", "parent": 0, "calls": 40, "self_s": 6, "total_s": 6, "active_s": 6},
    ]
    data["timeline"] = [
        {"time_s": second, "cores": 1, "anonymous_bytes": second * 20 * MIB, "file_bytes": 8 * MIB}
        for second in range(1, 11)
    ]
    if counted:
        data["measured"] |= {"memory": True, "io": True}
        train["calls"] = 5_000_000_000
        for name, calls in {"main": 1, "train": 3, "walk": 5_000_000_000}.items():
            data["functions"][run.site(name)]["calls"] = calls
        io = {"reads": 7, "read_bytes": 2 * MIB}
        data["usage"] = [
            {
                "process": 0,
                "stack": run.stack(["main", "load"]),
                "usage": {"allocated_bytes": 6 << 30, "io": io},
            },
            {"process": 1, "stack": run.stack(["worker"]), "usage": {"allocated_bytes": 2 << 30}},
        ]
        data["files"] = [{"path": "/data/in.bin", "io": io}]
    return run


def odd():
    run = Recording(file="/src/größe <i>;.py")
    run.data["command"] = run.data["processes"][0]["command"] = ["python", ODD_NAMES[0]]
    run.data["threads"].append({"tid": 11, "name": ODD_NAMES[0]})
    run.data["regions"] = [{"name": ODD_NAMES[0], "calls": 1, "self_s": 1, "total_s": 1}]
    for name in ODD_NAMES:
        run.spend(["main", name], 1)
        run.data["sites"][run.site(name)]["expression"] = name
    return run


def deep():
    return Recording().spend(["main", *["ping", "pong"] * 5000, "leaf"], 3).spend(["main"], 1)


def comparison(ratio, names=("old", "new"), parameters=None):
    """Twenty rounds in which A takes 10 ms and drifts upwards, and B takes `ratio` times that."""

    def variant(name, factor):
        times = [0.01 * factor * (1 + index / 200) for index in range(20)]
        batches = [
            {"round": i, "calls": 1, "wall_s": t, "cpu_s": t, "system_s": 0} for i, t in enumerate(times)
        ]
        return {"name": name, "batches": batches}

    return {
        "parameters": parameters or {},
        "variants": [variant(names[0], 1), variant(names[1], ratio)],
        "round_ends_s": [0.1 * (index + 1) for index in range(20)],
        "judgement": {
            "verdict": "faster" if ratio < 1 else "slower",
            "margin": 0.02,
            "ratio": {"typical": ratio, "interval": [ratio * 0.97, ratio * 1.03], "total": ratio},
            "output": {"status": "identical"},
        },
    }
