"""`-o NAME` means the same in every command."""

import json
import subprocess

import pytest

COMMANDS = [["run", "true"], ["compare", "--runs", 1, "true", "true"], ["bench", "--runs", 1, "true"]]


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: words[0])
def test_the_ending_chooses_the_format(sh, words):
    for name in ("page.html", "data.json", "saved.other"):
        sh.check(
            "tare", words[0], "-o", name, *words[1:], "true token=hunter2" if words[0] != "compare" else "-N"
        )
    page = (sh.folder / "page.html").read_text()
    assert page.lower().startswith("<!doctype html") and "hunter2" not in page
    assert json.loads((sh.folder / "data.json").read_text()).keys() == sh.report("saved.other").keys()


def test_attach_writes_a_page(sh):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        sh.check("tare", "attach", process.pid, "--duration", 0.2, "-o", "page.html")
    assert (sh.folder / "page.html").read_text().lower().startswith("<!doctype html")


def test_a_format_that_does_not_fit_is_refused_before_anything_runs(sh):
    done = sh.tare("bench", "touch ran", "-o", "times.pstats")
    assert done.returncode == 2 and "has no pstats format" in done.stderr
    assert not (sh.folder / "ran").exists()
