//! What was measured, as it is saved.

mod builder;
pub mod comparison;
mod note;
mod profile;
pub mod saved;

pub use builder::ProfileBuilder;
pub use note::Note;
pub use profile::*;
