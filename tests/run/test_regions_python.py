"""`tare.region` and `tare.no_profiling`, in every supported interpreter."""

import shutil
import sys
from pathlib import Path

import pytest
import tare
from profiles import ROOT, printed, regions, total

approx = pytest.approx


@pytest.fixture(autouse=True)
def package(sh):
    """The extension uses the stable ABI, so the installed package serves every interpreter with the GIL."""
    (sh.folder / "tare").symlink_to(Path(tare.__file__).parent)


@pytest.mark.few_pythons
def test_suspended_regions_are_not_billed(sh, python):
    if "3.14t" in python:
        (sh.folder / "tare").unlink()
        shutil.unpack_archive(*ROOT.glob("dist/*-cp314t-*.whl"), sh.folder, "zip")
    source = """
        import asyncio, contextlib, time, tare
        def hold(seconds):
            start = time.perf_counter()
            time.sleep(seconds)
            return time.perf_counter() - start
        truth = dict.fromkeys(["load", "train", "fetch", "wrapped"], 0)
        def batches():
            with tare.region("load"):
                for _ in range(4):
                    with tare.region("decode"):
                        truth["load"] += hold(0.06)
                    yield
        @tare.region("fetch")
        async def fetch():
            truth["fetch"] += hold(0.12)
            await asyncio.sleep(0.35)
        async def main():
            await asyncio.gather(fetch(), fetch())
        @contextlib.contextmanager
        def stage(name):
            with tare.region(name):
                yield
        with tare.region("pipeline"):
            for _ in batches():
                with tare.region("train"):
                    truth["train"] += hold(0.07)
            asyncio.run(main())
            with stage("wrapped"):
                truth["wrapped"] += hold(0.24)
        print(str(truth).replace("'", '"'))
    """
    done, seen = sh.profile_python(source, python)
    seen = regions(seen)
    # The holds add up to a second. For any longer the machine stalled, and tare could not look either.
    within = 0.16 + (sum(printed(done).values()) - 1)
    assert {name: seen[name]["total_s"] for name in printed(done)} == approx(printed(done), abs=within)
    assert {name: (row["parent"], row["calls"]) for name, row in seen.items()} == {
        "pipeline": (None, 1),
        "load": ("pipeline", 1),
        "decode": ("load", 4),
        "train": ("pipeline", 4),
        "fetch": ("pipeline", 2),
        "wrapped": ("pipeline", 1),
    }


def test_exceptions_recursion_threads_and_fork(sh):
    source = """
        import os, threading, tare
        @tare.region("recurse")
        def recurse(depth): return recurse(depth - 1) if depth else 1 / 0
        def worker():
            with caller.adopt(), tare.region("worker"): pass
        with tare.region("pipeline"):
            try: recurse(9)
            except ZeroDivisionError: pass
            if os.fork() == 0:
                with tare.region("child"): pass
                os._exit(0)
            os.wait()
            caller = tare.region.current()
            thread = threading.Thread(target=worker)
            thread.start(), thread.join()
    """
    _, seen = sh.profile_python(source)
    assert {(row["parent"], row["name"], row["calls"]) for row in seen["regions"]} == {
        (None, "pipeline", 1),
        ("pipeline", "recurse", 10),
        ("pipeline", "child", 1),
        ("pipeline", "worker", 1),
    }


def test_decorated_functions_behave_as_before_without_tare(sh):
    source = """
        import asyncio, inspect, pickle, tare
        @tare.region("a")
        def echo():
            "Doc."
            return (yield 1)
        @tare.region("b")
        async def numbers():
            try: yield (yield 1)
            except KeyError: yield "caught"
        class Shape:
            @tare.region("c")
            def area(self, scale=2): return scale
        async def drive():
            stream = numbers()
            return [await anext(stream), await stream.asend(5), await stream.athrow(KeyError())]
        running = echo()
        print(next(running), echo.__doc__, inspect.isgeneratorfunction(echo), Shape().area(scale=3))
        print(asyncio.run(drive()), pickle.loads(pickle.dumps(echo)) is echo)
    """
    done = sh.check(sys.executable, sh.write("s.py", source))
    assert (done.stdout, done.stderr) == ("1 Doc. True 3\n[1, 5, 'caught'] True\n", "")


def test_misuse_is_a_type_error():
    for misuse in (lambda: tare.region(len), lambda: tare.region("a")(3), lambda: tare.no_profiling(len)):
        with pytest.raises(TypeError):
            misuse()


def test_opting_out_keeps_the_total(sh):
    source = """
        import tare
        from spend import spend
        @tare.no_profiling
        def marked(): spend(0.2)
        def globbed(): spend(0.2)
        @tare.region("stage")
        def outer():
            with tare.region("glob_stage"):
                marked(), globbed()
        outer()
    """
    _, seen = sh.profile_python(source, flags=["--no-profiling", "glob*", "--calls"])
    names = {row["name"] for row in seen["functions"]}
    assert not names & {"marked", "globbed"} and not any("decorate." in name for name in names)
    assert total(seen, "outer") == sh.about(0.4)
    assert set(regions(seen)) == {"stage"} and regions(seen)["stage"]["self_s"] > 0.24
