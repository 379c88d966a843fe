//! How the memory that lines hold changes over a run.

use super::{Finding, Summary};

/// For each of the summary's lines, in bytes a second. Missing where it was not measured.
pub fn growth(summary: &Summary) -> Vec<Option<f64>> {
    vec![None; summary.lines.len()]
}

pub fn findings(_: &Summary) -> Vec<Finding> {
    Vec::new()
}
