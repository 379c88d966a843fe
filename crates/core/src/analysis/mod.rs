//! Passes that turn the saved model into the figures that reports show.
//!
//! They expect a profile that passes [`Document::check`](crate::model::saved::Document::check), and that
//! has been through [`no_profiling::apply`].

pub mod comparison;
pub mod diff;
mod findings;
pub mod lines;
pub mod merge;
pub mod no_profiling;
mod place;
pub mod stages;
mod summary;
pub mod tree;
mod waits;

pub use place::Place;
pub use summary::*;
