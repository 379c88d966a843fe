"""`tare.compare` and `tare.bench`, in forks and in the calling process."""

import signal
import subprocess
import sys
import textwrap
import time

import pytest
import tare
from comparing import OF_THE_CLOCK, is_alive, written_pid

PRELUDES = {
    "fresh forks": "import numpy; numpy.ones((300, 300)) @ numpy.ones((300, 300))",
    "this process": "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()",
}


@pytest.fixture(params=PRELUDES)
def workers(request):
    return request.param


def script(sh, workers, source):
    return sh.write("s.py", f"import os, time, tare\n{PRELUDES[workers]}\n{textwrap.dedent(source)}")


def printed(sh, workers, source):
    return sh.check(sys.executable, script(sh, workers, source), env={"OPENBLAS_NUM_THREADS": "2"}).stdout


def test_closures_get_a_verdict_that_can_be_saved(sh, workers):
    text = printed(
        sh,
        workers,
        """
        def pause(seconds): return lambda: print("noise") or time.sleep(seconds) or 1
        print("once", end=" ")
        result = tare.compare(pause(0.02), pause(0), runs=12, round_calls=1, warmup=0, names=["slow"])
        result.save("out.tare")
        print(result.verdict, result.output, result.ratio < 1, "faster" in result._repr_html_())
        print(result)
    """,
    )
    assert text == "once faster identical True True\n" + sh.check("tare", "report", "out.tare").stdout
    document = sh.report("out.tare")
    assert document["machine"]["workers"].startswith(workers)
    assert [variant["name"] for variant in document["comparisons"][0]["variants"]] == [
        "slow",
        "<lambda> on line 4",
    ]


def test_guards(sh, workers):
    text = printed(
        sh,
        workers,
        f"""
        def codes(*sides, **options):
            notes = tare.compare(*sides, runs=1, **options).warnings
            print(*sorted(note["code"] for note in notes if note["code"] not in {OF_THE_CLOCK}), end=";")
        def scaled(factor): return lambda: factor * 0
        data = [3, 1, 2]
        codes(scaled(1), scaled(1))
        codes(scaled(1), scaled(2))
        codes(sorted, lambda values: values.sort() or values, args=lambda: ([3, 1, 2],))
        codes(lambda: sorted(data), lambda: data.sort() or data)
    """,
    )
    assert text == "same_code;;input_mutated;input_mutated;"


def test_sides_cannot_overwrite_each_other(sh, workers):
    text = printed(
        sh,
        workers,
        """
        def fill(): return "new"
        def old():
            global fill
            fill = lambda: "old"
            return fill()
        print(tare.compare(old, lambda: fill()).verdict, fill())
    """,
    )
    assert text == "refused new\n"


def test_failures_and_timeouts_are_ordinary_exceptions(sh, workers):
    text = printed(
        sh,
        workers,
        """
        for side, timeout in [(lambda: 1 / 0, 60), (lambda: time.sleep(60), 0.1)]:
            try: tare.bench(side, timeout=timeout)
            except Exception as error: print(type(error).__name__, "ZeroDivisionError" in str(error))
        try: os.waitpid(-1, os.WNOHANG)
        except ChildProcessError: print("no child")
    """,
    )
    assert text == "RuntimeError True\nTimeoutError False\nno child\n"


def test_a_crash_is_survived(sh):
    text = printed(
        sh,
        "fresh forks",
        """
        try: tare.bench(lambda: os._exit(3))
        except RuntimeError as error: print(error)
    """,
    )
    assert "its worker exited with code 3" in text


def test_a_crash_takes_the_forks_children_along(sh):
    text = printed(
        sh,
        "fresh forks",
        """
        import signal
        def crash():
            if (pid := os.fork()) == 0: time.sleep(60), os._exit(0)
            with open("pid", "w") as file: file.write(str(pid))
            os.kill(os.getpid(), signal.SIGKILL)
        try: tare.bench(crash)
        except RuntimeError as error: print(error)
    """,
    )
    assert "its worker was killed by SIGKILL" in text
    pid, deadline = written_pid(sh.folder / "pid"), time.monotonic() + 30
    while is_alive(pid):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_callers_children_and_settings_are_its_own(sh, workers):
    text = printed(
        sh,
        workers,
        """
        import signal, socket, subprocess
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
            socket.setdefaulttimeout(5)
            print(tare.compare(lambda: 1, lambda: 1, runs=2).output, child.poll())
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        print(tare.bench(int, runs=2).rounds)
    """,
    )
    assert text == "identical None\n2\n"


def test_coroutines_inside_a_running_loop(sh, workers):
    text = printed(
        sh,
        workers,
        """
        import asyncio
        async def side(): return await asyncio.sleep(0.001, 5)
        async def cell(): print(tare.compare(side, lambda: 5, runs=1).output, await side())
        asyncio.run(cell())
    """,
    )
    assert text == "identical 5\n"


def test_ctrl_c(sh, workers):
    path = script(
        sh,
        workers,
        """
        import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
        def hang():
            with open("pid", "w") as file: file.write(str(os.getpid()))
            time.sleep(60)
        try: tare.compare(hang, hang)
        except KeyboardInterrupt: raise SystemExit(42)
    """,
    )
    with subprocess.Popen([sys.executable, path], cwd=sh.folder, env=sh.environment()) as process:
        pid = written_pid(sh.folder / "pid")
        process.send_signal(signal.SIGINT)
    assert (process.returncode, is_alive(pid)) == (42, False)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"new": 3}, TypeError),
        ({"args": (1,)}, TypeError),
        ({"budget": "3"}, TypeError),
        ({"budget": float("nan")}, ValueError),
        ({"timeout": 1e300}, ValueError),
        ({"runs": 0}, ValueError),
        ({"runs": 2.5}, ValueError),
        ({"warmup": -1}, ValueError),
        ({"margin": float("inf")}, ValueError),
        ({"rtol": -1}, ValueError),
        ({"names": "ab"}, ValueError),
    ],
)
def test_bad_arguments(options, error):
    with pytest.raises(error, match="must be"):
        tare.compare(**{"old": int, "new": int} | options)
