"""The memory table, and growth, from saved files whose every figure is known."""

import pytest
from made_profile import MIB, busy_program, message, pack


def leaky(sh, counted=True):
    """Ten seconds. Line 1 loads 50 MiB at the start, and line 2 keeps 1 MiB in every tenth of a second."""
    steps = range(100)
    rows = [
        {"stack": 0, "held": [(0, 50 * MIB)], "survivors": [(0, 50 * MIB)]},
        {"stack": 1, "held": [(n, (n + 1) * MIB) for n in steps], "survivors": [(n, MIB) for n in steps]},
    ]
    data = {
        "wall_s": 10,
        "functions": [{"name": "<module>", "file": "/app/s.py", "language": "python"}],
        "sites": [{"line": 1, "expression": "load()"}, {"line": 2, "expression": "kept.append(row)"}],
        "stacks": [(None, 0), (None, 1)],
        "slices": {"width_ns": 1_000_000, "series": {}},
        "memory": {"limit_bytes": 1 << 30},
        "timeline": [
            {"time_s": (n + 1) / 10, "cores": 1, "anonymous_bytes": (61 + n) * MIB, "file_bytes": 0}
            for n in steps
        ],
    }
    if counted:
        usage = [{"stack": row["stack"], "cost": {"live_bytes": row["held"][-1][1]}} for row in rows]
        data |= {"measured": ["live_bytes"], "usage": usage, "holdings": {"step_ns": 10**8, "rows": rows}}
    (sh.folder / "in.tare").write_bytes(
        pack({"format": "tare", "version": 2, "kind": "profile", "data": data})
    )
    return "in.tare"


def table(sh, *words):
    """The headings and rows of the memory table."""
    text = sh.check("tare", "report", *words, "--format", "markdown").stdout
    tables = [
        part
        for part in text.split("\n\n")
        if any(word in part for word in ("at end |", "lived on |", "at peak |"))
    ]
    rows = [
        line[2:-2].replace("\\", "").split(" | ") for line in tables[0].splitlines() if line.startswith("| ")
    ]
    return [
        [" ".join(cell.replace("&nbsp;", " ").split()) for cell in row] for row in rows if "--" not in row[0]
    ]


def test_the_growing_line_leads(sh):
    assert table(sh, leaky(sh)) == [
        ["growth", "at end", "where"],
        ["10.0 MiB/s", "100 MiB", "s.py:2 kept.append(row)"],
        ["0 B/s", "50.0 MiB", "s.py:1 load()"],
    ]
    assert message(sh.report("in.tare")["findings"], "memory_growth") == (
        "Memory growth: s.py:2 kept.append(row) keeps 10.0 MiB more each second, 100 MiB by the end. "
        "At that rate 1.00 GiB are full in 86 seconds."
    )


def test_a_window_shows_what_was_allocated_in_it_and_lived_on(sh):
    assert table(sh, leaky(sh), "--from", 2, "--to", 6.05) == [
        ["growth", "lived on", "where"],
        ["10.1 MiB/s", "40.5 MiB", "s.py:2 kept.append(row)"],
    ]


@pytest.mark.parametrize(("flags", "is_found"), [([], True), (["--to", 2], False)])
def test_without_hooks_the_finding_names_the_option(sh, flags, is_found):
    findings = sh.report(leaky(sh, counted=False), *flags)["findings"]
    assert (
        any(note["code"] == "memory_growth" and "--leaks" in note["message"] for note in findings) == is_found
    )


def test_allocated_is_only_ever_a_sum(sh):
    name = busy_program().save(sh)
    assert sh.check("tare", "report", name).stdout.count("allocated") == 1
    assert table(sh, name)[0] == ["at peak", "allocated", "copied ≥", "where"]
    assert table(sh, name)[-1] == ["10.0 MiB", "–", "–", "unattributed"]
