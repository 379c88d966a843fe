//! A measured comparison or benchmark. `None` means "not measured".

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Note;
use super::resource::Resources;

/// The code of the warning that the last comparison gets when those after it are missing.
pub const SWEEP_UNFINISHED: &str = "sweep_unfinished";

/// One run of `tare compare` or `tare bench`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Comparisons {
    pub kind: Kind,
    pub started_unix_s: Option<f64>,
    pub machine: Machine,
    /// One for each combination of parameter values.
    pub comparisons: Vec<Comparison>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Comparison,
    Bench,
}

/// What tells a slower day from a slower program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub host: Option<String>,
    pub cpu: Option<String>,
    pub cores: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub kernel: Option<String>,
    pub governor: Option<String>,
    pub python: Option<String>,
    /// Where the callables of Python's API ran.
    pub workers: Option<String>,
    /// The load average over one minute.
    pub load_before: Option<f64>,
    pub load_after: Option<f64>,
    /// The wall time of a piece of work that is the same everywhere.
    pub fixed_work_before_s: Option<f64>,
    pub fixed_work_after_s: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Comparison {
    pub parameters: BTreeMap<String, String>,
    /// A, B and perhaps the reference; any number in a benchmark.
    pub variants: Vec<Variant>,
    /// When each round ended, from the start of the first.
    pub round_ends_s: Vec<f64>,
    /// Missing in a benchmark.
    pub judgement: Option<Judgement>,
    pub warnings: Vec<Note>,
    /// By innermost site.
    pub explanation: Option<Vec<Change>>,
    /// The same by line of the user's. Files of version 1 lack it.
    pub lines: Option<Vec<Change>>,
    /// For the tables of times. Without one, each figure gets the unit that suits it.
    pub time_unit: Option<TimeUnit>,
    /// Without one, the ranking goes by time and the tables do not.
    pub order: Option<Order>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeUnit {
    Microsecond,
    Millisecond,
    Second,
}

/// In which order variants are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Given,
    Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Variant {
    pub name: String,
    /// The command or callable.
    pub command: String,
    /// The commit, or `.` for the working tree.
    pub revision: Option<String>,
    /// In time order, with at least one for each round.
    pub batches: Vec<Batch>,
    /// One for each batch, up to the last that is not 0.
    pub exit_codes: Vec<i32>,
    pub resources: Resources,
}

/// Calls that were timed together, and their total times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub round: u32,
    pub calls: u64,
    pub wall_s: f64,
    pub cpu_s: f64,
    /// The part of `cpu_s` that was spent in the kernel.
    pub system_s: f64,
}

/// What was decided at the time. It is saved, so that a later rule cannot change an old verdict.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Judgement {
    pub verdict: Verdict,
    /// Why the verdict is inconclusive or refused, with the remedy.
    pub reason: Option<String>,
    /// The smallest difference that matters, as a share of one.
    pub margin: f64,
    /// B over A. Missing where nothing was timed.
    pub ratio: Option<Ratio>,
    pub output: OutputCheck,
    /// The reference over A.
    pub reference_ratio: Option<Ratio>,
    pub reference_output: Option<OutputCheck>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Faster,
    Slower,
    Same,
    #[default]
    Inconclusive,
    Refused,
}

/// One variant's wall time over another's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ratio {
    /// In a typical round.
    pub typical: f64,
    /// The 99% interval of `typical`. It takes eight rounds.
    pub interval: Option<(f64, f64)>,
    /// Of all time summed.
    pub total: f64,
    /// The 95% interval of `total`.
    pub total_interval: Option<(f64, f64)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OutputCheck {
    pub status: Output,
    /// Where the first difference lies, or why nothing was compared.
    pub detail: Option<String>,
}

/// Ordered so that the greatest stands for several outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    #[default]
    Unchecked,
    Identical,
    Close,
    Unstable,
    Different,
}

/// A call site's CPU time for one call of A and of B.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub expression: Option<String>,
    pub old_cpu_s: f64,
    pub new_cpu_s: f64,
    /// The change is beyond sampling error.
    pub significant: bool,
    pub inside: Option<HotLine>,
}

/// The line inside a library that has much of a changed line's time, on the side where that is more.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HotLine {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub expression: Option<String>,
    /// Of the changed line's time on that side.
    pub share: f64,
}

impl TimeUnit {
    /// How many make a second, and the symbol.
    pub fn scale(self) -> (f64, &'static str) {
        match self {
            Self::Microsecond => (1e6, "µs"),
            Self::Millisecond => (1e3, "ms"),
            Self::Second => (1.0, "s"),
        }
    }
}

/// A verdict's or a status's word, as files and JSON spell it.
pub fn word(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

impl Comparisons {
    /// Checks all that analyses and reports rely on, and names the first fault.
    pub fn validate(&self) -> Result<(), String> {
        let fault = self.comparisons.iter().find_map(|comparison| comparison.fault(self.kind));
        fault
            .or(self.comparisons.is_empty().then_some("it holds no comparison"))
            .map_or(Ok(()), |fault| Err(fault.into()))
    }
}

impl Comparison {
    /// B over A, if that was timed.
    pub fn ratio(&self) -> Option<Ratio> {
        self.judgement.as_ref()?.ratio
    }

    /// A benchmark is inconclusive.
    pub fn verdict(&self) -> Verdict {
        self.judgement.as_ref().map(|judgement| judgement.verdict).unwrap_or_default()
    }

    pub(super) fn fault(&self, kind: Kind) -> Option<&'static str> {
        let has_its_sides = match kind {
            Kind::Comparison => self.judgement.is_some() && (2..=3).contains(&self.variants.len()),
            Kind::Bench => self.judgement.is_none() && !self.variants.is_empty(),
        };
        let ratios = self.judgement.iter().flat_map(|judgement| [judgement.ratio, judgement.reference_ratio]);
        let is_ratio = |ratio: Ratio| {
            let (low, high) = ratio.interval.unwrap_or((ratio.typical, ratio.typical));
            [low, ratio.typical, high, ratio.total].iter().all(|value| (1e-40..1e40).contains(value))
        };
        let batches = || self.variants.iter().flat_map(|variant| &variant.batches);
        let checks = [
            (has_its_sides, "a comparison has the wrong number of variants for its kind"),
            (ratios.flatten().all(is_ratio), "a ratio is out of range"),
            (self.round_ends_s.iter().all(is_time), "a round's time is out of range"),
            (batches().all(Batch::is_sound), "a batch's calls or times are out of range"),
            (
                self.variants.iter().all(|v| v.covers(self.round_ends_s.len())),
                "batches and rounds do not match",
            ),
        ];
        checks.into_iter().find(|(holds, _)| !holds).map(|(_, fault)| fault)
    }
}

impl Variant {
    fn covers(&self, rounds: usize) -> bool {
        self.batches.chunk_by(|a, b| a.round == b.round).map(|round| round[0].round as usize).eq(0..rounds)
    }
}

impl Batch {
    fn is_sound(&self) -> bool {
        (1..1 << 32).contains(&self.calls)
            && self.wall_s >= 1e-12
            && [self.wall_s, self.cpu_s, self.system_s].iter().all(is_time)
    }
}

fn is_time(seconds: &f64) -> bool {
    (0.0..1e12).contains(seconds)
}
