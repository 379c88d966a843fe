//! Pages that are one file and work offline, and script-free fragments for notebook cells.
//!
//! Text, tables and plots are rendered here. The flame graph and the tables that follow its switches are
//! drawn by `script/` from a packed call tree.

mod call_tree;
mod comparison;
mod diff;
mod pack;
mod page;
mod plot;
mod profile;
mod switches;
mod tables;

pub use comparison::{comparison, comparison_cell};
pub use diff::diff;
pub use profile::{profile, profile_cell};
