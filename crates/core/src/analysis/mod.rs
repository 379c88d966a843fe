//! Passes that turn the saved model into the figures that reports show.
//!
//! They expect a profile that passes [`Document::check`](crate::model::saved::Document::check), and that
//! has been through [`bill`] or [`prepare`].

pub mod awaits;
pub mod billing;
pub mod bounds;
pub mod branches;
mod calls;
pub mod comparison;
pub mod diff;
pub mod dump;
pub mod entries;
mod finding;
mod findings;
pub mod globs;
pub mod heap;
pub mod history;
pub mod imports;
pub mod inside;
pub mod labels;
mod libraries;
pub mod lines;
pub mod listing;
mod measure;
pub mod memory;
pub mod merge;
pub mod opened;
mod origin;
pub mod owners;
mod part;
pub mod peers;
mod place;
mod prepare;
pub mod requests;
pub mod scale;
pub mod select;
pub mod stages;
mod steps;
pub mod suite;
mod summary;
pub mod tables;
pub mod threads;
pub mod tree;

pub use billing::bill;
pub use finding::Finding;
pub use measure::Measure;
pub use origin::Origin;
pub use part::Part;
pub use place::Place;
pub use prepare::{RARE_SHARE, prepare};
pub use summary::Summary;
