//! Comparisons as text, Markdown, JSON and hyperfine's exports.

mod document;
pub mod hyperfine;
mod json;
mod sentences;
mod sweep;
mod tables;

pub use document::{markdown, text};
pub use json::{comparison as comparison_json, json};
pub use sentences::{details, heading, machine, sentence};
pub use sweep::sweep_table;
pub use tables::{explanation_table, resource_tables, time_table};
