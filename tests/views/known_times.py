"""Saved profiles with times, whose every moment is known. Times are whole milliseconds."""

import random
from collections import Counter, defaultdict
from itertools import accumulate

from known_results import MIB, Recording, save

MS = 1_000_000


class Timed(Recording):
    def __init__(self, threads=("MainThread",)):
        super().__init__()
        self.data["measured"] = ["samples", "cpu_ns", "wait_ns", "gil_wait_ns"]
        self.data["threads"] = [{"tid": 10 + index, "name": name} for index, name in enumerate(threads)]
        self.data["processes"][0]["command"] = self.data["command"]
        self.data |= {"regions": [], "slowest": [], "wall_s": 0}
        self.costs, self.groups, self.pieces = {}, {}, defaultdict(list)

    def at(self, start, end, names, state="cpu_ns", thread=0, region=None, amount=None):
        key, amount = (thread, self.stack(names), region), round((amount or end - start) * MS)
        row, cost = self.costs.setdefault(key, (len(self.costs), Counter()))
        cost[state] += amount
        cost["wait_ns"] += amount * (state == "gil_wait_ns")
        cost["await_ns"] += amount * (state == "unmoved_await_ns")
        cost["samples"] += amount // MS * (state == "cpu_ns")
        self.pieces[state].append((start, end, row, amount))
        self.data["wall_s"] = max(self.data["wall_s"], end / 1000)
        return self

    def holds(self, names, born):
        """Keeps so many MiB in each tenth of a second, by its number."""
        stack, survivors = self.stack(names), [(step, size * MIB) for step, size in born.items()]
        held = list(zip(born, accumulate(size for _, size in survivors), strict=True))
        self.data["measured"] = [*self.data["measured"], "live_bytes"]
        self.data["usage"].append({"process": 0, "stack": stack, "cost": {"live_bytes": held[-1][1]}})
        rows = self.data.setdefault("holdings", {"step_ns": 100 * MS, "rows": []})["rows"]
        rows.append({"process": 0, "stack": stack, "held": held, "survivors": survivors})
        return self

    def region(self, name, parent=None):
        figures = {"calls": 0, "self_s": 0, "total_s": 0, "active_s": 0}
        self.data["regions"].append({"name": name, "parent": parent, **figures})
        return len(self.data["regions"]) - 1

    def enter(self, region, start, end, below=0, spent=None):
        """One entry, with `below` in the regions under it. With `spent`, by stack, it is kept whole."""
        row, length = self.data["regions"][region], (end - start) * MS
        row["calls"] += 1
        own = length - below * MS
        for figure, series, amount in [
            ("total", "open", length),
            ("active", "active", length),
            ("self", "own", own),
        ]:
            row[f"{figure}_s"] += amount / 1e9
            self.pieces[f"region_{series}_ns"].append((start, end, region, amount))
        group = {
            "region": region,
            "thread": 0,
            "count": 0,
            "total_ns": 0,
            "queued_ns": 0,
            "longest_ns": length,
        }
        index, group = self.groups.setdefault((region, length), (len(self.groups), group))
        group["count"] += 1
        group["total_ns"] += length
        self.pieces["entries_ns"].append((start, start + 1, index, length))
        if spent:
            entry = {
                "region": region,
                "thread": 0,
                "start_ns": start * MS,
                "duration_ns": length,
                "queued_ns": 0,
            }
            self.data["slowest"].append(
                entry | {"spent": [(self.stack(names), ms * MS) for names, ms in spent]}
            )

    def save(self, path):
        def columns(pieces):
            starts, ends, rows, amounts = zip(*sorted(pieces), strict=True)
            steps = [late - early for early, late in zip((0, *starts), starts, strict=False)]
            lengths = [end - start for start, end in zip(starts, ends, strict=True)]
            return {"rows": rows, "steps": steps, "lengths": lengths, "amounts": amounts}

        activities = [
            {"thread": thread, "stack": stack, "region": region, "cost": cost}
            for (thread, stack, region), (_, cost) in self.costs.items()
        ]
        slices = {"width_ns": MS, "series": {name: columns(pieces) for name, pieces in self.pieces.items()}}
        entries = [group for _, group in self.groups.values()]
        return save(
            path, "profile", self.data | {"activities": activities, "slices": slices, "entries": entries}, 2
        )


