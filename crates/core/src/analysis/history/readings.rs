//! The rounds of one benchmark on one pair of commits, and what they allow to say.

use serde::{Deserialize, Serialize};

use super::levels::Logarithm;
use crate::analysis::comparison::{ratio, wall_summary};
use crate::model::comparison::{Batch, Change, Variant};

const SEARCH_ATTEMPTS: u32 = 3;
const CONFIRM_ATTEMPTS: u32 = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// One call's time in each round, in the base and in the head.
    pub rounds_s: Vec<[f64; 2]>,
    pub lines: Option<Vec<Change>>,
}

#[derive(Default)]
pub(super) struct Readings {
    pub attempts: u32,
    /// Missing where no change was met.
    pub change: Option<Logarithm>,
    pub times_s: [f64; 2],
    pub timing: Timing,
}

impl Readings {
    pub fn add_unreached(&mut self) {
        self.attempts += 1;
    }

    pub fn add(&mut self, more: Timing) {
        self.attempts += 1;
        self.timing.rounds_s.extend(more.rounds_s);
        self.timing.lines = self.timing.lines.take().or(more.lines);
        let [base, head] = [0, 1].map(|side| {
            let batch = |(times, round): (&[f64; 2], u32)| Batch {
                round,
                calls: 1,
                wall_s: times[side],
                ..Batch::default()
            };
            Variant {
                batches: self.timing.rounds_s.iter().zip(0..).map(batch).collect(),
                ..Variant::default()
            }
        });
        self.times_s = [&base, &head].map(|side| wall_summary(side).map_or(0.0, |wall| wall.median));
        self.change = ratio(&base, &head).map(|ratio| Logarithm {
            value: ratio.typical.ln(),
            // Too few rounds say next to nothing.
            error: ratio.interval.map_or(1.0, |(low, high)| (high / low).ln() / 2.0),
        });
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reading {
    Level,
    Moved,
    /// Noise hides it, and no more rounds are spent on it.
    Unsettled,
}

/// Judges changes by the logarithm of the smallest step.
#[derive(Clone, Copy, Default)]
pub(super) struct Scale(f64);

impl Scale {
    pub fn new(least_step: f64) -> Self {
        Self(least_step.ln_1p())
    }

    /// Whether a step of nearly twice the smallest is ruled out.
    fn is_level(self, change: Logarithm) -> bool {
        change.value.abs() + change.error < 1.75 * self.0
    }

    /// Missing where it takes more rounds. It leans towards `Moved`, which costs only time if it is wrong.
    pub fn search(self, readings: &Readings) -> Option<Reading> {
        let Some(change) = readings.change else { return Some(Reading::Level) };
        // Under such noise a third attempt would not decide it either.
        let is_hopeless = readings.attempts > 1 && change.error > 3.0 * self.0;
        let (size, is_last) = (change.value.abs(), is_hopeless || readings.attempts >= SEARCH_ATTEMPTS);
        match size >= (0.75 * self.0).max(change.error / 2.0) {
            true => (is_last || size - change.error > self.0 / 2.0).then_some(Reading::Moved),
            false if self.is_level(change) => Some(Reading::Level),
            false => is_last.then_some(Reading::Unsettled),
        }
    }

    /// The same for rounds that chance did not pick out, of a head that is taken to be slower.
    pub fn confirm(self, readings: &Readings) -> Option<Reading> {
        let Some(change) = readings.change else { return Some(Reading::Unsettled) };
        let is_hopeless = readings.attempts > 1 && change.value < change.error / 2.0;
        let is_last = is_hopeless || readings.attempts >= CONFIRM_ATTEMPTS;
        let low = change.value - change.error;
        let has_lines = readings.timing.lines.is_some() || readings.attempts > 1;
        match change.value >= self.0 {
            true if low > self.0 / 2.0 && has_lines || is_last && low > 0.0 => Some(Reading::Moved),
            false if change.value + change.error < 1.5 * self.0 => Some(Reading::Level),
            _ => is_last.then_some(Reading::Unsettled),
        }
    }
}
