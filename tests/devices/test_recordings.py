"""The recordings of CUPTI hold what their programs know of themselves."""

import json
import struct
from itertools import accumulate
from pathlib import Path

import pytest

HERE = Path(__file__).parent
COPY, FILL, KERNEL, MEMORY = 1, 2, 10, 49


def recording(name):
    head, *events = map(json.loads, (HERE / "recorded" / f"{name}.jsonl").read_text().splitlines())
    calls = {event["correlation"]: event for event in events if "call" in event}
    return head, calls, [bytes.fromhex(event["record"]) for event in events if "record" in event]


def work(name):
    """Each kernel, copy and fill: the call that launched it, its start and its end."""
    _, calls, records = recording(name)
    for record in (record for record in records if record[0] in (COPY, FILL, KERNEL)):
        [correlation] = struct.unpack_from("<I", record, 92 if record[0] == KERNEL else 44)
        yield calls[correlation], *struct.unpack_from("<QQ", record, 16)


@pytest.mark.parametrize("name", ["kernels", "training", "with_cupy", "with_jax"])
def test_all_work_follows_the_call_that_launched_it(name):
    assert {call["time_ns"] < start < end for call, start, end in work(name)} == {True}


def test_a_lines_kernels_take_the_time_that_the_devices_events_give():
    head, _, _ = recording("kernels")
    lines = (HERE / "programs" / head["program"]).read_text().splitlines()
    times = [end - start for call, start, end in work("kernels") if "# multiply" in lines[call["line"] - 1]]
    assert len(times) == 10
    assert sum(times) / 1e9 == pytest.approx(head["printed"]["multiply_s"], rel=0.002)


@pytest.mark.parametrize("name", ["memory", "memory_expandable", "memory_pooled"])
def test_allocations_add_up_to_the_peak_that_pytorch_gives(name):
    head, _, records = recording(name)
    changes = [struct.unpack_from("<4xI16xQQ", record) for record in records if record[0] == MEMORY]
    in_order = sorted(changes, key=lambda change: change[2])
    sizes = (size if operation == 1 else -size for operation, size, _ in in_order)
    assert max(accumulate(sizes)) == head["printed"]["peak_bytes"]
