//! Passes that turn the saved model into the figures that reports show.
//!
//! They expect a profile that passes [`Document::check`](crate::model::saved::Document::check), and that
//! has been through [`prepare`].

pub mod comparison;
pub mod diff;
pub mod entries;
mod findings;
pub mod lines;
pub mod memory;
pub mod merge;
pub mod no_profiling;
mod origin;
mod place;
mod prepare;
pub mod select;
pub mod stages;
mod summary;
pub mod tree;
mod waits;

pub use findings::Finding;
pub use origin::Origin;
pub use place::Place;
pub use prepare::{RARE_SHARE, prepare};
pub use summary::*;
