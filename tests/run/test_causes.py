"""Real programs with one cause each: the first screen names it, and its line opens."""

import gzip
import re

import pytest
from profiles import build, printed, stacks, total

BACKTRACKS = r"""
    import re
    PATTERN, TEXT = re.compile(r"((\r\n|\r|\n)+) *$"), "a" + "\r\n" * 20 + "b"
"""


def finding(seen, code):
    [found] = [found for found in seen["findings"] if found["code"] == code]
    return found


def codes(seen):
    return [found["code"] for found in seen["findings"]]


def report(sh, *words):
    return sh.check("tare", "report", "out.tare", *words).stdout


def test_built_ins_have_their_python_names_and_the_collector_its_time(sh, python):
    source = """
    import gc, os, time
    from spend import turns
    def iterate():
        for _ in PATTERN.finditer(TEXT): pass
    iterate()
    items = list(range(20_000))
    for _ in turns(0.1): -1 in items
    for _ in turns(0.1): items.count(-1)
    for _ in turns(0.1): os.stat(".")
    gc.disable()
    kept = [[n] for n in range(300_000)]
    start = time.thread_time()
    for _ in turns(0.3): gc.collect()
    print(time.thread_time() - start, flush=True)
    os._exit(0)
    """
    done, seen = sh.profile_python(BACKTRACKS + source, python)
    names = {name for frames, _ in stacks(sh) for name in frames}
    assert {"list.__contains__", "list.count", "os.stat", "gc.collect"} <= names
    assert not [name for name in names if re.match("_sre_|calliter|list_|os_|builtin_", name)]
    matching_s = total(seen, "Pattern.search") + total(seen, "Pattern.finditer")
    assert matching_s == pytest.approx(total(seen, "iterate"), rel=0.2)
    assert seen["gc_s"] == sh.about(printed(done), within=0.06)


def test_a_thread_that_runs_beside_a_collection_is_not_collecting(sh, interpreter):
    source = """
        import gc, threading
        from spend import spend
        def bystander(): spend(0.4)
        class Cycle:
            def __del__(self):
                thread = threading.Thread(target=bystander)
                thread.start()
                thread.join()
        cycle = Cycle()
        cycle.itself = cycle
        del cycle
        gc.collect()
    """
    _, seen = sh.profile_python(source, interpreter("3.14t"))
    assert total(seen, "bystander") > 0.3 and (seen["gc_s"] or 0) < 0.1


def test_backtracking_is_not_called_copying(sh):
    _, seen = sh.profile_python(BACKTRACKS + "    PATTERN.search(TEXT + 'b' * 3)\n", flags=["--all"])
    assert codes(seen) == ["regex_time"] and finding(seen, "regex_time")["line"] == 4
    is_counted = any(site["calls"] for site in seen["sites"])
    assert ("the pattern backtracks" in finding(seen, "regex_time")["message"]) == is_counted


def test_the_kernels_time_is_that_which_it_counts_itself(sh):
    source = """
        import mmap, os, resource
        from spend import spend, turns
        spend(0.2)
        for _ in turns(0.8):
            with mmap.mmap(-1, 1 << 22, mmap.MAP_PRIVATE) as block:
                block.madvise(mmap.MADV_NOHUGEPAGE)
                block[::4096] = bytes(1024)
        usage = resource.getrusage(resource.RUSAGE_SELF)
        print([usage.ru_stime, usage.ru_minflt], flush=True)
        os._exit(0)
    """
    done, seen = sh.profile_python(source)
    system_s, faults = printed(done)
    assert seen["system_s"] == pytest.approx(system_s, rel=0.25)
    assert seen["page_faults"] == pytest.approx(faults, rel=0.05)
    said = finding(seen, "kernel_time")
    assert said["line"] in (6, 8) and "page faults" in said["message"] and "Reusing" in said["message"]
    parts = [sh.report("out.tare", *window)["system_s"] for window in (["--to", 0.15], ["--from", 0.15])]
    assert sum(parts) == pytest.approx(seen["system_s"], abs=0.002) and parts[0] < 0.1


@pytest.mark.parametrize(("sleep_s", "has_gain"), [(0, True), (3, False)])
def test_work_beside_a_longer_path_promises_no_gain(sh, sleep_s, has_gain):
    source = f"""
        import copy, threading, time
        from spend import turns
        def draft():
            for _ in turns(0.3): copy.deepcopy([[n] for n in range(200)])
        thread = threading.Thread(target=draft)
        thread.start()
        time.sleep({sleep_s})
        thread.join()
    """
    _, seen = sh.profile_python(source)
    said = finding(seen, "deep_copies")
    assert said["line"] == 5 and ("×" in said["message"]) == has_gain
    assert has_gain or codes(seen) == ["mostly_waiting", "deep_copies"]


