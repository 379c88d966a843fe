//! The result of `tare history`. A commit is named by its place in [`History::commits`].

use serde::{Deserialize, Serialize};

use super::Note;
use super::comparison::{Change, Machine};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    pub started_unix_s: Option<f64>,
    pub machine: Machine,
    /// The smallest change that is a step, as a share of one.
    pub least_step: f64,
    /// It was cut short.
    pub partial: bool,
    /// Oldest first.
    pub commits: Vec<Commit>,
    /// How many of them were timed.
    pub timed: usize,
    /// The comparisons of two commits that it rests on, and those of them that an earlier run made.
    pub pairs: usize,
    pub reused_pairs: usize,
    /// Those with steps first.
    pub benchmarks: Vec<Track>,
    pub warnings: Vec<Note>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Commit {
    pub id: String,
    pub subject: String,
}

/// One benchmark's history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Track {
    pub name: String,
    pub points: Vec<Point>,
    pub steps: Vec<Shift>,
    pub gaps: Vec<Gap>,
    pub doubts: Vec<Doubt>,
}

/// A ratio of times, and its 99% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub typical: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub commit: usize,
    /// Over the first point.
    pub ratio: Estimate,
}

/// A step up or down, as the rounds that confirmed it give it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shift {
    pub commit: usize,
    /// Its parent, unless the benchmark does not run there.
    pub base: usize,
    pub ratio: Estimate,
    /// One call, before and after.
    pub old_s: f64,
    pub new_s: f64,
    /// The commit changes the benchmark itself.
    pub edits_benchmark: bool,
    pub lines: Vec<Change>,
}

/// Commits at which a benchmark does not run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub first: usize,
    pub last: usize,
    /// Missing where it does not exist, or skips itself.
    pub failure: Option<String>,
}

/// A pair between which a step was neither shown nor ruled out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    pub base: usize,
    pub commit: usize,
    pub ratio: Estimate,
}

impl History {
    /// Checks all that reports rely on.
    pub fn validate(&self) -> Result<(), String> {
        let is_span = |first: usize, last: usize| first <= last && last < self.commits.len();
        let is_ratio = |it: Estimate| [it.low, it.typical, it.high].iter().all(|x| (1e-40..1e40).contains(x));
        let is_sound = |track: &Track| {
            track.points.iter().all(|point| is_span(0, point.commit) && is_ratio(point.ratio))
                && track.steps.iter().all(|step| is_span(step.base, step.commit) && is_ratio(step.ratio))
                && track.gaps.iter().all(|gap| is_span(gap.first, gap.last))
                && track.doubts.iter().all(|doubt| is_span(doubt.base, doubt.commit) && is_ratio(doubt.ratio))
        };
        let is_whole = !self.commits.is_empty() && self.benchmarks.iter().all(is_sound);
        is_whole.then_some(()).ok_or_else(|| "a history's commits or ratios are out of range".to_owned())
    }
}
