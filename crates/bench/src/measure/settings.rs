//! How the sides of a comparison are measured.

use tare_core::analysis::comparison::Rule;

use crate::output::Tolerance;

/// By default, times alone.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub rule: Rule,
    /// In place of the eight that a verdict takes.
    pub least_rounds: Option<usize>,
    pub most_rounds: Option<usize>,
    /// Missing where outputs are not checked.
    pub tolerance: Option<Tolerance>,
    /// Untimed calls: before the rounds for a command, in each worker for a callable.
    pub warmup: Option<u64>,
    pub round_calls: Option<u64>,
    pub memory: bool,
    pub io: bool,
    /// Report the bytes that the timed calls read from disk.
    pub disk: bool,
    pub explain: bool,
}
