//! Decides whose code a function is, from where it comes from.

use crate::model::{Function, Home};

/// Whose code a function is, which decides whether the report gives it a row.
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
        match &self.home {
            Home::Marker => Origin::Marker,
            Home::Standard | Home::System | Home::Generated => Origin::Runtime,
            Home::Package(name) if name == "numpy" || name == "tare" => Origin::Runtime,
            // Under Python, the expression that made the call says more than a function without a line.
            _ if self.is_bare_extension => Origin::Runtime,
            Home::Package(_) | Home::Program => Origin::User,
        }
    }
}
