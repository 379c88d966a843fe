"""tare installs and runs outside its checkout. The test command leaves its packages in dist/."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROGRAM = "import tare, spend\nwith tare.region('stage'): spend.spend(0.1)"


def install(sh, python, package):
    """Into a new environment, under a path with a space. Returns its bin/."""
    place = sh.folder / "a place"
    sh.check(python, "-m", "venv", "--without-pip", place)
    # A source is built without optimisation, and with the dependencies that are built already.
    quick = {
        "SETUPTOOLS_RUST_CARGO_PROFILE": "dev",
        "CARGO_TARGET_DIR": str(ROOT / "target"),
        "TMPDIR": str(place),
    }
    pip = [sys.executable, "-m", "pip", "--python", place / "bin/python"]
    sh.check(*pip, "install", "--no-cache-dir", package, env=quick, timeout=900)
    return place / "bin"


def assert_it_profiles(sh, place):
    sh.check(
        place / "tare", "run", "-o", "out.tare", place / "python", "-c", PROGRAM, env={"TMPDIR": str(place)}
    )
    seen = sh.report("out.tare")
    assert [row["name"] for row in seen["regions"]] == ["stage"]
    assert next(row for row in seen["lines"] if row["file"])["function"] == "spend"


def wheel(abi):
    [found] = ROOT.glob(f"dist/tare_profiler-*-{abi}-manylinux2014_x86_64.whl")
    return found


@pytest.mark.parametrize(("version", "abi"), [("3.11", "abi3"), ("3.14", "abi3"), ("3.14t", "cp314t")])
def test_a_wheel_installs_and_profiles(sh, interpreter, version, abi):
    place = install(sh, interpreter(version), wheel(abi))
    assert (place / "tare").read_bytes().startswith(b"\x7fELF")
    assert_it_profiles(sh, place)


def test_the_package_works_in_parallel_without_the_gil(sh, interpreter):
    source = """
        import sys, threading, spend, tare
        def work():
            for _ in range(100_003):
                with tare.region("step"): pass
            spend.spend(0.2)
        with tare.profile() as profile:
            threads = [threading.Thread(target=work) for _ in range(3)]
            for thread in threads: thread.start()
            for thread in threads: thread.join()
        profile.save("out.tare")
        result = tare.compare(lambda: sum(range(9000)), lambda: 40495500, budget=1)
        print(sys._is_gil_enabled(), result.verdict)
    """
    place = install(sh, interpreter("3.14t"), wheel("cp314t"))
    assert sh.check(place / "python", sh.write("s.py", source)).stdout == "False faster\n"
    seen = sh.report("out.tare")
    assert [(row["name"], row["calls"]) for row in seen["regions"]] == [("step", 300_009)]
    assert sum(row["total_cpu_s"] for row in seen["functions"] if row["name"] == "spend") > 0.5


@pytest.mark.parametrize("abi", ["abi3", "cp314t"])
def test_a_wheel_asks_for_nothing_newer_than_its_tag_allows(sh, abi):
    """test_harm_runtimes.py holds the embedded agents to no versions at all."""
    shutil.unpack_archive(wheel(abi), sh.folder, "zip")
    binaries = [*sh.folder.glob("*.data/scripts/tare"), *sh.folder.glob("tare/*.so")]
    assert len(binaries) == 2
    for binary in binaries:
        listing = sh.check("readelf", "--wide", "--dynamic", "--version-info", binary).stdout
        for library, newest in {"GLIBC": [2, 17], "GCC": [4, 8, 0]}.items():
            versions = re.findall(rf"Name: {library}_([\d.]+)", listing)
            assert max([*map(int, version.split("."))] for version in versions) <= newest
        needed = set(re.findall(r"NEEDED.*\[(?:lib)?([\w-]+)\.so", listing))
        assert needed <= {"c", "m", "dl", "rt", "util", "pthread", "gcc_s", "ld-linux-x86-64"}


def test_the_wheel_runs_on_an_old_glibc(sh, sysroot, interpreter):
    place, home = install(sh, interpreter("3.12"), wheel("abi3")), Path(interpreter("3.12")).parents[1]
    # The system's libgcc_s needs the system's glibc, and conda-forge's does not.
    old = [sysroot / "lib64/ld-linux-x86-64.so.2", "--library-path", f"{sysroot}/lib64:{home}/lib"]
    # conda-forge's own executable crashes under the loader of 2.17, with tare or without.
    host = "int Py_BytesMain(int, char **); int main(int n, char **words) { return Py_BytesMain(n, words); }"
    sh.check(
        ROOT / "scripts/link-old-glibc", sh.write("host.c", host), home / "lib/libpython3.12.so", "-o", "host"
    )
    packages = place.parent / "lib/python3.12/site-packages"
    program = f"import os, site; site.addsitedir({str(packages)!r})\n{PROGRAM}"
    program += "\nprint(os.confstr('CS_GNU_LIBC_VERSION'))"
    command = [*old, place / "tare", "run", "--all", "-o", "out.tare", *old, "./host", "-c", program]
    done = sh.check(*command, env={"PYTHONHOME": str(home)})
    assert done.stdout.split()[1] in str(sysroot)
    seen = json.loads(sh.check(*old, place / "tare", "report", "out.tare", "--format", "json").stdout)
    assert [row["name"] for row in seen["regions"]] == ["stage"]
    [spend] = [row for row in seen["functions"] if row["name"] == "spend"]
    assert spend["total_cpu_s"] > 0.07 and spend["calls"] == 1


def test_the_probe_can_be_published(sh):
    manifest = ROOT / "crates/probe/Cargo.toml"
    sh.check("cargo", "package", "--allow-dirty", "--manifest-path", manifest, "--target-dir", sh.folder)
    [folder] = sh.folder.glob("package/tare-probe-*/")
    assert (folder / "include/tare.h").exists() and (folder / "LICENSE-MIT").exists()


def test_the_command_and_the_extension_share_their_crates(sh):
    def crates(*packages):
        words = [
            "--manifest-path",
            ROOT / "Cargo.toml",
            "--edges=normal",
            "--prefix=none",
            "--format={p} {f}",
        ]
        return set(sh.check("cargo", "tree", *words, *packages).stdout.replace(" (*)", "").splitlines())

    assert crates("-ptare-python") - crates("-ptare-python", "-ptare-cli") == set()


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


@pytest.mark.soak
def test_pip_builds_from_a_git_url(sh, git_url):
    assert_it_profiles(sh, install(sh, sys.executable, f"git+{git_url}"))


@pytest.mark.soak
def test_pip_builds_from_the_source_distribution(sh):
    [source] = ROOT.glob("dist/tare_profiler-*.tar.gz")
    assert_it_profiles(sh, install(sh, sys.executable, source))


@pytest.mark.soak
def test_cargo_install(sh):
    place = sh.folder / "a place"
    sh.check(
        "cargo", "install", "--locked", "--debug", "--path", ROOT / "crates/cli", "--root", place, timeout=900
    )
    sh.check(place / "bin/tare", "run", "-o", "out.tare", sys.executable, "-c", PROGRAM)
    assert sh.report("out.tare")["lines"][0]["cpu_s"] > 0.07
