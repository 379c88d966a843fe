//! What keeps a profile within bounds while it is being built, from events or from files.

pub mod folding;
pub mod thinning;
pub mod trimming;
