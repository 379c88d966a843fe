//! From timed rounds to a verdict.

mod estimate;
mod guards;
mod label;
mod ranking;
mod refusal;
mod summary;
#[cfg(test)]
mod tests;
mod verdict;

pub use estimate::{MIN_ROUNDS, ratio};
pub use guards::{drift, timing_warnings};
pub use label::label;
pub use ranking::{Ranked, ranking};
pub use refusal::{Revised, admit, same_code};
pub use summary::{Summary, calls, cpu_summary, per_call_wall_s, round_wall_s, wall_summary};
pub use verdict::{Rule, Schedule, fails_gate, gap_closed};
