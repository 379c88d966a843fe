//! Where samples come from.

pub mod agent;
pub mod attach;
mod known_code;

pub use known_code::{Addresses, KnownCode, Walked};