def job():
    """Ten seconds. The main thread loads for 2, collects garbage for 1, and then takes steps of 10 ms.

    Every 50th step also saves for 200 ms. A server runs for 1, waits for the GIL for 1, then for a request.
    """
    run = Timed(["MainThread", "server"])
    run.at(0, 2000, ["main", "load"]).at(2000, 3000, ["main", "load", "[garbage collection]"])
    step, now = run.region("step"), 3000
    forward = run.region("forward", step)
    for number in range(1, 501):
        run.at(now, now + 6, ["main", "train", "c_dot"], region=forward).enter(forward, now, now + 6)
        run.at(now + 6, now + 10, ["main", "train"], region=step)
        end, spent = now + 10, None
        if number % 50 == 0:
            end, spent = now + 210, [(["main", "save"], 200), (["main", "train"], 10)]
            run.at(now + 10, end, ["main", "save"], "wait_ns", region=step)
        run.enter(step, now, end, below=6, spent=spent)
        now = end
    run.at(0, 1000, ["serve"], thread=1).at(1000, 2000, ["serve"], "gil_wait_ns", thread=1)
    run.at(2000, 10_000, ["serve", "accept"], "wait_ns", thread=1)
    run.data["functions"][run.site("train")]["calls"] = 500
    run.data["timeline"] = [
        {"time_s": second, "cores": 1, "anonymous_bytes": second * 20 * MIB, "file_bytes": 8 * MIB}
        for second in range(1, 11)
    ]
    return run


def leaky(run=None):
    """Ten seconds. `load` takes 100 MiB at once, `keep` 10 MiB a second, and seven others 1 to 7 MiB."""
    if run is None:
        run = Timed()
        run.data |= {"measured": [], "wall_s": 10}
    run.holds(["main", "load"], {0: 100}).holds(["main", "train", "keep"], dict.fromkeys(range(100), 1))
    for size in range(1, 8):
        run.holds(["main", f"table_{size}"], {1: size})
    return run


def pooled():
    """Four seconds. One line waits for a library's thread, one has two expressions, and a server idles."""
    run = Timed(["MainThread", "pool", "server"])
    run.data["measured"] = [*run.data["measured"], "queued_ns"]
    run.at(0, 2000, ["main", "query", "frames.collect"], "wait_ns").at(0, 2000, ["c_work"], thread=1)
    run.at(2000, 2700, ["main", "report"]).at(2700, 3000, ["main", "twin"])
    run.at(3000, 3500, [], "queued_ns").at(3500, 4000, ["main", "nap"], "wait_ns")
    run.at(
        0, 4000, ["Thread.run", "BaseServer.serve_forever", "_PollLikeSelector.select"], "wait_ns", thread=2
    )
    run.data["threads"][2]["was_left_running"] = True
    sites, functions = run.data["sites"], run.data["functions"]
    sites[run.site("report")]["expression"] = "render(rows)"
    sites[run.site("twin")] = sites[run.site("report")] | {"expression": "sorted(rows)"}
    for name, file in {"frames.collect": "frame.py", "c_work": "core.so"}.items():
        functions[run.site(name)] |= {"file": f"/site-packages/frames/{file}", "home": {"package": "frames"}}
    functions[run.site("c_work")]["is_bare_extension"] = True
    for name in ("Thread.run", "BaseServer.serve_forever", "_PollLikeSelector.select"):
        functions[run.site(name)] |= {"file": "/lib/python3.13/selectors.py", "home": "standard"}
    return run


def crowd():
    """Five seconds. After `pooled`, a child works for one line. One task idles, and two await."""
    run = pooled()
    data = run.data
    data["measured"] = [*data["measured"], "await_ns", "unmoved_await_ns"]
    data["processes"].append({"pid": 20, "parent_pid": 10, "command": data["command"]})
    data["threads"] += [{"process": 1, "tid": 20, "name": "worker"}, {"name": "tasks"}]
    job = run.region("job")
    for start in range(4000, 4900, 30):
        run.at(start, start + 20, ["main", "scatter"], "wait_ns", region=job).enter(job, start, start + 20)
        run.at(start + 20, start + 30, ["main", "tally"], "gil_wait_ns")
    run.at(4000, 5000, ["c_work"], thread=3)
    run.at(0, 5000, ["idler"], "unmoved_await_ns", thread=4, amount=15_000)
    return run.at(1000, 2500, ["fetch"], "await_ns", thread=4).at(3500, 3530, ["peek"], "await_ns", thread=4)


def jumble(seed):
    """Three seconds of entries of random lengths, with random stacks and states."""
    rng, run, now = random.Random(seed), Timed(), 0
    outer = run.region("outer")
    inner = run.region("inner", outer)
    while now < 3000:
        middle = now + rng.choice([2, 3, 5, 40])
        end = middle + rng.choice([1, 2, 7])
        for start, stop, region in [(now, middle, inner), (middle, end, outer)]:
            state = rng.choice(["cpu_ns", "cpu_ns", "wait_ns", "gil_wait_ns"])
            run.at(start, stop, rng.choices("fghij", k=rng.randint(1, 4)), state, region=region)
        run.enter(inner, now, middle)
        run.enter(outer, now, end, below=middle - now)
        now = end
    return run
