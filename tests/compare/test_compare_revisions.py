"""`--rev`: two revisions, and a checkout that stays as it was."""

import os
import sys

import pytest
from comparing import ONCE, compare, failure, warnings

WORK = """\
LIMIT = {limit}

def used():
    # {comment}
    return max(0, min(0,
        {operand},
    )) * LIMIT

def unused({parameter}):
    return {unused}
"""


class Repository:
    def __init__(self, sh):
        self.sh = sh
        self.git("init", "-b", "main")
        self.edit()
        self.commit()

    def git(self, *words):
        return self.sh.check("git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words).stdout

    def edit(self, name="work.py", **changes):
        self.sh.write(
            name,
            WORK.format(**{"limit": 1, "comment": "", "operand": 1, "parameter": "", "unused": 1} | changes),
        )

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-m", "change")

    def compare(self, *words, old="HEAD", new=".", **options):
        return compare(self.sh, "--rev", old, "--rev", new, *ONCE, *words, **options)

    def files(self):
        paths = (path for path in self.sh.folder.rglob("*") if path.is_file() and ".tare" not in path.parts)
        # Git marks an object as in use by its time stamp.
        return {p: (p.read_bytes(), "objects" in p.parts or p.stat().st_mtime_ns) for p in paths}


@pytest.fixture
def repository(sh):
    return Repository(sh)


@pytest.mark.parametrize(
    ("change", "runs"),
    [("limit", True), ("comment", False), ("unused", False), ("parameter", False)],
)
def test_changed_lines_must_run(repository, change, runs):
    repository.edit(**{change: "x" if change == "parameter" else 2})
    result = repository.compare("work.py:used", code=0 if runs else 1)
    assert (result["verdict"] != "refused", "change_not_run" not in warnings(result)) == (runs, runs)
    assert not runs or "same_code" not in warnings(result)


@pytest.mark.few_pythons("system", "3.15")
def test_every_interpreter_is_watched(repository, python):
    repository.edit(unused=2)
    assert set(warnings(repository.compare("work.py:used", "--python", python, code=1))) == {
        "change_not_run",
        "same_code",
    }
    repository.edit(operand=2)
    assert not warnings(repository.compare("work.py:used", "--python", python))


def test_commands_are_watched_too(repository):
    repository.edit(unused=2)
    call = f"{sys.executable} -c 'import work; work.{{}}()'"
    assert repository.compare(call.format("used"), code=1)["verdict"] == "refused"
    assert not warnings(repository.compare(call.format("unused")))
    assert not warnings(repository.compare("true"))


def test_other_changes_make_it_a_warning(repository):
    repository.edit(unused=2)
    repository.sh.write("data.txt", "new")
    assert "change_not_run" in warnings(repository.compare("work.py:used"))


def test_equal_revisions(repository):
    assert set(warnings(repository.compare("work.py:used"))) == {"same_code"}


def test_a_new_benchmark_is_lent_to_the_old_revision(repository):
    repository.sh.write("bench.py", "import work\ndef run(): return work.unused()")
    repository.edit(unused=2)
    assert "A has 1 and B has 2" in repository.compare("bench.py:run", code=1)["output_detail"]
    repository.edit(comment=2)
    assert "change_not_run" in warnings(repository.compare("bench.py:run", code=1))


def test_an_editable_install_does_not_stand_in_for_a_revision(repository, sh):
    repository.edit("src/lib.py")
    sh.write("pinned.py", f"import sys; sys.path.insert(0, {str(sh.folder / 'src')!r})\nfrom lib import used")
    repository.commit()
    repository.edit("src/lib.py", operand=2, unused=2)
    result = repository.compare("lib:unused", env={"PYTHONPATH": str(sh.folder / "src")}, code=1)
    assert result["output"] == "different"
    assert "from your checkout" in warnings(repository.compare("pinned.py:used", code=1))["change_not_run"]


def test_each_side_is_built_once_and_the_checkout_is_untouched(repository, sh, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    sh.write("sub/value", "old")
    repository.commit()
    sh.write("sub/value", "staged")
    repository.git("add", "-A")
    sh.write("sub/value", "new")
    before = repository.files()
    build = f"cd sub && cp value built && git rev-parse HEAD >> {outside}/builds"
    words = ["compare", "--rev", ".", "--rev", "main", "-L", "n", "1,2", "cat sub/built", "--build"]
    done = sh.tare(*words, build, env={"TMPDIR": str(outside)})
    assert 'A has "new" and B has "old"' in done.stdout
    assert len((outside / "builds").read_text().split()) == 2
    done = sh.tare(*words, "touch junk; echo broken; exit 1", env={"TMPDIR": str(outside)})
    assert done.returncode == 2 and "broken" in done.stderr
    assert (repository.files(), os.listdir(outside)) == (before, ["builds"])


def test_subfolders_and_submodules(repository, sh, tmp_path_factory):
    inner = Repository(type(sh)(tmp_path_factory.mktemp("inner")))
    repository.git("-c", "protocol.file.allow=always", "submodule", "add", inner.sh.folder, "vendor/lib")
    repository.commit()
    repository.edit("vendor/lib/work.py", unused=2)
    vendor = type(sh)(sh.folder / "vendor")
    result = compare(vendor, "--rev", "HEAD", "--rev", ".", "lib/work.py:unused", code=1)
    assert "A has 1 and B has 2" in result["output_detail"] and not warnings(result)


def test_bad_revisions(sh):
    assert "inside a repository" in failure(sh, "--rev", "a", "--rev", "b", "true")
    Repository(sh)
    assert "--rev typo is not a commit" in failure(sh, "--rev", "typo", "--rev", ".", "true")
