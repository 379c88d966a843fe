//! What `tare scale` measured: each line's cost in runs of one command at several values.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{Language, Note};

/// A fixed cost, a factor and a power take three values to tell apart.
pub const VALUE_COUNTS: RangeInclusive<usize> = 3..=100;
pub const VALUES: RangeInclusive<f64> = 1e-9..=1e18;

/// An amount for each run, by its number. A run that is left out had none.
pub type Amounts = BTreeMap<usize, u64>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scale {
    pub started_unix_s: Option<f64>,
    /// With the parameter's name in braces.
    pub command: String,
    pub parameter: String,
    /// Rising. After a failure, some have no run.
    pub values: Vec<f64>,
    /// The value that the user asked about.
    pub forecast: Option<f64>,
    /// A failure or a signal ended the runs.
    pub partial: bool,
    pub runs: Vec<Run>,
    /// Those that counted memory, and took no times.
    pub memory_runs: Vec<MemoryRun>,
    pub lines: Vec<Line>,
    pub warnings: Vec<Note>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// An index into the values.
    pub value: usize,
    pub round: usize,
    pub wall_s: f64,
    /// The kernel's figure for all processes.
    pub cpu_s: f64,
    /// Ready to run, with no core free.
    pub queued_s: Option<f64>,
    pub samples: u64,
    /// The CPU time that those stand for.
    pub sampled_s: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MemoryRun {
    pub value: usize,
    /// Allocations are sampled about this far apart.
    pub sample_bytes: u64,
}

/// A place in the code, or a heading.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spot {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub expression: Option<String>,
    pub language: Language,
}

/// A line of the user's or a heading, with all that is billed to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Line {
    pub spot: Spot,
    pub cpu_ns: Amounts,
    /// The part of all that which went into imports and the interpreter's start and exit.
    pub start_up_ns: u64,
    /// By the number of the memory run.
    pub peak_bytes: Amounts,
    /// They overlap, since each includes what it calls.
    pub portions: Vec<Portion>,
}

/// Code in or below a line, with what it cost there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Portion {
    pub spot: Spot,
    pub extent: Extent,
    pub layer: Layer,
    /// How many calls below the line it was, on average.
    pub depth: f64,
    pub cpu_ns: Amounts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    /// One of the line's own.
    Expression,
    Function,
    Line,
}

/// Whose code a portion is. The later ones say more about a cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    /// A package's native code without lines.
    Extension,
    /// Python code of the standard library or NumPy.
    Runtime,
    /// The program and its packages.
    Package,
}

impl Scale {
    /// Checks all that analyses and reports rely on.
    pub fn validate(&self) -> Result<(), String> {
        let is_time = |seconds: f64| (0.0..1e12).contains(&seconds);
        let is_run = |run: &Run| {
            run.value < self.values.len()
                && [run.wall_s, run.cpu_s, run.sampled_s].into_iter().chain(run.queued_s).all(is_time)
        };
        let fits = |amounts: &Amounts, runs: usize| amounts.keys().all(|&run| run < runs);
        let is_line = |line: &Line| {
            fits(&line.cpu_ns, self.runs.len())
                && fits(&line.peak_bytes, self.memory_runs.len())
                && line.portions.iter().all(|portion| fits(&portion.cpu_ns, self.runs.len()))
        };
        let are_values = VALUE_COUNTS.contains(&self.values.len())
            && self.values.is_sorted_by(|value, next| value < next)
            && self.values.iter().chain(&self.forecast).all(|value| VALUES.contains(value));
        let are_runs = !self.runs.is_empty()
            && self.runs.iter().all(is_run)
            && self.memory_runs.iter().all(|run| run.value < self.values.len());
        let faults = [
            (are_values, "the values are too few, out of order or out of range"),
            (are_runs, "the runs are missing or out of range"),
            (self.lines.iter().all(is_line), "a line has a cost in a run that is not there"),
        ];
        faults.iter().find(|(is_sound, _)| !is_sound).map_or(Ok(()), |(_, fault)| Err((*fault).to_owned()))
    }
}
