"""What `tare heap` does over time, with workers and with bad input, and what it saves."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from attaching import build, forbidding, status
from heaps import heap, held, plant


def test_duration_puts_growth_first_and_a_new_alias_is_none(sh, start):
    source = """
        class Shop: pass
        SHOP = Shop(); SHOP.stock, SHOP.orders = [blob() for _ in range(2000)], [blob() for _ in range(50)]
        print("ready"); input()
        alias = SHOP.stock; SHOP.orders += [blob() for _ in range(300)]
    """
    process = plant(sh, start, source)
    tare = start("sh", "-c", f"exec tare heap {process.pid} -d 1h -o out.json 2>&1")
    while "reading again" not in tare.first_line:
        tare.first_line = tare.stdout.readline()
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "ready\n"
    tare.send_signal(2)
    assert tare.wait(120) == 0 and "+2.8" in tare.stdout.read()
    changes = held(json.loads((sh.folder / "out.json").read_text()), "bytes_change")
    assert next(iter(changes)) == "__main__.SHOP.orders" and changes["__main__.SHOP.stock"] == 0


def test_a_process_that_ends_meanwhile_leaves_its_first_reading(sh, start):
    process = plant(sh, start, "KEPT = blob(3_000_000)")
    tare = start("sh", "-c", f"exec tare heap {process.pid} -d 1h -o out.tare 2>&1")
    while "reading again" not in tare.first_line:
        tare.first_line = tare.stdout.readline()
    process.communicate("\n")
    tare.send_signal(2)
    assert tare.wait(120) == 0
    seen = sh.report("out.tare")
    assert [note["code"] for note in seen["warnings"]] == ["heap_read_once"]
    assert held(seen, "bytes_change")["__main__.KEPT"] is None


def test_workers_are_read_in_turn_and_keep_sharing_their_pages(sh, start):
    source = """
        import os, time
        SHARED = [blob(1000) for _ in range(40_000)]
        hear, tell = os.pipe()
        for size in (3_000_000, 4_000_000):
            if not os.fork():
                OWN = blob(size); os.write(tell, b"."); time.sleep(600)
            os.read(hear, 1)
    """
    process = plant(sh, start, source)
    seen = heap(sh, process)
    assert len(seen["processes"]) == 3 and seen["processes"][0]["pid"] == process.pid
    assert held(seen)["__main__.OWN"] == pytest.approx(7_000_000, rel=0.01)
    for worker in seen["processes"][1:]:
        rollup = Path(f"/proc/{worker['pid']}/smaps_rollup").read_text()
        assert int(re.search(r"Shared_Dirty: +(\d+)", rollup)[1]) > 39_000


def test_names_are_saved_and_contents_never(sh, start):
    source = """
        import json, sys, types
        def blob(size): return b"CONTENT" * size
        BY_KEY = {"CONTENT_KEY": blob(500_000)}
        LOADED, SET = types.SimpleNamespace(), types.SimpleNamespace()
        vars(LOADED).update(json.loads('{"CONTENT_FIELD": 0}'))
        vars(LOADED)["content_field".upper()] = blob(400_000)
        setattr(SET, "content_set".upper(), blob(300_000))
        ODD = [type("<b>|\\x1b[2J", (), {"__slots__": ["body"]})() for _ in range(40)]
        for odd in ODD: odd.body = blob(10_000)
        print("ready"); input()
    """
    process = start(sys.executable, sh.write("s.py", source), "--password", "CONTENT")
    printed = sh.check("tare", "heap", process.pid, "-o", "out.tare").stdout
    assert {"__main__.BY_KEY", "__main__.LOADED.*", "__main__.SET.*"} <= set(held(sh.report("out.tare")))
    assert "CONTENT" not in printed + sh.check("sh", "-c", "gzip -dc < out.tare").stdout
    assert (sh.folder / "out.tare").stat().st_mode & 0o777 == 0o600
    for form, shown in [("text", r"<b>|\x1b"), ("markdown", r"&lt;b&gt;\|"), ("html", "&#60;b&#62;")]:
        report = sh.check("tare", "report", "out.tare", "--format", form).stdout
        assert shown in report and "\x1b" not in report


def test_refusals_say_why_and_leave_no_file(sh, start):
    native = start(sh.folder / build(sh, 'int main() { puts("ready"); fflush(stdout); pause(); }'))
    python = plant(sh, start, "")
    for prefix, words, reason in [
        ([], [native.pid], "runs no Python"),
        ([], [python.pid, "--limit", "1MB"], "past the limit of 977 KiB. Raise that with --limit"),
        ([], [python.pid, "--limit", "5m"], "give a size"),
        ([], [python.pid, "-o", "out.pprof"], "a heap has no pprof format"),
        ([], [2**22 + 1], "no such process"),
        (forbidding(sh, "process_vm_readv"), [python.pid], "security policy"),
    ]:
        done = sh.call(*prefix, "tare", "heap", *words)
        assert (done.returncode, done.stdout) == (125, "") and reason in done.stderr
    assert not os.path.exists(sh.folder / ".tare") and status(python.pid, "TracerPid") == "0"


def test_diff_takes_the_two_newest_heaps_and_no_profile_with_one(sh, start):
    process = plant(sh, start, "KEPT = blob(3_000_000)")
    for _ in range(2):
        heap(sh, process)
    assert re.search(r"2\.86 MiB +0 B +1 +__main__\.KEPT", sh.check("tare", "diff").stdout)
    sh.check("tare", "run", "-q", "-o", "profile.tare", "true")
    saved = next((sh.folder / ".tare").glob("heap-*"))
    for words, reason in [
        (["diff", "profile.tare", saved], "profile.tare holds no heap"),
        (["report", saved, "--view", "tree"], "takes only --rows"),
    ]:
        done = sh.tare(*words)
        assert done.returncode == 2 and reason in done.stderr


@pytest.mark.few_pythons
def test_leaks_name_the_holder_of_each_line(sh, python):
    source = """
        import time
        pages, notes = [], {}
        for n in range(1200):
            pages.append(b"x" * (200_000 + n))
            notes[n] = b"y" * (70_000 + n)
            time.sleep(0.004)
    """
    done, seen = sh.profile_python(source, python, flags=["--leaks"])
    found = {note["line"]: note["held_by"] for note in seen["findings"] if note["code"] == "memory_growth"}
    assert found == {5: "__main__.pages", 6: "__main__.notes"}
    assert "It is held by __main__.pages." in " ".join(done.stderr.split())
