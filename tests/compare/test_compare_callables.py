"""Python callables as variants of the command: loading, workers and guards."""

import sys

import pytest
from comparing import ONCE, bench, compare, failure, is_alive, results, warnings, written_pid


def test_every_round_has_fresh_workers(sh):
    sh.write(
        "v.py",
        """
        import os
        def f():
            print("this is no part of the protocol")
            with open("pids", "a") as file: print(os.getpid(), file=file)
    """,
    )
    result = bench(sh, "v.py:f", "--runs", 3, "--round-calls", 5, "--warmup", 2)
    pids = (sh.folder / "pids").read_text().split()
    assert [pids.count(pid) for pid in dict.fromkeys(pids)][-3:] == [7, 7, 7]
    assert result["variants"][0]["calls"] == 15


@pytest.mark.few_pythons
def test_every_interpreter_forces_checks_and_counts(sh, python):
    sh.write(
        "v.py",
        """
        import asyncio
        DATA = [2, 1]
        def eager(): return sorted(DATA)
        async def lazy():
            DATA.sort()
            return await asyncio.sleep(0, iter(DATA * (len(b"x" * 5_000_000) > 0)))
    """,
    )
    result = compare(sh, "v.py:eager", "v.py:lazy", "--python", python, "--memory", *ONCE)
    assert (result["output"], set(warnings(result))) == ("identical", {"input_mutated"})
    assert result["variants"][1]["peak_heap_bytes"] == pytest.approx(5e6, rel=0.02)


def test_modules_packages_and_awkward_file_names(sh):
    sh.write("pkg/__init__.py", "")
    sh.write("pkg/util.py", "VALUE = 3")
    sh.write("pkg/mod.py", "from .util import VALUE\nclass C:\n    f = staticmethod(lambda: VALUE)")
    sh.write("some dir/json.py", "def f(): return 3")
    sh.write("pickle.py", "raise SystemExit('this hides the standard library')")
    result = compare(sh, "pkg.mod:C.f", "pkg/mod.py:C.f", "--reference", "some dir/json.py:f", *ONCE)
    assert (result["output"], result["reference_output"]) == ("identical", "identical")


def test_parameters_are_parsed_keywords_or_placeholders(sh):
    sh.write(
        "v.py",
        """
        def seen(x): open("seen", "a").write(repr(x) + " ")
        def other(): pass
    """,
    )
    swept = results(sh, "bench", "v.py:seen", "-L", "x", "1,2.5,nan,-3", *ONCE, "--round-calls", 1)
    assert [result["parameters"]["x"] for result in swept] == ["1", "2.5", "nan", "-3"]
    assert set((sh.folder / "seen").read_text().split()) == {"1", "2.5", "'nan'", "-3"}
    assert bench(sh, "v.py:{name}", "-L", "name", "other", *ONCE)["variants"][0]["name"] == "v.py:other"


def test_arguments_and_prepare_are_fresh_and_outside_the_clock(sh):
    sh.write(
        "v.py",
        """
        import os, random, time
        def make():
            time.sleep(0.05)
            return ([random.random(), 2],)
        def take(values):
            os.remove("token")
            return values.pop(0) + values.pop()
    """,
    )
    result = compare(sh, "v.py:take", "v.py:take", "--args", "v.py:make", "-p", "touch token", "--runs", 2)
    assert result["output"] == "identical"
    assert min(variant["wall_s"]["min"] for variant in result["variants"]) < 0.05
    assert "argument 1" in warnings(result)["input_mutated"]


def test_shared_data_that_changes_is_named(sh):
    sh.write(
        "v.py",
        """
        DATA = [3, 1, 2]
        def helper(): DATA.sort()
        def in_place(): return helper() or DATA
        def copied(): return sorted(DATA)
    """,
    )
    message = warnings(compare(sh, "v.py:copied", "v.py:in_place", *ONCE))["input_mutated"]
    assert message.startswith("B changed its input (DATA)") and "--args" in message


def test_old_code_under_the_new_name_is_noticed(sh):
    sh.write("lib.py", "def fill(n): return sum(range(n)) * 0")
    sh.write(
        "v.py",
        """
        import lib
        def slow_fill(n): return sum(range(3 * n)) * 0
        genuine = lib.fill
        lib.fill = slow_fill
        def before(): return [slow_fill(10)]
        def after(): return [lib.fill(10)]
        def fixed(): return [genuine(10)]
        def larger(): return [slow_fill(11)]
        def forwarded(): return before()
    """,
    )
    for b, is_same in [("after", True), ("forwarded", True), ("fixed", False), ("larger", False)]:
        assert ("same_code" in warnings(compare(sh, "v.py:before", f"v.py:{b}", *ONCE))) == is_same, b


def test_a_call_that_is_slow_every_so_often_is_found(sh):
    sh.write(
        "v.py",
        """
        import itertools, time
        calls = itertools.count(1)
        # Long enough that waking late does not double a call.
        def steady(): time.sleep(0.015)
        def spiky(): time.sleep(0.001 if next(calls) % 10 else 0.35)
    """,
    )
    result = compare(sh, "v.py:steady", "v.py:spiky", "--runs", 2, "--round-calls", 10)
    assert warnings(result, without=())["rare_slow_calls"].startswith("B is now and then very slow")


@pytest.mark.parametrize(
    ("source", "words", "shown"),
    [
        ("def f(): 1 / 0", [], 'v.py", line 1, in f'),
        ("def f(:", [], "SyntaxError"),
        ("def g(): pass", [], "its callables are: g"),
        ("f = 3", [], "cannot be called"),
        ("def f(): raise SystemExit(0)", [], "SystemExit"),
        ("import os\ndef f(): os.write(2, b'last words'); os.abort()", [], "SIGABRT\n  last words"),
        ("def f(): yield 1 / 0", [], "ZeroDivisionError"),
        ("def f(): return [1]", ["--args", "v.py:f"], "tuple"),
        ("def f(): pass", ["--python", "no-such-python"], "--python"),
        ("import time\ndef f(): time.sleep(0.3)", ["--timeout", 0.1], "timed out"),
    ],
)
def test_failures_show_their_cause(sh, source, words, shown):
    sh.write("v.py", source)
    message = failure(sh, "v.py:f", "v.py:f", *words)
    assert shown in message and "_worker/" not in message


def test_a_hang_leaves_no_process(sh):
    sh.write(
        "v.py",
        """
        import subprocess
        def f():
            child = subprocess.Popen(["sleep", "60"], start_new_session=True)
            open("pid", "w").write(str(child.pid))
            child.wait()
    """,
    )
    assert "timed out" in failure(sh, "v.py:f", "--timeout", 0.1, verb="bench")
    assert not is_alive(written_pid(sh.folder / "pid"))


def test_only_the_workers_own_bytecode_is_kept_where_python_is_told_to_keep_none(sh):
    sh.write("helper.py", "")
    source = """
        import os, sys
        def side():
            import helper
            assert sys.dont_write_bytecode and not os.path.exists(sys.pycache_prefix)
            folder = sys.modules["_tare_worker"].__path__[0]
            assert any(name.startswith("session.") for name in os.listdir(folder + "/__pycache__"))
    """
    path = sh.write("sides.py", source)
    settings = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPYCACHEPREFIX": f"{path}.kept"}
    done = sh.tare("bench", "sides.py:side", "--python", sys.executable, "--runs", 1, env=settings)
    assert done.returncode == 0, done.stderr
