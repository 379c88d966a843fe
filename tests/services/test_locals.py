"""`tare dump --locals`."""

import json
import sys

from attaching import dump, until


def variables(sh, pid, function, rows="threads"):
    """Those of each frame of a function, once the program rests."""
    until(lambda: all(row["state"] == "waiting" for row in dump(sh, pid)["threads"]))
    seen = dump(sh, pid, "--locals")
    frames = (frame for row in seen[rows] for frame in row["frames"])
    return [frame.get("locals") for frame in frames if frame["function"] == function], json.dumps(seen)


def test_values_in_short_form(sh, start, python):
    values = {
        "0": "0",
        "-(2**100)": str(-(2**100)),
        "2**1000": "<int of 1001 bits>",
        "True": "True",
        "None": "None",
        "-0.5": "-0.5",
        "1 - 2j": "(1-2j)",
        "'Zoë\\n\\x1b[0m 語 🙂'": "'Zoë\\n\\x1b[0m 語 🙂'",
        "'x' * 5000": f"'{'x' * 80}…' (5,000 characters)",
        "b'a\\xff'": "b'a\\xff'",
        "bytearray(b'ab')": "b'ab'",
        "[1, (2,), {'a': [3]}]": "[1, (2,), {'a': [… 1 item]}]",
        "{7}": "{7}",
        "set()": "set()",
        "frozenset([7])": "frozenset({7})",
        "collections.OrderedDict(a=1)": "collections.OrderedDict({'a': 1})",
        "collections.deque('abc')": "<collections.deque of 3 items>",
        "Loud()": "<__main__.Loud>",
        "endless": "[[[… 1 item]]]",
    }
    source = f"""
        import collections, time
        class Loud:
            def __repr__(self): open("ran", "w")
        endless = []; endless.append(endless)
        def handle({", ".join(f"v{at}" for at in range(len(values)))}, *, shared=5):
            gone = 1; del gone
            inner = lambda: shared
            print("ready"); time.sleep(600)
        handle({", ".join(values)})
    """
    pid = start(python, sh.write("s.py", source)).pid
    [found], _ = variables(sh, pid, "handle")
    assert found == {f"v{at}": it for at, it in enumerate(values.values())} | {
        "shared": "5",
        "inner": "<function>",
    }
    assert not (sh.folder / "ran").exists()
    text = sh.check("tare", "dump", pid, "--locals").stdout
    assert (
        "shared = 5" in text and "\x1b" not in text and "shared =" not in sh.check("tare", "dump", pid).stdout
    )


def test_secrets_are_masked_by_name_key_and_content(sh, start, python):
    source = """
        import collections, time
        def handle(api_key, config, headers, words, url, long, login, passwords, tokens):
            print("ready"); time.sleep(600)
        def wrapper(*args): handle(*args)
        s = "hunter"
        wrapper(
            s + "0", {"db": {"password": s + "1"}, "port": 5432},
            [(b"authorization", (s + "2").encode())], ["--token", s + "3"],
            "postgres://me:" + s + "4@db/shop", "x" * 55 + " https://me:" + s * 9 + "@db",
            collections.namedtuple("Login", "user password")("me", s + "5"), [s + "6"], 512,
        )
    """
    [found], everything = variables(sh, start(python, sh.write("s.py", source)).pid, "handle")
    assert "hunter" not in everything
    assert (
        found["api_key"] == "***"
        and found["url"] == "'postgres://me:***@db/shop'"
        and found["tokens"] == "512"
    )
    assert "'port': 5432" in found["config"]


def test_each_frame_of_a_recursion_has_its_own(sh, start, python):
    source = """
        import time
        def down(depth):
            if depth: down(depth - 1)
            else: print("ready"); time.sleep(600)
        down(900)
    """
    found, _ = variables(sh, start(python, sh.write("s.py", source)).pid, "down")
    depths = [int(it["depth"]) for it in found]
    assert depths[:20] == list(range(20)) and depths[-20:] == list(range(881, 901))


def test_tasks_and_arrays(sh, start):
    source = """
        import asyncio, numpy
        async def handle(table, row): print("ready"); await asyncio.sleep(600)
        asyncio.run(handle(numpy.zeros((3, 4), "float32"), numpy.arange(5)))
    """
    [found], _ = variables(sh, start(sys.executable, sh.write("s.py", source)).pid, "handle", "tasks")
    assert found == {"table": "<numpy.ndarray (3, 4) float32>", "row": "<numpy.ndarray (5,) int64>"}
