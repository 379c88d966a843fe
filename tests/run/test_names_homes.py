"""Each function is saved with where it comes from."""

import shutil
import sys

import pytest
from profiles import build
from recorded import Recorded, named

GENERATING = """
import collections, dataclasses, functools
from spend import spend
class Slow:
    def __eq__(self, other): return spend(0.08)
@dataclasses.dataclass
class Row:
    cell: Slow
@functools.cache
def decorated(): spend(0.08)
Row(Slow()) == Row(Slow())
exec("def made(work):\\n    work(0.08)\\nmade(spend)")
decorated(), (lambda: spend(0.08))(), list(spend(0.08) for _ in "x")
"""


@pytest.mark.parametrize("way", ["script", "-c", "stdin"])
@pytest.mark.few_pythons
def test_generated_code_is_told_from_the_users(sh, python, way):
    words = {"script": [sh.write("s.py", GENERATING)], "-c": ["-X", "utf8", "-c", GENERATING], "stdin": ["-"]}
    sh.profile(python, *words[way], stdin=GENERATING)
    seen = Recorded(sh)
    assert seen.homes("made") == {"generated"}
    # The standard library has methods of this name too, and a sample may catch one.
    assert seen.homes("__eq__") - {"standard"} == {"generated", "program"}
    file = {"script": "s.py", "-c": "<string>", "stdin": "<stdin>"}[way]
    for name in ("Slow.__eq__", "decorated", "<lambda>", "<genexpr>"):
        users = [row for row in seen.functions if (row["name"], row["home"]) == (name, "program")]
        assert [row["file"].endswith(file) for row in users] == [True], name


def test_an_installed_launcher_and_a_workers_command_are_not_the_users(sh):
    source = """
        import multiprocessing, spend
        def test_it():
            worker = multiprocessing.get_context("spawn").Process(target=spend.spend, args=[0.05])
            worker.start(), worker.join()
    """
    sh.profile(
        shutil.which("pytest"),
        "-p",
        "no:cacheprovider",
        sh.write("test_it.py", source),
        env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
    )
    assert {row["file"].rsplit("/")[-1] for row in Recorded(sh).functions if row["home"] == "program"} == {
        "spend.py",
        "test_it.py",
    }


@pytest.mark.parametrize("debug", [["-g"], []])
def test_crates_and_rusts_library_are_told_from_the_program(sh, debug):
    crate = """
        #[inline(never)]
        pub fn churn(items: &mut [u64]) -> u64 {
            for round in 0..40 {
                items.iter_mut().for_each(|x| *x = x.wrapping_mul(0x9e3779b97f4a7c15));
                items.sort();
                items[round] += 1;
            }
            items[7]
        }
    """
    path = sh.write("cargo/registry/src/index-01/fast-sort-1.2.3/src/lib.rs", crate)
    sh.check("rustc", "-O", *debug, "--crate-type=rlib", "--crate-name=fast_sort", path)
    app = 'fn main() { println!("{}", fast_sort::churn(&mut Vec::from_iter(0..200_000))) }'
    sh.check(
        "rustc",
        "-O",
        *debug,
        "--edition=2021",
        "--extern=fast_sort=libfast_sort.rlib",
        sh.write("app.rs", app),
    )
    sh.profile("./app")
    seen = Recorded(sh)
    assert seen.homes("fast_sort::churn") == {"fast_sort"}
    assert seen.homes("slice::sort") == {"standard"}
    assert seen.programs_own() == {"app::main"}
    assert bool(seen.seconds("cpu_ns", lambda frame: "items.sort()" in (frame["text"] or ""))) == bool(debug)


def test_the_stl_is_told_from_the_program_that_it_is_compiled_into(sh):
    source = """
        #include <map>
        int main() {
            std::map<long, long> counts;
            for (long i = 0; i < 600000; i++) counts[i * 7919 % 100003]++;
        }
    """
    sh.profile(build(sh, source, compiler="g++"))
    seen = Recorded(sh)
    assert seen.homes("std::map") == {"standard"}
    assert seen.programs_own() == {"main"}


def test_what_an_environment_installs_is_the_systems_unless_its_source_is_here(sh):
    sh.write("env/pyvenv.cfg", f"home = {sys.prefix}")
    program = build(sh, "int main(void) { spend(0.1); return 0; }")
    (sh.folder / "env/bin").mkdir()
    shutil.copy(sh.folder / program, sh.folder / "env/bin/tool")
    sh.profile("env/bin/tool")
    assert Recorded(sh).homes("spend") == {"program"}
    (sh.folder / "program.c").unlink()
    sh.profile("env/bin/tool")
    seen = Recorded(sh)
    assert seen.homes("spend") == {"system"}
    assert seen.seconds("cpu_ns", lambda frame: named("spend")(frame) and frame["line"]) > 0.05
