//! Everything that tare does with measurements once they are taken.
//!
//! Data flows one way: [`model`] → [`analysis`] → [`report`]. Nothing here calls the operating system.

#![forbid(unsafe_code)]

pub mod analysis;
mod gzip;
pub mod import;
pub mod model;
pub mod report;
pub mod secrets;
pub mod wording;
