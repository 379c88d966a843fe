//! Functions, the places in them, and stacks of those.

use std::path::Path;

use serde::{Deserialize, Serialize};

pub type FunctionId = u32;
pub type SiteId = u32;
pub type StackId = u32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Language {
    Python,
    #[default]
    Native,
}

impl Language {
    /// For records that do not give the language.
    pub fn of_file(file: &str) -> Self {
        let is_python = [".py", ".pyw", ".ipynb"].iter().any(|suffix| file.ends_with(suffix))
            || (file.starts_with('<') && file.ends_with('>'));
        if is_python { Self::Python } else { Self::Native }
    }
}

/// Where a function comes from. Whose it is, is decided by `analysis::origin`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Home {
    /// None of the others.
    #[default]
    Program,
    /// An installed package, crate or module, by the name that imports it. A Python package includes its native libraries.
    Package(String),
    /// A language's standard library, or its interpreter.
    Standard,
    /// An installed library or executable.
    System,
    /// Code that a library wrote while the program ran, such as a dataclass's methods.
    Generated,
    /// A marker such as [`TRUNCATED`], and not code.
    Marker,
}

impl Home {
    /// The package that a file is installed with, if any.
    pub fn package_of(path: &str) -> Option<Self> {
        let (_, inside) = path.rsplit_once("-packages/")?;
        let top = inside.split('/').next()?;
        // A single module has an ending, and the libraries that come with a wheel are in `NAME.libs`.
        Some(Self::Package(top.split('.').next()?.to_owned()))
    }

    pub fn of_python_file(path: &str) -> Self {
        let is_named = |folder: Option<&Path>, start| {
            folder.and_then(Path::file_name).is_some_and(|name| name.to_string_lossy().starts_with(start))
        };
        let is_standard =
            |folder: &Path| is_named(Some(folder), "python3.") && is_named(folder.parent(), "lib");
        match Self::package_of(path) {
            Some(package) => package,
            None if path.contains("/python/tare/") => Self::Package("tare".to_owned()),
            None if path.starts_with("<frozen ") || Path::new(path).ancestors().any(is_standard) => {
                Self::Standard
            }
            None => Self::Program,
        }
    }
}

/// The name of the marker that stands for frames which were left out of a deep stack.
pub const TRUNCATED: &str = "[truncated]";
/// Stands for an address that lies in no binary.
pub const UNKNOWN_CODE: &str = "[unknown code]";
/// Stands for the interpreter where it runs no Python code: while it starts and while it exits.
pub const INTERPRETER: &str = "[Python start-up and exit]";
/// The name of the function that stands for Python's collector.
pub const GARBAGE_COLLECTION: &str = "[garbage collection]";
/// Stands for the deallocators of Python's own types.
pub const FREEING: &str = "[freeing objects]";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Function {
    /// Qualified, without the module, and as its user knows it: `RandomState.choice`.
    pub name: String,
    /// The source file. For native code without debug information, the binary.
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// The number of the notebook's cell that the file stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cell: Option<u32>,
    pub language: Language,
    pub home: Home,
    /// Native code that ran under Python and has no line information.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_bare_extension: bool,
    /// The program marked it `no_profiling`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_profiling: bool,
    /// Exact, over all processes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<u64>,
}

impl Function {
    /// The last part of its file's path.
    pub fn file_name(&self) -> Option<&str> {
        self.file.as_deref()?.rsplit('/').next()
    }

    /// Whether its file's path has this end.
    pub fn is_in(&self, file: &str) -> bool {
        self.file.as_deref().is_some_and(|path| path.ends_with(file))
    }
}

/// An expression in a Python function, or a line in a native one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    pub function: FunctionId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub span: Option<Span>,
    /// The source text, on one line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expression: Option<String>,
    /// Known for the user's Python lines that have source text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flow: Option<Flow>,
    /// Exact, over all processes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<u64>,
}

/// How a line stands to the rest of its function. The last that applies counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flow {
    /// It is in no loop, or only in one that tries it again.
    Once,
    ForEach,
    /// It is in a loop with no set end.
    While,
    /// It takes an item from a queue, into which the function then puts one back.
    Borrows,
}

/// Where an expression lies, given the line that it starts on. Columns are UTF-8 byte offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    pub column: u32,
    pub end_line: u32,
    pub end_column: u32,
}

/// A node of the call tree: its caller's stack, which comes earlier in the table, and one more site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stack(pub Option<StackId>, pub SiteId);