def test_a_child_that_nothing_awaits_promises_no_gain(sh):
    source = """
        import asyncio, subprocess, sys
        program = "import re\\nwhile True: re.match('(a+)+$', 'a' * 18 + 'b')"
        child = subprocess.Popen([sys.executable, "-c", program])
        async def main():
            for _ in range(15): await asyncio.sleep(0.1)
        asyncio.run(main())
        child.kill()
        child.wait()
    """
    _, seen = sh.profile_python(source)
    gains = re.findall(r"([\d.]+)×", finding(seen, "regex_time")["message"])
    assert all(float(gain) < 1.6 for gain in gains)


def test_a_daemons_waits_take_nothing_from_the_gain_of_the_main_thread(sh):
    source = """
        import threading, time
        from spend import spend
        def tidy():
            while True:
                time.sleep(0.05)
                spend(0.005)
                time.sleep(0.06)
        threading.Thread(target=tidy, daemon=True).start()
        time.sleep(1)
    """
    said = finding(sh.profile_python(source)[1], "mostly_waiting")
    assert said["line"] == 10 and "Other lines wait too" not in said["message"]


def test_a_dominant_import_opens_down_to_its_module(sh):
    sh.write("site-packages/shop/__init__.py", "from . import api\n")
    sh.write("site-packages/shop/api.py", "import rates\n")
    sh.write("site-packages/rates/__init__.py", "from . import zones\n")
    sh.write(
        "site-packages/rates/zones.py", "import time\nwhile time.thread_time() < 0.6: sum(range(10**6))\n"
    )
    source = "import shop\nfor _ in range(400): sum(range(50_000))\n"
    done, seen = sh.profile_python(source, env={"PYTHONPATH": "site-packages"})
    assert re.search(
        r"start-up and exit\n.*s.py:1  import shop\n.*% in rates.zones.*\n *at rates/zones.py:2 ← rates\n",
        done.stderr,
    )
    assert "of rest" in done.stderr and "rates.zones" in finding(seen, "slow_import")["message"]
    assert done.stderr.endswith("tare report out.tare --at s.py:1 opens a line.\n")
    assert "start-up and exit\n" not in report(sh, "--rows", 5)


def test_a_line_opens_without_its_file_and_keeps_no_secret(sh):
    source = '''
        import json
        from spend import turns
        def work(rows):
            limit = 10  # never sampled
            api_key = """
                hunter2hunter2
            """
            for _ in turns(0.2):
                json.dumps(rows, indent=1, default=str)
            return limit  # the end
        def main():
            work([{"id": n} for n in range(2000)])
    '''
    done, _ = sh.profile_python(
        source + "    main()" + "\n" * 9 + "        def unused():" + "\n" * 9 + "            'never called'"
    )
    (sh.folder / "s.py").unlink()
    command = done.stderr.splitlines()[-1].removesuffix(" opens a line.")
    assert command == "tare report out.tare --at s.py:10"
    for text in sh.check(*command.split()).stdout, report(sh, "--at", "work"), report(sh, "--view", "source"):
        assert "never sampled" in text and "the end" in text and "never called" not in text
        assert "hunter2" not in text
    assert re.search(r"called by\n.* main  s.py:13\n(.*\n)+.* dumps  json/", report(sh, "--at", "s.py:10"))
    assert "hunter2" not in gzip.decompress((sh.folder / "out.tare").read_bytes()).decode()


def test_a_native_line_opens_and_names_its_hot_leaf(sh):
    source = """
        static char *blocks[64];
        KEEP static void wipe(void) {
            int unsampled = 64; // never sampled
            for (int i = 0; i < unsampled; i++) memset(blocks[i], i, 1 << 18);
            NO_TAIL_CALL; // the end
        }
        int main(void) {
            for (int i = 0; i < 64; i++) blocks[i] = malloc(1 << 18);
            FOR_CPU(0.3) wipe();
        }
    """
    done, _ = sh.profile(build(sh, source, "-fno-builtin", "-U_FORTIFY_SOURCE"))
    (sh.folder / "program.c").unlink()
    text = sh.check(*done.stderr.splitlines()[-1].split()[:5]).stdout
    assert "never sampled" in text and "the end" in text
    assert re.search(r"called by\n.* main .*\n\n.*calls\n.* memset", text)
