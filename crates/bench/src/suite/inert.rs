//! Which changed files cannot reach a benchmark unseen.

use std::path::Path;

const PROSE_FOLDERS: [&str; 5] = ["docs", "doc", ".github", ".circleci", "changelog.d"];
const TEST_FOLDERS: [&str; 3] = ["tests", "test", "examples"];
const SOURCES: [&str; 12] = ["c", "h", "cc", "cpp", "cxx", "hh", "hpp", "rs", "pyx", "pxd", "f90", "cu"];
const ENDINGS: [&str; 4] = ["md", "rst", "adoc", "pyi"];
const STARTS: [&str; 13] = [
    "README",
    "LICENSE",
    "LICENCE",
    "COPYING",
    "CHANGE",
    "AUTHORS",
    "CONTRIBUTORS",
    "NEWS",
    "CODEOWNERS",
    ".git",
    ".editorconfig",
    ".pre-commit",
    ".readthedocs",
];

/// Its code is watched as it runs. A build script's is not, and decides how the rest is compiled.
pub fn is_python(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "py") && !path.ends_with("setup.py")
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|ending| endings.iter().any(|known| ending == *known))
}

fn is_under(path: &Path, folders: &[&str]) -> bool {
    path.ancestors().skip(1).any(|folder| folders.iter().any(|name| folder.ends_with(name)))
}

/// Text for people, and the settings of tools that have no part in a build.
fn is_prose(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_plain = path.extension().is_none() || has_ending(path, &["txt", "yaml", "yml"]);
    has_ending(path, &ENDINGS)
        || is_under(path, &PROSE_FOLDERS) && !(is_under(path, &["src"]) && has_ending(path, &SOURCES))
        || is_plain && STARTS.iter().any(|start| name.starts_with(start))
}

/// Documentation, tests and the like. A Python benchmark that opens one is seen to.
pub fn is_inert(path: &Path) -> bool {
    // What is compiled may become an extension wherever it lies. Cargo alone keeps its tests and examples apart.
    let is_built = match has_ending(path, &["rs"]) {
        true => is_under(path, &["src", "benches"]),
        false => has_ending(path, &SOURCES),
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    is_prose(path)
        || is_under(path, &TEST_FOLDERS) && !is_built
        || name.starts_with("test_") && is_python(path)
}

/// A change to it reaches every benchmark.
pub fn is_untraced(path: &Path) -> bool {
    !is_python(path) && !is_inert(path)
}

/// Nothing is seen of what a compiled benchmark reads or is built from, such as data among the tests.
pub fn may_reach_compiled(path: &Path) -> bool {
    !(is_prose(path) || is_inert(path) && has_ending(path, &["py", "rs"]))
}

pub fn is_compiled(path: &Path) -> bool {
    has_ending(path, &SOURCES)
        && !is_inert(path)
        && (is_under(path, &["src"]) || !is_under(path, &TEST_FOLDERS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_no_build_can_use_is_left_out() {
        let judged = |path| (is_untraced(Path::new(path)), may_reach_compiled(Path::new(path)));
        for path in
            ["README", "CHANGES.txt", "docs/a.png", "docs/a.c", "tests/a.rs", "tests/a.py", ".gitignore"]
        {
            assert_eq!(judged(path), (false, false), "{path}");
        }
        for path in ["tests/data/big.json", "generate.py", "tests/CMakeLists.txt"] {
            assert_eq!(judged(path), (false, true), "{path}");
        }
        for path in ["tests/speed.cpp", "src/tests/a.rs", "CHANGEPOINTS.csv", "NEWS_parser.c", "setup.py"] {
            assert_eq!(judged(path), (true, true), "{path}");
        }
    }
}
