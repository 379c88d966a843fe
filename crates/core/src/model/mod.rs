//! What was measured, as it is saved: facts, and no opinion on them.

mod builder;
mod code;
pub mod comparison;
mod copy;
mod cost;
mod dump;
mod entry;
pub mod heap;
pub mod history;
mod holdings;
mod label;
mod masking;
mod metric;
mod note;
mod profile;
pub mod resource;
pub mod saved;
pub mod scale;
mod slicer;
mod slices;
pub mod suite;
mod wait;

pub use builder::ProfileBuilder;
pub use code::*;
pub use copy::Omit;
pub use cost::{Cost, Io};
pub use dump::*;
pub use entry::*;
pub use holdings::*;
pub use label::*;
pub use metric::*;
pub use note::Note;
pub use profile::*;
pub use slicer::Slicer;
pub use slices::*;
pub use wait::*;
