//! From the command line's request to its comparisons.

mod comparison;
mod request;
mod sweep;
mod values;

pub use request::Job;
pub(crate) use values::Values;
