"""`tare bisect` on histories whose slow commit is known."""

import json
import signal

import pytest
from projects import AFTER, BEFORE, commit, run

WORK = "import library\ndef work(): return library.slow(1)\ndef test_work(benchmark): benchmark(work)\n"


def history(sh, versions):
    files = [
        {"library.py": text + f"    LIMIT = {n}\n", "test_work.py": WORK} for n, text in enumerate(versions)
    ]
    return [commit(sh, each, f"Step {number}") for number, each in enumerate(files)]


def search(sh, *words, code=0):
    done = run(sh, "bisect", "--format", "json", *words)
    assert done.returncode == code, done.stdout + done.stderr
    return json.loads(done.stdout)


# The manual bisects a benchmark too.
@pytest.mark.parametrize(
    "subject",
    [["test_work.py:work"], pytest.param(["--benchmark", "test_work.py::test_work"], marks=pytest.mark.soak)],
    ids=str,
)
def test_the_first_slow_commit_is_found_and_the_checkout_left_alone(sh, subject):
    commits = history(sh, [BEFORE, BEFORE, AFTER, AFTER])
    sh.write("library.py", "unsaved work")
    seen = search(sh, "--good", commits[0], *subject)
    assert (seen["commit"], seen["subject"], seen["verdict"]) == (commits[2], "Step 2", "slower")
    assert [variant["revision"] for variant in seen["variants"]] == commits[1:3]
    assert (sh.folder / "library.py").read_text() == "unsaved work"
    assert sh.check("git", "rev-parse", "HEAD").stdout.strip() == commits[-1]


def test_commits_that_do_not_build_are_skipped_and_named(sh):
    broken = BEFORE + "    def (\n"
    commits = history(sh, [BEFORE, broken, BEFORE, broken, AFTER.replace("n + 1", "n + 2")])
    seen = search(
        sh, "--good", commits[0], "--build", "python3 library.py", "test_work.py:work", "-o", "found.tare"
    )
    assert (seen["commit"], [row["id"] for row in seen["unmeasured"]]) == (commits[4], [commits[3]])
    assert seen["output"] == "different"
    assert "could not be measured: " + commits[3][:10] in " ".join(
        sh.check("tare", "report", "found.tare").stdout.split()
    )


def test_without_a_slowdown_there_is_no_commit(sh):
    commits = history(sh, [AFTER, BEFORE])
    assert search(sh, "--good", commits[0], "test_work.py:work", code=1)["commit"] is None


def test_an_interrupted_search_does_not_say_that_there_is_no_slow_commit(sh):
    commits = history(sh, [BEFORE, BEFORE + "    STOP = 1\n", AFTER])
    # The build is a child of the process that runs the search.
    build = "if grep -q STOP library.py; then kill -INT $PPID; sleep 100; fi"
    done = run(sh, "bisect", "--good", commits[0], "--build", build, "test_work.py:work")
    assert done.returncode == -signal.SIGINT and done.stdout.startswith("Search interrupted: "), done.stderr


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--good", "HEAD", "true"], "does not come before"),
        (["--good", "nowhere", "true"], "not a commit"),
        (["--good", "HEAD~1"], "required"),
        (["--good", "HEAD~1", "--benchmark", "nothing"], "there is no benchmark `nothing`"),
    ],
)
def test_bad_usage(sh, words, said):
    history(sh, [BEFORE, AFTER])
    done = run(sh, "bisect", *words)
    assert (done.returncode, done.stdout) == (2, "") and said in done.stderr
