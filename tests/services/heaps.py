"""Starts programs that hold something, and reads their heaps."""

import json
import sys
import textwrap

BLOB = "def blob(size=10_000): return b'x' * size\n"
WAIT = "\nprint('ready'); input()\n"


def plant(sh, start, source, python=sys.executable, end=WAIT):
    return start(python, sh.write("s.py", BLOB + textwrap.dedent(source) + end))


def heap(sh, process, *flags):
    return json.loads(sh.check("tare", "heap", process.pid, "--format", "json", *flags).stdout)


def held(seen, field="bytes"):
    return {row["path"]: row[field] for row in seen["holders"]}


def growth(sh, process):
    """Between two readings, with a line of input for the program in between."""
    heap(sh, process, "-o", "old.tare")
    print(file=process.stdin, flush=True)
    assert process.stdout.readline()
    heap(sh, process, "-o", "new.tare")
    return json.loads(sh.check("tare", "diff", "old.tare", "new.tare", "--format", "json").stdout)
