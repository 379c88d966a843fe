"""What has ended is let go, and what it cost stays."""

from profiles import warnings


def test_evals_in_a_loop_share_their_counts(sh):
    source = """
        def run(number): return eval(f"len(bytearray(70_001)) + {number}")
        for number in range(100_000, 450_000, 8): run(number)
    """
    seen = sh.profile_python(source, flags=["--leaks"])[1]
    assert not {"counted_stacks_truncated", "counts_missing"} & warnings(seen)
    assert sum(row["allocated_bytes"] or 0 for row in seen["sites"]) >= 43_750 * 70_001 * 0.99


def test_ended_children_share_rows(sh):
    source = """
        import os
        for number in range(1000):
            os.waitpid(os.posix_spawnp("true", ["true", str(number)], os.environ), 0)
    """
    processes = sh.profile_python(source)[1]["processes"]
    assert len(processes) < 140 and sum(row.get("count", 1) for row in processes) == 1001
    assert {(row["command"], row["pid"]) for row in processes if "count" in row} == {("true", None)}
    assert (sh.folder / "out.tare").stat().st_size < 60_000
