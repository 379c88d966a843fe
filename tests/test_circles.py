"""The check for import circles that scripts/lint runs."""

import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[1] / "scripts/circles.py"


def check(sh, closing):
    """`a` uses `b`, which uses `c` from a file below it. Whether `c` uses `a` is up to `closing`."""
    parent = "mod a; mod b; mod c; pub use a::{Named, Old as Renamed}; pub use a::*; pub struct Parents;"
    sh.write("crates/one/src/lib.rs", "mod folder;")
    sh.write("crates/one/src/folder/mod.rs", parent)
    sh.write("crates/one/src/folder/a.rs", "use super::b; pub struct Named; pub struct Old; pub enum Any {}")
    sh.write("crates/one/src/folder/b.rs", "mod below;")
    sh.write("crates/one/src/folder/b/below.rs", "use crate::folder::c::Thing;")
    sh.write("crates/one/src/folder/c.rs", f"pub struct Thing<'a>(&'a str);\n{closing}\n")
    return sh.call(sys.executable, CHECK)


@pytest.mark.parametrize(
    "closing",
    [
        "use super::a;",
        "use crate::{folder::{Parents, a::{self}}};",
        "fn f() { crate::folder::a::g::<u8>() }",
        "use super::Named;",
        "use super::Renamed as Again;",
        "use super::Any;",
        "use super::*; fn f(_: Named) {}",
        "use crate::folder as up; fn f() { up::a::g() }",
        "mod inner { use super::super::a; }",
        "#[cfg(test)] mod tests { fn f() { '}'; } } use super::a;",
        "fn f() { ('\"', super::a::g(), '\"'); }",
    ],
)
def test_a_circle_is_shown_with_its_lines(sh, closing):
    done = check(sh, closing)
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        "circle in one::folder: a, b, c",
        "  a uses b: crates/one/src/folder/a.rs:1",
        "  b uses c: crates/one/src/folder/b/below.rs:1",
        "  c uses a: crates/one/src/folder/c.rs:2",
    ]


@pytest.mark.parametrize(
    "closing",
    [
        "use super::Parents;",
        "use super::*; fn f(a: Parents) {}",
        "use other::a::Named;",
        "#[cfg(test)] use super::a;",
        "#[cfg(test)] mod tests { use super::super::a; }",
        "/// See [`super::a::Named`].",
        'const TEXT: &str = r#"" super::a::g() ""#;',
    ],
)
def test_what_only_looks_like_one_passes(sh, closing):
    done = check(sh, closing)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
