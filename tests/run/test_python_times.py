"""Python's time lands where the program's own clock says it went."""

import os
import sys

import pytest
from profiles import build, share_through, site, stacks, total, warnings

approx = pytest.approx


def test_expressions_generators_threads_and_waits(sh, python):
    source = """
        import threading, time
        from spend import spend
        class Loader:
            def items(self):
                for _ in range(30):
                    yield spend(0.01)
        def one_line(): return spend(0.1), [spend(0.2), 0]
        def naïve_日本(): spend(0.1)
        def sleeper(): time.sleep(0.6)
        thread = threading.Thread(target=sleeper)
        thread.start()
        list(Loader().items()), one_line(), naïve_日本()
        thread.join()
    """
    _, seen = sh.profile_python(source, python)
    assert total(seen, "Loader.items") == sh.about(0.3, 0.04)
    assert site(seen, "one_line", "spend(0.1)")["total_cpu_s"] == sh.about(0.1)
    assert site(seen, "one_line", "spend(0.2)")["total_cpu_s"] == sh.about(0.2)
    assert total(seen, "naïve_日本") == sh.about(0.1)
    sleep = site(seen, "sleeper", "time.sleep(0.6)", by="total_wait_s")
    assert sleep["total_wait_s"] >= 0.4 and sleep["total_cpu_s"] < 0.02
    assert total(seen, "sleeper", "total_wait_s") - total(seen, "sleeper", "gil_wait_s") > 0.4
    assert not warnings(seen) & {"python_unsupported", "not_sampled", "wait_stacks_missing"}


def test_waiting_for_the_gil_is_told_from_other_waits(sh, python):
    source = """
        import threading
        from spend import spend
        gate = threading.Lock()
        def rival(): spend(0.3)
        def blocked(): gate.acquire()
        gate.acquire()
        threads = [threading.Thread(target=target) for target in (blocked, rival, rival)]
        for thread in threads: thread.start()
        for thread in threads[1:]: thread.join()
        gate.release()
    """
    _, seen = sh.profile_python(source, python, env={"PYTHON_GIL": "1"})
    assert total(seen, "rival", "gil_wait_s") > 0.2
    assert total(seen, "blocked", "total_wait_s") > 0.35
    assert total(seen, "blocked", "gil_wait_s") < 0.2


def test_python_and_c_frames_are_in_true_order(sh, python):
    library = "KEEP void through_c(void (*back)(void)) { spend(0.1); back(); NO_TAIL_CALL; }"
    build(sh, library, "-shared", "-fPIC", name="lib.so")
    source = """
        import ctypes
        from spend import spend
        def inner(): spend(0.2)
        def outer(): ctypes.CDLL("./lib.so").through_c(ctypes.CFUNCTYPE(None)(inner))
        outer()
    """
    _, seen = sh.profile_python(source, python)
    assert share_through(sh, "<module>", "outer", "through_c", "inner") > 0.95
    assert total(seen, "through_c") == sh.about(0.3, 0.04)


def test_numpy_is_billed_to_the_expression_and_named_as_known(sh):
    source = """
        import numpy as np
        from spend import turns
        rng, x = np.random.RandomState(0), np.ones((300, 300))
        def draw(): return rng.choice(8, p=[0.125] * 8)
        def multiply(): return (x @ x)[0]
        for step in (draw, multiply):
            for _ in turns(0.3): step()
    """
    _, seen = sh.profile_python(source)
    assert site(seen, "draw", "rng.choice(")["callee"] == "RandomState.choice"
    assert site(seen, "multiply", "x @ x")["expression"] == "x @ x"
    assert site(seen, "multiply", "x @ x")["total_cpu_s"] > 0.25


@pytest.mark.few_pythons
def test_code_whose_address_is_reused_keeps_its_own_name(sh, python):
    source = """
        from spend import spend
        for number in range(10):
            space = {"spend": spend}
            exec(f"def made_{number}(): spend(0.1)", space)
            space[f"made_{number}"]()
            space.clear()
    """
    _, seen = sh.profile_python(source, python)
    assert [total(seen, f"made_{number}") for number in range(10)] == sh.about([0.1] * 10, 0.06)


def test_deep_recursion_keeps_both_ends_and_marks_the_cut(sh):
    source = """
        import sys
        from spend import spend
        sys.setrecursionlimit(20_000)
        def ping(depth): return pong(depth - 1) if depth else spend(0.4)
        def pong(depth): return ping(depth - 1)
        def main(): ping(10_000)
        main()
    """
    _, seen = sh.profile_python(source)
    assert share_through(sh, "main", "ping", "[truncated]", "pong", "spend") > 0.9
    assert 0.25 < total(seen, "ping") <= total(seen, "main") <= seen["cpu_s"]


def test_a_program_given_with_dash_c_has_its_text(sh):
    _, seen = sh.profile(sys.executable, "-c", "import spend; spend.spend(0.1)", flags=["--calls"])
    call = site(seen, "<module>", "spend.spend(0.1)")
    assert call["total_cpu_s"] > 0.07 and call["calls"] == 1


def test_the_report_needs_no_source(sh):
    _, seen = sh.profile_python("import os, spend\nspend.spend(0.3)\nos.remove(__file__)\n")
    assert site(seen, "<module>", "spend.spend(0.3)")["line"] == 2


def test_a_script_goes_to_python3_even_if_that_is_a_wrapper(sh):
    wrapper = sh.write("bin/python3", f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    wrapper.chmod(0o755)
    script = sh.write("s.py", "import spend; spend.spend(0.2)")
    _, seen = sh.profile(script, env={"PATH": f"{wrapper.parent}:{os.environ['PATH']}"})
    assert total(seen, "spend") == sh.about(0.2)
    assert len(seen["processes"]) == 1


def test_an_unknown_interpreter_gets_native_frames_and_a_warning(sh):
    source = """
        char PyCode_Type[400], _PyRuntime[400];
        const unsigned long Py_Version = 0x036300f0;
        int main(void) { spend(0.1); }
    """
    _, seen = sh.profile(build(sh, source, "-rdynamic"))
    assert "python_unsupported" in warnings(seen)
    assert total(seen, "spend") > 0.07


def test_odd_names_send_no_escape_codes(sh):
    source = r"""
        from spend import spend
        def odd(): spend(0.1)
        odd.__code__ = odd.__code__.replace(co_qualname="a;b\x1b[31m\n\udc80" + "x" * 400)
        odd()
    """
    done, seen = sh.profile_python(source)
    assert "\x1b" not in done.stderr
    assert total(seen, "a;b\x1b[31m\n\ufffd" + "x" * 400) > 0.07
    assert max(map(len, done.stderr.splitlines())) <= 80


def test_coverage_of_short_threads_is_unbiased(sh):
    source = """
        import threading, time
        from spend import spend
        spent = []
        def brief():
            start = time.thread_time()
            spend(0.001)
            spent.append(time.thread_time() - start)
        for _ in range(800):
            thread = threading.Thread(target=brief)
            thread.start()
            thread.join()
        print(sum(spent))
    """
    done, seen = sh.profile_python(source)
    # Five deviations, at the 150 samples of a crowded machine.
    assert total(seen, "brief") == approx(float(done.stdout), rel=0.45)
    assert sum(count for _, count in stacks(sh)) > 60
