"""tare installs and runs outside its checkout. The test command leaves its wheel in dist/."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROGRAM = "import tare, spend\nwith tare.region('stage'): spend.spend(0.1)"


def test_the_wheel_installs_under_a_path_with_a_space(sh):
    [wheel] = ROOT.glob("dist/tare_profiler-*-cp311-abi3-*.whl")
    place = sh.folder / "a place"
    sh.check(sys.executable, "-m", "venv", "--without-pip", place)
    sh.check(sys.executable, "-m", "pip", "--python", place / "bin/python", "install", "--no-index", wheel)
    assert (place / "bin/tare").read_bytes().startswith(b"\x7fELF")
    sh.check(
        place / "bin/tare",
        "run",
        "-o",
        "out.tare",
        place / "bin/python",
        "-c",
        PROGRAM,
        env={"TMPDIR": str(place)},
    )
    assert [row["name"] for row in sh.report("out.tare")["regions"]] == ["stage"]


@pytest.fixture
def git_url(sh):
    """A repository that holds the working tree as it is."""
    copy = sh.folder / "a repository"
    names = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard"], cwd=ROOT, text=True)
    for name in filter(lambda name: (ROOT / name).is_file(), names.split("\0")):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, copy / name)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        sh.check(*git, *words)
    return copy.as_uri()


def test_a_crate_takes_the_probe_by_git_url_and_its_workers_adopt_regions(sh, git_url):
    manifest = f"""
        [package]
        name = "outside"
        version = "0.0.0"
        edition = "2021"
        [dependencies]
        tare-probe = {{ git = "{git_url}" }}
    """
    source = """
        fn fail() { tare_probe::region!("fail"); panic!() }
        fn main() {
            tare_probe::region!("pipeline");
            let _ = std::panic::catch_unwind(fail);
            let caller = tare_probe::current();
            let worker = std::thread::spawn(move || {
                let _adopted = caller.adopt();
                tare_probe::region!("worker");
                tare_probe::region!("hidden", no_profiling);
            });
            worker.join().unwrap();
        }
    """
    sh.write("Cargo.toml", manifest), sh.write("src/main.rs", source)
    sh.check("cargo", "build", "--target-dir", "target")
    _, seen = sh.profile("target/debug/outside")
    tree = {(row["parent"], row["name"], row["calls"]) for row in seen["regions"]}
    assert tree == {(None, "pipeline", 1), ("pipeline", "fail", 1), ("pipeline", "worker", 1)}


def test_pip_builds_from_a_git_url_under_a_path_with_a_space(sh, git_url):
    place = sh.folder / "a place"
    sh.check(sys.executable, "-m", "venv", "--without-pip", place)
    # Unoptimised, and with the dependencies that are built already.
    quick = {
        "SETUPTOOLS_RUST_CARGO_PROFILE": "dev",
        "CARGO_TARGET_DIR": str(ROOT / "target"),
        "TMPDIR": str(place),
    }
    pip = [sys.executable, "-m", "pip", "--python", place / "bin/python"]
    sh.check(*pip, "install", f"git+{git_url}", env=quick, timeout=900)
    sh.check(place / "bin/tare", "run", "-o", "out.tare", place / "bin/python", "-c", PROGRAM)
    assert [row["name"] for row in sh.report("out.tare")["regions"]] == ["stage"]


def test_cargo_install(sh):
    place = sh.folder / "a place"
    sh.check(
        "cargo", "install", "--locked", "--debug", "--path", ROOT / "crates/cli", "--root", place, timeout=900
    )
    sh.check(place / "bin/tare", "run", "-o", "out.tare", sys.executable, "-c", PROGRAM)
    assert sh.report("out.tare")["samples"] > 10
