"""What the working tree is compared with: the merge base, its real files, and a base that fails."""

import json

import pytest
from projects import BEFORE, commit, edit, run

TEST = "import library\ndef test_other(benchmark): benchmark(library.other, 1)\n"
PROJECT = {"library.py": BEFORE, "test_speed.py": TEST}


def git(sh, *words, **options):
    return sh.check(
        "git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words, **options
    ).stdout.strip()


def report(sh, *words, code=0):
    done = run(sh, "check", "--format", "json", *words)
    assert done.returncode == code, done.stdout + done.stderr
    seen = json.loads(done.stdout)
    return seen["base"], [(row["status"], row["detail"]) for row in seen["benchmarks"]]


def own_files(sh):
    return {path: path.read_bytes() for path in (sh.folder / ".git").rglob("*") if path.is_file()}


@pytest.fixture
def origin(sh, tmp_path_factory):
    return type(sh)(tmp_path_factory.mktemp("origin"))


def diverge(sh):
    """Leaves `topic` checked out, which changed only notes, while `main` changed what the benchmark runs."""
    fork = commit(sh, PROJECT)
    commit(sh, {"library.py": BEFORE.replace("n * 2", "n * 3")})
    git(sh, "checkout", "-qb", "topic", fork)
    commit(sh, {"notes.md": "a"})
    return fork


def test_what_the_base_gained_since_is_no_part_of_the_change(sh):
    fork = diverge(sh)
    assert report(sh, "--base", "main") == (f"{fork[:12]}, the merge base with main", [("unaffected", None)])
    git(sh, "merge", "--no-commit", "--no-ff", "main")
    base, rows = report(sh, "--base", "main")
    assert base.startswith("main") and rows == [("unaffected", None)]


def test_the_commits_that_were_measured_are_saved(sh):
    def commits():
        assert run(sh, "check", "--base", "main", "-o", "saved.tare").returncode == 0
        seen = sh.report("saved.tare")
        return seen["base_commit"], seen["head_commit"], seen["uncommitted_changes"]

    fork, head = diverge(sh), git(sh, "rev-parse", "HEAD")
    sh.write("earlier.tare", "")
    assert commits() == (fork, head, False)
    sh.write("untracked.md", "new")
    assert commits() == (fork, head, True)


def test_shallow_clones(sh, origin):
    diverge(origin)
    git(origin, "checkout", "-qb", "merge", "main")
    git(origin, "merge", "--no-ff", "-m", "Merge", "topic")
    git(sh, "clone", "--depth=1", "--no-single-branch", f"file://{origin.folder}", ".")
    assert report(sh, "--base", "origin/main")[1] == [("unaffected", None)]
    git(sh, "checkout", "-q", "topic")
    done = run(sh, "check", "--base", "origin/main")
    assert done.returncode == 2 and "merge base" in done.stderr and "--unshallow" in done.stderr


def test_a_check_that_compares_nothing_fails(sh):
    commit(sh, {"library.py": BEFORE})
    edit(sh, PROJECT)
    assert report(sh, "--base", "HEAD", code=2)[1] == [("new", None)]
    commit(sh, {})
    edit(sh, {"mended": ""})
    [(status, detail)] = report(sh, "--base", "HEAD", "--build", "cat mended", code=2)[1]
    assert status == "new" and "--build" in detail and "mended: No such file" in detail


def seen_by_both(sh, old, new, **options):
    """What `cat rows.csv` gives in two revisions, if that differs."""
    words = ["--rev", old, "--rev", new, "-r", 1, "--format", "json", "-o", sh.folder.with_suffix(".tare")]
    done = sh.tare("compare", *words, "cat rows.csv", **options)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)["comparisons"][0]["output_detail"] or ""


@pytest.fixture
def only_own_settings(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")


@pytest.mark.parametrize("storage", [None, "moved"])
def test_git_lfs_gives_the_real_files(sh, only_own_settings, storage):
    git(sh, "init", "-qb", "main")
    git(sh, "lfs", "install", "--local")
    git(sh, "lfs", "track", "*.csv")
    if storage:
        git(sh, "config", "lfs.storage", sh.folder / ".git" / storage)
    commit(sh, {"rows.csv": "one\n"})
    commit(sh, {"rows.csv": "two\n"})
    edit(sh, {"rows.csv": "three\n"})
    before = own_files(sh)
    assert 'A has "one" and B has "two"' in seen_by_both(sh, "HEAD~1", "HEAD")
    assert 'A has "two" and B has "three"' in seen_by_both(sh, "HEAD", ".", env={"GIT_LFS_SKIP_SMUDGE": "1"})
    assert own_files(sh) == before


def test_git_lfs_fetches_what_a_clone_lacks(sh, origin, only_own_settings):
    git(origin, "init", "-qb", "main")
    git(origin, "lfs", "install", "--local")
    git(origin, "lfs", "track", "*.csv")
    commit(origin, {"rows.csv": "one\n"})
    commit(origin, {"rows.csv": "two\n"})
    git(sh, "clone", f"file://{origin.folder}", ".")
    git(sh, "lfs", "install", "--local")
    before = own_files(sh)
    assert 'A has "one" and B has "two"' in seen_by_both(sh, "HEAD~1", ".")
    assert own_files(sh) == before and "git-lfs" in (sh.folder / "rows.csv").read_text()


def test_git_crypt_gives_the_plain_text(sh):
    git(sh, "init", "-qb", "main")
    sh.check("git-crypt", "init")
    commit(sh, {".gitattributes": "*.csv filter=git-crypt diff=git-crypt\n", "rows.csv": "one\n"})
    edit(sh, {"rows.csv": "two\n"})
    before = own_files(sh)
    assert 'A has "one" and B has "two"' in seen_by_both(sh, "HEAD", ".")
    assert own_files(sh) == before
