//! From timed rounds to a verdict.

mod estimate;
mod guards;
mod summary;
#[cfg(test)]
mod tests;
mod verdict;

pub use estimate::{MIN_ROUNDS, ratio};
pub use guards::{drift, timing_warnings};
pub use summary::{Summary, calls, cpu_summary, per_call_wall_s, round_wall_s, wall_summary};
pub use verdict::{Rule, Schedule, fails_gate, gap_closed};

use crate::model::comparison::Kind;

/// `A`, `B` and `R` in a comparison; a number from 1 in a benchmark.
pub fn label(kind: Kind, variant: usize) -> String {
    match (kind, ["A", "B", "R"].get(variant)) {
        (Kind::Comparison, Some(&letter)) => letter.to_owned(),
        _ => (variant + 1).to_string(),
    }
}
