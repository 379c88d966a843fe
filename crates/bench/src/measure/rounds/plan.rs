//! How many calls go into a batch, and how many batches into a round.

use crate::measure::settings::Settings;
use crate::side::{BATCH_S, Calibration};

/// A batch of fresh arguments is held in memory at once, so making it may take no longer than this.
const ARGUMENTS_S: f64 = 0.02;
/// A side much slower than the other gets fewer calls, so that its batch is no longer than this.
const LONGEST_BATCH_S: f64 = 0.05;
const USUAL_TURNS: f64 = 8.0;
/// Every fourth round is this long, to meet what happens only every so many calls in one process.
const LONG_TURNS: f64 = 64.0;

/// How many calls each side makes. In a turn, every side times one batch.
#[derive(Debug, PartialEq)]
pub(super) struct Plan {
    pub batch_calls: Vec<u64>,
    pub usual_turns: u64,
    pub long_turns: u64,
}

impl Plan {
    pub fn new(calibrations: &[Option<Calibration>], settings: &Settings) -> Self {
        let cost_s = |calibration: &Calibration| calibration.call_s + calibration.overhead_s;
        let needed = |calibration: &Calibration| {
            (1.2 * BATCH_S / calibration.call_s).ceil().min(ARGUMENTS_S / calibration.overhead_s).max(1.0)
        };
        let common = calibrations
            .iter()
            .flatten()
            .filter(|calibration| calibration.can_batch)
            .map(needed)
            .fold(1.0, f64::max);
        let batch = |calibration: &Option<Calibration>| match calibration {
            Some(calibration) if calibration.can_batch => {
                common.min(needed(calibration).max(LONGEST_BATCH_S / cost_s(calibration))) as u64
            }
            _ => 1,
        };
        let batch_calls: Vec<u64> = calibrations.iter().map(batch).collect();
        let turn_s: f64 = calibrations
            .iter()
            .zip(&batch_calls)
            .filter_map(|(calibration, &calls)| Some(cost_s(&(*calibration)?) * calls as f64))
            .sum();
        if calibrations.iter().any(Option::is_none) || settings.rule.rounds.is_some() {
            return Self { batch_calls, usual_turns: 1, long_turns: 1 };
        }
        // Where workers start slowly, rounds are longer, so that most of the budget still goes to timing.
        let start_s =
            calibrations.iter().flatten().map(|calibration| calibration.start_s).fold(0.0, f64::max);
        let fitting = |turns: f64, rounds: f64| {
            turns.min((settings.rule.budget_s / rounds).max(start_s / 2.0) / turn_s).max(1.0) as u64
        };
        let usual = USUAL_TURNS.max(start_s / turn_s);
        Self {
            batch_calls,
            usual_turns: fitting(usual, 24.0),
            long_turns: fitting(usual.max(LONG_TURNS), 12.0),
        }
    }

    /// The sizes of one side's batches in a round.
    pub fn batches(&self, side: usize, round: usize, round_calls: Option<u64>) -> Vec<u64> {
        let turns = if round % 4 == 1 { self.long_turns } else { self.usual_turns };
        let size = self.batch_calls[side];
        split(round_calls.unwrap_or(size * turns), size)
    }
}

/// `calls` in even batches of at most `size`.
pub(super) fn split(calls: u64, size: u64) -> Vec<u64> {
    let count = calls.div_ceil(size);
    (0..count).map(|index| calls / count + u64::from(index < calls % count)).collect()
}
