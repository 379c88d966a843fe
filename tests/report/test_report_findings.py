"""Each finding, where it must appear and where it must not."""

import pytest
from made_profile import MIB, Made, codes, message, native, py

TOP = py("<module>", 1, "main()")
REST = py("rest", 9, "other()")


def calls(count, cpu):
    return Made().add(TOP, py("pick", 3, "rng.choice(8)", calls=count), cpu=cpu).add(REST, cpu=1)


def copies(size, cpu):
    return Made(counted=["memory"]).add(py("f", 3, "x.copy()"), cpu=cpu, copied_bytes=size).add(REST, cpu=1)


def reads(count, size, cpu):
    io = {"reads": count, "read_bytes": count * size}
    return Made(counted=["io"]).add(py("f", 3, "os.read(fd, n)"), cpu=cpu, io=io).add(REST, cpu=1)


def threads(wall_s, **worker):
    made = Made(threads=2, wall_s=wall_s).add(py("main", 2, "t.join()"), wait=wall_s)
    return made.add(py("job", 5, "fetch()"), thread=1, **worker)


def stage(entries):
    made = Made()
    made.region("lum", 0.5, made.region("frame", 1), calls=entries)
    return made


APPEARS = [
    (
        "many_small_calls",
        calls(300_000, 3),
        "s.py:3 rng.choice(8) in pick pays 10.0 µs 300,000 times",
        "4.00×",
    ),
    (
        "many_small_calls",
        Made().add(py("f", 2, "a + b", entries=10**6), cpu=1).add(REST, cpu=1),
        "in f",
        "2.00×",
    ),
    ("heavy_copies", copies(2000 * MIB, 1), "x.copy() in f copies at least 1.95 GiB", "2.00×"),
    ("small_reads", reads(500_000, 16, 1), "reads 500,000 times, 16 B on average", "2.00×"),
    ("mostly_waiting", threads(2, cpu=0.2, wait=1.8), "s.py:5 fetch() in job waits 1.80 s", "10.0×"),
    ("gil_contention", threads(2, cpu=1, gil=1), "wait 1.00 s for the GIL, most at s.py:5", "2.00×"),
    ("region_too_small", stage(10**8), "lum (20% of 5.00 ns an entry)", "no_profiling"),
]
ABSENT = {
    "few calls": calls(300, 3),
    "large calls": calls(10_000, 30),
    "calls that cost little": calls(300_000, 0.04),
    "small copies": copies(MIB, 1),
    "copies beside real work": copies(100 * MIB, 10),
    "large reads": reads(5000, 65536, 1),
    "few reads": reads(20, 16, 1),
    "waiting for a busy thread": threads(2, cpu=2),
    "a crowded machine": threads(2, cpu=0.6),
    "a brief wait for the GIL": threads(2, cpu=2, gil=0.1),
    "a thread that polls": threads(2, cpu=2).add(py("poll", 7, "sleep(0.01)"), gil=1),
    "a large region": stage(1000),
}


@pytest.mark.parametrize(("code", "made", "cause", "gain"), APPEARS, ids=[case[0] for case in APPEARS])
def test_appears_alone(sh, code, made, cause, gain):
    findings = made.report(sh)["findings"]
    assert codes(findings) == {code}
    assert cause in message(findings, code)
    assert gain in message(findings, code)


@pytest.mark.parametrize("case", ABSENT)
def test_stays_away(sh, case):
    assert ABSENT[case].report(sh)["findings"] == []


def ranks(sh, times, spin=False, blocked=False):
    for rank, seconds in enumerate(times):
        made = Made(rank=rank, host=f"node{rank // 2}").add(TOP, py("load", 3, "parse()"), cpu=2)
        made.add(TOP, py("train", 5, "step()"), **{"wait" if blocked else "cpu": seconds})
        if spin:
            made.add(TOP, py("sync", 7, "go()"), native("PMPI_Barrier"), cpu=max(times) - seconds)
        made.save(sh, f"ranks/{rank}.tare")
    return sh.report("ranks")["findings"]


@pytest.mark.parametrize("how", [{}, {"spin": True}, {"spin": True, "blocked": True}], ids=str)
def test_the_slow_rank_and_its_line(sh, how):
    said = message(ranks(sh, [1, 1, 4, 1], **how), "slow_rank")
    assert "rank 2 on node1 spends 6.00 s" in said
    assert "differs at s.py:5 step() in train" in said
    assert "1.60×" in said


def test_the_slow_ranks_line_is_found_under_any_number_of_callers(sh):
    for rank in range(3):
        made = Made(rank=rank)
        for line in 11, 12, 13:
            made.add(TOP, py("epoch", line, "load()"), py("load", 3, "parse()"), cpu=1 + (rank == 1))
        made.save(sh, f"ranks/{rank}.tare")
    assert "differs at s.py:3 parse() in load. " in message(sh.report("ranks")["findings"], "slow_rank")


def test_a_slow_rank_whose_time_is_spread_has_its_lines_named(sh):
    for rank in range(3):
        made = Made(rank=rank)
        for line, more in (3, 0.8), (4, 0.7), (5, 0.5):
            made.add(TOP, py("load", line, "parse()"), cpu=1 + more * (rank == 1))
        made.save(sh, f"ranks/{rank}.tare")
    said = message(sh.report("ranks")["findings"], "slow_rank")
    assert "most at s.py:3 parse() in load (40%), s.py:4 parse() in load (35%), s.py:5" in said


@pytest.mark.parametrize("times", [[1, 1.2, 0.9, 1.1], [4], [4, 4, 1, 4]])
def test_no_rank_is_slow(sh, times):
    assert ranks(sh, times, spin=True) == []
