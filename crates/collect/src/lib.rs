//! Starts programs and measures them. The results are `tare_core` models.

pub mod bench;
pub mod record;
pub mod store;
