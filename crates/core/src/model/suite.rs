//! The results of `tare check`, `tare bisect` and `tare history`.

use serde::{Deserialize, Serialize};

use super::Note;
use super::comparison::{Comparison, Kind, Machine, Ratio, Verdict};
pub use super::history::Commit;
use super::history::History;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Suite {
    Check(Box<Check>),
    Bisect(Box<Bisection>),
    History(Box<History>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Check {
    pub started_unix_s: Option<f64>,
    pub machine: Machine,
    /// As reports name it.
    pub base: String,
    /// The full ids of the base, and of the working tree's HEAD. Files before version 3 lack these three.
    pub base_commit: Option<String>,
    pub head_commit: Option<String>,
    /// Whether the files that were measured differ from those of that HEAD.
    pub uncommitted_changes: Option<bool>,
    /// The slowdown that fails the check, as a share of one.
    pub gate: f64,
    /// A changed file whose effect cannot be traced, so that every benchmark was timed.
    pub untraced: Option<String>,
    /// It was interrupted.
    pub partial: bool,
    /// Worst first.
    pub benchmarks: Vec<Benchmark>,
    /// Those that skip themselves.
    pub skipped: Vec<String>,
    pub warnings: Vec<Note>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Benchmark {
    pub name: String,
    pub status: Status,
    /// Why it was timed, or how it failed.
    pub detail: Option<String>,
    pub fails_gate: bool,
    /// How often it was measured afresh. The comparison has the rounds of all.
    pub measurements: u32,
    /// Its harness times it, and reports no CPU time.
    pub lacks_cpu: bool,
    pub comparison: Option<Comparison>,
}

/// Worst first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Failed,
    Refused,
    Slower,
    #[default]
    Inconclusive,
    Same,
    Faster,
    New,
    Removed,
    Unaffected,
}

impl From<Verdict> for Status {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Faster => Self::Faster,
            Verdict::Slower => Self::Slower,
            Verdict::Same => Self::Same,
            Verdict::Inconclusive => Self::Inconclusive,
            Verdict::Refused => Self::Refused,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bisection {
    pub started_unix_s: Option<f64>,
    pub machine: Machine,
    /// It was interrupted.
    pub partial: bool,
    /// The first slow commit.
    pub commit: Option<Commit>,
    /// Why there is none.
    pub reason: Option<String>,
    /// Commits just before it that could not be measured, and so may be the cause instead.
    pub unmeasured: Vec<Commit>,
    pub steps: Vec<Step>,
    /// Of the commit with the one before it; without a commit, the last that was made.
    pub comparison: Option<Comparison>,
}

/// One commit against the good one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    pub commit: Commit,
    /// Missing where it ran no changed code, or could not be measured.
    pub ratio: Option<f64>,
    pub is_slow: Option<bool>,
    /// Why it was skipped.
    pub failure: Option<String>,
}

impl Benchmark {
    pub fn ratio(&self) -> Option<Ratio> {
        self.comparison.as_ref()?.ratio()
    }
}

impl Suite {
    pub fn validate(&self) -> Result<(), String> {
        let fault = |comparison: &Option<Comparison>| comparison.as_ref()?.fault(Kind::Comparison);
        let fault = match self {
            Self::Check(check) => check.benchmarks.iter().find_map(|row| fault(&row.comparison)),
            Self::Bisect(bisection) => fault(&bisection.comparison),
            Self::History(history) => return history.validate(),
        };
        fault.map_or(Ok(()), |fault| Err(fault.into()))
    }
}
