//! The patterns of `--no-profiling` and `--own`.

use wildmatch::WildMatch;

use crate::model::{Function, Home, Label, Profile};

/// A pattern with one of these is taken for a path, as is one with a slash.
const SOURCE_ENDINGS: [&str; 11] =
    [".py", ".pyx", ".rs", ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".go", ".so"];

/// Patterns for whole names, in which `*` stands for any text and `?` for any character.
pub struct Globs(Vec<Glob>);

struct Glob {
    name: WildMatch,
    /// For a file and for all in a folder, wherever a relative one lies.
    paths: [WildMatch; 2],
    is_path: bool,
}

impl Glob {
    fn new(glob: &str) -> Self {
        let path = glob.trim_start_matches("./").trim_end_matches('/');
        let start = if path.starts_with('/') { "" } else { "*/" };
        Self {
            name: WildMatch::new(glob),
            paths: ["", "/*"].map(|end| WildMatch::new(&format!("{start}{path}{end}"))),
            is_path: glob.contains('/') || SOURCE_ENDINGS.iter().any(|ending| glob.ends_with(ending)),
        }
    }

    fn matches_file(&self, function: &Function) -> bool {
        let matches = |file: &str| self.paths.iter().any(|path| path.matches(file));
        function.file.as_deref().is_some_and(|file| matches(&format!("/{}", file.trim_start_matches('/'))))
    }
}

impl Globs {
    pub fn new(globs: &[String]) -> Self {
        Self(globs.iter().map(|glob| Glob::new(glob)).collect())
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|glob| glob.name.matches(name))
    }

    /// For `--no-profiling`: by its name or its path.
    pub fn hides(&self, function: &Function) -> bool {
        self.matches(&function.name) || self.0.iter().any(|glob| glob.is_path && glob.matches_file(function))
    }

    pub fn hides_region(&self, label: &Label) -> bool {
        label.is_region() && self.matches(&label.name)
    }

    pub fn hides_any_in(&self, profile: &Profile) -> bool {
        profile.functions.iter().any(|function| self.hides(function))
            || profile.labels.iter().any(|label| self.hides_region(label))
    }

    /// For `--own`: by its package, its module of the standard library, or its path.
    pub fn claims(&self, function: &Function) -> bool {
        let Some(file) = function.file.as_deref() else { return false };
        let module = match &function.home {
            Home::Package(name) => Some(name.as_str()),
            _ => file
                .rsplit_once("/python3.")
                .and_then(|(_, inside)| inside.split('/').nth(1)?.split('.').next()),
        };
        let library = file.rsplit('/').next().and_then(|name| name.split('.').next());
        self.0.iter().any(|glob| match glob.is_path {
            true => glob.matches_file(function),
            false => module.or(library).is_some_and(|name| glob.name.matches(name)),
        })
    }
}
