//! What marks a file as one of a continuous recording.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// It stands beside the profile and not in it, so nothing that is made from such a file passes for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Segment {
    /// Random, and the same in all files of one recording.
    pub recording: u32,
    /// Their true order, whatever the clock did.
    pub number: u64,
    pub start_unix_ms: u64,
    pub length_ms: u64,
}

impl Segment {
    pub fn unix_s(&self) -> Range<f64> {
        let start_s = self.start_unix_ms as f64 / 1e3;
        start_s..start_s + self.length_ms as f64 / 1e3
    }
}
