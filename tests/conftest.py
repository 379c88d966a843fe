"""Fixtures that drive the installed `tare` from outside, as its users do."""

import gc
import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
TOOLS = Path(__file__).parents[1] / ".test-env"
# Debian's is 3.11 too, so that of conda-forge is left to the soak.
PYTHONS = ["system", pytest.param("3.11", marks=pytest.mark.soak), "3.12", "3.13", "3.14", "3.14t", "3.15"]
FEW_PYTHONS = ("system", "3.14t", "3.15")

# `tare.compare` notes every name of every module here, and collecting meanwhile took most of its time.
gc.set_threshold(200_000)

# Under nohup or in a background job these are ignored, and the programs that tests signal would inherit that.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.SIG_DFL)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        few = item.get_closest_marker("few_pythons")
        if few and item.callspec.params["python"] not in (few.args or FEW_PYTHONS):
            item.add_marker(pytest.mark.soak)
    # The long ones go first, so that no worker is left with one at the end.
    items.sort(key=lambda item: item.path.parent.name != "suites" and item.path.name != "test_manual.py")


class Shell:
    """Runs commands in one test's own folder."""

    # Runs the words after it with no network but loopback: Open MPI's launcher listens on every interface.
    LOOPBACK_ONLY = (
        *("unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])),
        *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
    )

    def __init__(self, folder):
        self.folder = folder
        # The mean CPU time between two samples, in the sparsest profile that was read.
        self.sample_s = 0

    def write(self, name, source):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))
        return path

    def environment(self, extra=None):
        search = os.pathsep.join(filter(None, [str(PROGRAMS), os.environ.get("PYTHONPATH")]))
        quiet = {"OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONPATH": search}
        return {**os.environ, **quiet, **(extra or {})}

    def call(self, *command, stdin="", env=None, timeout=180, **options):
        return subprocess.run(
            [str(word) for word in command],
            cwd=self.folder,
            input=stdin,
            env=self.environment(env),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            start_new_session=True,
            **options,
        )

    def check(self, *command, **options):
        done = self.call(*command, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def tare(self, *words, **options):
        return self.call("tare", *words, **options)

    def report(self, *words):
        """The JSON report of saved results."""
        seen = json.loads(self.check("tare", "report", *words, "--format", "json").stdout)
        if seen.get("samples") and seen.get("cpu_s"):
            self.sample_s = max(self.sample_s, seen["cpu_s"] / seen["samples"])
        return seen

    def profile(self, *command, flags=(), out="out.tare", **options):
        """The finished `tare run` and its JSON report."""
        done = self.tare("run", "-o", out, *flags, "--", *command, **options)
        assert (self.folder / out).exists(), done.stderr
        return done, self.report(out)

    def profile_python(self, source, python=sys.executable, **options):
        return self.profile(python, self.write("s.py", source), **options)

    def overshoot_s(self):
        """The CPU time that `spend` found it had used beyond what was asked for. Mostly none."""
        return sum(
            float(line) for path in self.folder.rglob("overshoots") for line in path.read_text().split()
        )

    def about(self, seconds, within=0.03):
        """What `spend` used. Either end is off by a sample, which is 4 ms on a quiet machine.

        On a crowded one a thread also runs between the ticks. The gaps then have a long tail: one of 50 ms
        was seen where the mean was 8.
        """
        crowding_s = min(max(15 * (self.sample_s - 0.004), 0), 0.05)
        return pytest.approx(seconds, abs=within + crowding_s + self.overshoot_s())


@pytest.fixture
def sh(tmp_path):
    return Shell(tmp_path)


@pytest.fixture(params=PYTHONS)
def python(request, interpreter):
    """Each interpreter under test. They have the standard library alone."""
    return interpreter(request.param)


@pytest.fixture(scope="session")
def interpreter():
    def find(version):
        if version == "system":
            ask = ["/usr/bin/python3", "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]
            return ask[0] if subprocess.call(ask) == 0 else pytest.skip("the system's Python is too old")
        path = TOOLS / version / "bin/python"
        assert path.exists(), f"Python {version} is missing: run scripts/install-tools"
        return str(path)

    return find


@pytest.fixture(params=["2.17", "2.28"])
def sysroot(request):
    """The files of an old glibc."""
    return TOOLS / f"glibc-{request.param}/x86_64-conda-linux-gnu/sysroot"
