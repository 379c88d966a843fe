//! Which Python module a frame imports.

use crate::model::{Function, Home, Language};

/// Whether this is the interpreter's machinery for importing.
pub fn is_importer(function: &Function) -> bool {
    function.file.as_deref().is_some_and(|file| file.starts_with("<frozen importlib"))
        || function.name == "__import__" && function.home == Home::Standard
}

/// `pandas.core.frame`, for the body of that module.
pub fn module_name(function: &Function) -> Option<String> {
    let file = function
        .file
        .as_deref()
        .filter(|_| function.language == Language::Python && function.name == "<module>")?;
    if let Some(frozen) = file.strip_prefix("<frozen ") {
        return Some(frozen.trim_end_matches('>').to_owned());
    }
    let path = file.strip_suffix(".py")?;
    let path = path.strip_suffix("/__init__").unwrap_or(path);
    let installed =
        path.rsplit_once("-packages/").or_else(|| path.rsplit_once("/python3.")?.1.split_once('/'));
    Some(installed.or(path.rsplit_once('/')).map_or(path, |(_, inside)| inside).replace('/', "."))
}
