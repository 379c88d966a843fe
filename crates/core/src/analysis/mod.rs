//! Passes that turn the saved model into the figures that reports show.

pub mod comparison;
