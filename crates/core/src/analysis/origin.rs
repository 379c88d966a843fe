//! Tells the code that is worth keeping by line from the runtime under it.

use super::libraries::Kind;
use crate::model::{Function, Home, Language};

/// Which of the program and its packages is the user's, is for [`billing`](super::billing) to decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The program and the packages that it uses.
    User,
    /// Standard libraries, NumPy, the interpreter and system libraries: shown under the line that called them.
    Runtime,
    /// A marker, and not code.
    Marker,
}

impl Function {
    pub fn origin(&self) -> Origin {
        let is_library = |file: &str| [".so", "vdso", "/usr/include/"].iter().any(|part| file.contains(part));
        match &self.home {
            Home::Marker => Origin::Marker,
            Home::Generated if self.language == Language::Python => Origin::User,
            Home::System if !self.file.as_deref().is_none_or(is_library) => Origin::User,
            Home::Standard | Home::System | Home::Generated => Origin::Runtime,
            Home::Package(_) if Kind::Runtime.has(self) => Origin::Runtime,
            // Under Python, the expression that made the call says more than a function without a line.
            _ if self.is_bare_extension => Origin::Runtime,
            Home::Package(_) | Home::Program => Origin::User,
        }
    }
}
