//! Which changed files cannot reach a benchmark unseen.

use std::path::Path;

const FOLDERS: [&str; 8] =
    ["docs", "doc", "tests", "test", "examples", ".github", ".circleci", "changelog.d"];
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

/// Documentation, tests and the like. A Python benchmark that opens one is seen to.
pub fn is_inert(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_in = |folder: &Path| FOLDERS.iter().any(|name| folder.ends_with(name));
    // Under `src`, such a folder is compiled with the rest.
    let is_source =
        path.iter().any(|part| part == "src") && path.extension().is_some_and(|ending| ending == "rs");
    (path.ancestors().skip(1).any(is_in) && !is_source)
        || path.extension().is_some_and(|ending| ENDINGS.iter().any(|inert| ending == *inert))
        || name.starts_with("test_") && is_python(path)
        || STARTS.iter().any(|start| name.starts_with(start))
}

pub fn is_compiled(path: &Path) -> bool {
    const SOURCES: [&str; 11] = ["c", "h", "cc", "cpp", "cxx", "hpp", "rs", "pyx", "pxd", "f90", "cu"];
    path.extension().is_some_and(|ending| SOURCES.iter().any(|source| ending == *source)) && !is_inert(path)
}
