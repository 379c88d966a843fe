"""The soak must notice each kind of harm. A stand-in for tare does the harm here."""

import importlib
import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def soak_with(sh, after_run, *words, samples=100_000, warnings=()):
    report = json.dumps({"samples": samples, "cpu_s": 1, "warnings": list(warnings)})
    fake = sh.write(
        "fake",
        f"""\
        #!/bin/sh
        [ "$1" = run ] || exec echo '{report}'
        shift 4
        "$@"
        {after_run}
        """,
    )
    fake.chmod(0o755)
    command = [ROOT / "scripts/soak", "perl", "--repeats", 1, "--keep", "kept", *words]
    return sh.call(*command, env={"TARE": str(fake)})


def test_harmless_runs_go_on_until_there_are_enough_samples(sh):
    done = soak_with(sh, "", "--modes", "run", "fast-run", "--samples", 450_000, "--jobs", 1)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "500,000" in done.stdout
    assert not (sh.folder / "kept").exists()


@pytest.mark.parametrize(
    ("harm", "fault"),
    [
        ("kill -SEGV $$", "status -11, not 0"),
        ("echo more", "other stdout"),
        ("echo more >&2", "other stderr"),
        ("sleep 100", "still running after 5 s"),
    ],
)
def test_harm_fails_and_is_kept(sh, harm, fault):
    done = soak_with(sh, harm, "--modes", "run", *(["--timeout", 5] if "sleep" in harm else []))
    assert done.returncode == 1
    [kept] = (sh.folder / "kept").iterdir()
    assert (kept / "faults").read_text() == fault + "\n"
    assert (kept / "stdout").read_text().count("alarm") == 1


def test_failed_recording_fails(sh):
    done = soak_with(
        sh, "", "--modes", "run", warnings=[{"code": "recording_failed", "message": "It broke."}]
    )
    assert done.returncode == 1
    assert "It broke." in done.stdout


@pytest.mark.parametrize(
    ("mode", "samples", "doubt"), [("run", 0, "was never sampled"), ("fast-run", 250, "was not sped up")]
)
def test_runs_that_prove_too_little_fail(sh, mode, samples, doubt):
    done = soak_with(sh, "", "--modes", mode, samples=samples)
    assert done.returncode == 1
    assert doubt in done.stdout


@pytest.mark.parametrize(
    ("printed", "outcomes"),
    [
        ("test_x skipped -- Windows only\n\n== Tests result: SUCCESS ==\n", {"test_x": "skipped"}),
        ("test_x skipped -- Windows only\n", None),
        ("== Tests result: SUCCESS ==\n", None),
    ],
)
def test_only_a_module_that_skips_itself_may_leave_no_cases(tmp_path, monkeypatch, printed, outcomes):
    monkeypatch.syspath_prepend(ROOT)
    (tmp_path / "stdout").write_text(printed)
    assert importlib.import_module("soak.cpython").outcomes(tmp_path) == outcomes


def test_faster_sampling_kills_no_child_in_exec(sh):
    source = """
        #include <stdio.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            int killed = 0, status;
            for (int child = 0; child < 1000; child++) {
                if (!fork()) _exit(execle("/bin/true", "true", NULL, (char *[]){NULL}));
                wait(&status);
                killed += status != 0;
            }
            printf("%d killed", killed);
        }
    """
    sh.check("gcc", "-O2", "-shared", "-fPIC", ROOT / "soak/hurry.c", "-o", "hurry.so")
    sh.check("gcc", sh.write("children.c", source), "-o", "children")
    done = sh.check("tare", "run", "-q", "./children", env={"LD_PRELOAD": str(sh.folder / "hurry.so")})
    assert done.stdout == "0 killed"
