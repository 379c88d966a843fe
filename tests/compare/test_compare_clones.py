"""`--rev` in the clones that CI makes, and with builds that could end up in one place."""

import os
import shutil

import pytest
from comparing import ONCE, compare, failure, warnings


def git(sh, *words):
    return sh.check("git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words).stdout


def history(sh, *versions):
    git(sh, "init", "-b", "main")
    for files in versions:
        for name, text in files.items():
            sh.write(name, text)
        git(sh, "add", "-A")
        git(sh, "commit", "-m", "change")


def revisions(sh, *words, old="HEAD~1", new="HEAD", **options):
    return compare(sh, "--rev", old, "--rev", new, *ONCE, *words, **options)


def own_files(sh):
    return {path: path.read_bytes() for path in (sh.folder / ".git").rglob("*") if path.is_file()}


@pytest.fixture
def clone(sh, tmp_path_factory):
    """Clones a history of three commits, in which `near/value` and `far/module.py` count up."""
    origin = type(sh)(tmp_path_factory.mktemp("origin"))
    history(
        origin, *({"near/value": f"{n}\n", "near/fixed": "x", "far/module.py": f"N = {n}\n"} for n in "123")
    )
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(origin, "tag", "v1", "HEAD~1")
    return lambda *flags: git(sh, "clone", *flags, f"file://{origin.folder}", ".")


@pytest.mark.parametrize(
    "flags",
    [["--filter=blob:none"], ["--filter=tree:0"], ["--depth=2"], ["--depth=2", "--filter=blob:none"]],
    ids=" ".join,
)
def test_incomplete_clones_work_and_stay_as_they_were(sh, clone, flags):
    clone(*flags)
    before = own_files(sh)
    for new in ("HEAD", "."):
        result = revisions(sh, "cat near/value", "--build", "git describe --tags", new=new, code=1)
        assert 'A has "2" and B has "3"' in result["output_detail"]
    assert own_files(sh) == before


def test_a_partial_clone_fetches_with_settings_that_depend_on_its_path(sh, clone, tmp_path_factory):
    clone("--filter=blob:none")
    settings = tmp_path_factory.mktemp("settings") / "access"
    url = git(sh, "remote", "get-url", "origin").strip()
    settings.write_text(f'[url "{url}"]\ninsteadOf = file:///nowhere\n')
    git(sh, "remote", "set-url", "origin", "file:///nowhere")
    git(sh, "config", f"includeIf.gitdir:{sh.folder}/.git.path", settings)
    assert 'A has "2"' in revisions(sh, "cat near/value", code=1)["output_detail"]


def test_a_shallow_clone_says_how_to_deepen_it(sh, clone):
    clone("--depth=1")
    assert "--unshallow" in failure(sh, "--rev", "HEAD~1", "--rev", "HEAD", "true")


@pytest.mark.parametrize("flags", [[], ["--filter=blob:none"]], ids=["whole", "partial"])
def test_a_sparse_checkout_gives_both_sides_the_same_paths(sh, clone, flags):
    clone("--sparse", *flags)
    git(sh, "sparse-checkout", "set", "near")
    result = revisions(sh, "ls -R", old="HEAD", new=".")
    assert (result["output"], set(warnings(result))) == ("identical", {"same_code"})
    assert 'B has "3"' in revisions(sh, "cat near/value", new=".", code=1)["output_detail"]
    (sh.folder / "near/fixed").unlink()
    assert 'A has "fixed"' in revisions(sh, "ls near", old="HEAD", new=".", code=1)["output_detail"]


def test_a_repository_of_another_user(sh, clone, tmp_path_factory):
    clone()
    settings = tmp_path_factory.mktemp("home") / "config"
    settings.write_text("")
    env = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"}
    if os.geteuid() == 0:
        sh.check("chown", "-R", "65534", ".")
        env = {}
    env |= {"GIT_CONFIG_GLOBAL": str(settings), "GIT_CONFIG_NOSYSTEM": "1"}
    done = sh.tare("compare", "--rev", "HEAD~1", "--rev", ".", "true", env=env)
    assert done.returncode == 2 and f"safe.directory {sh.folder}" in done.stderr
    # Git's stand-in for another owner distrusts tare's own copies too.
    settings.write_text(f"[safe]\ndirectory = {sh.folder if os.geteuid() == 0 else '*'}\n")
    assert 'A has "2"' in revisions(sh, "cat near/value", new=".", env=env, code=1)["output_detail"]


@pytest.mark.parametrize("setting", ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "file"])
def test_each_side_has_its_own_cargo_folder(sh, tmp_path_factory, setting):
    outside = tmp_path_factory.mktemp("outside")
    manifest = '[package]\nname = "w"\nedition = "2021"\n'
    history(sh, *({"Cargo.toml": manifest, "src/main.rs": f'fn main() {{ print!("{n}") }}'} for n in "12"))
    (outside / "config.toml").write_text(f'[build]\ntarget-dir = "{outside}/target"\n')
    env = {"CARGO_HOME": str(outside)} if setting == "file" else {setting: f"{outside}/target"}
    result = revisions(sh, "--build", "cargo build -q", "cargo run -q", env=env, code=1)
    assert 'A has "1" and B has "2"' in result["output_detail"] and not (outside / "target").exists()
    if setting == "CARGO_TARGET_DIR":
        sh.check("cargo", "build", env=env)
        assert "shared_build" in warnings(revisions(sh, f"{outside}/target/debug/w", env=env, code=1))


@pytest.fixture
def outside(sh, tmp_path_factory):
    """A folder beside a C project whose two commits differ."""
    files = {"main.c": "int work(void); int main(void) { return work() < 0; }", ".gitignore": "app\n"}
    files["Makefile"] = "$(OUT)/app: main.c work.c\n\tcc $^ -o $@ $(FLAGS)\n"
    history(sh, *(files | {"work.c": f"int work(void) {{ return {n}; }}"} for n in "12"))
    return tmp_path_factory.mktemp("outside")


@pytest.mark.parametrize(
    ("build", "variant"),
    [
        ("make OUT={0}", "{0}/app"),
        ("make OUT={0} FLAGS=-static", "app"),
        ("make OUT={0} && echo {0}/app > start", "sh start"),
        ("cc -shared work.c -o {0}/w.so && cc main.c {0}/w.so -o app", "./app"),
        ("make OUT=. && ln -sf $PWD/app {0}/app", "{0}/app"),
    ],
)
def test_one_build_for_both_sides_is_refused(sh, outside, build, variant):
    env = {"PATH": f"{outside}:{os.environ['PATH']}"}
    result = revisions(sh, "--build", build.format(outside), variant.format(outside), env=env, code=1)
    assert (result["verdict"], list(warnings(result))) == ("refused", ["shared_build"])


def test_the_program_of_the_checkout_stands_for_neither_side(sh, outside):
    sh.check("make", "OUT=.")
    assert revisions(sh, "--build", "make OUT=.", sh.folder / "app", code=1)["verdict"] == "refused"
    assert "from your checkout" in warnings(revisions(sh, sh.folder / "app"))["shared_build"]


def test_shared_tools_and_data_are_no_shared_build(sh, outside):
    shutil.copy(shutil.which("env"), outside)
    build = f"make OUT=. && echo 1 > {outside}/data"
    assert not warnings(revisions(sh, "--build", build, f"{outside}/env ./app {outside}/data"))
