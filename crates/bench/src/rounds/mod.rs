//! The timed rounds.

use rand::Rng;
use rand::seq::SliceRandom;
use tare_core::analysis::comparison::{Schedule, calls};
use tare_core::model::comparison::{Batch, Comparison};

use super::context::Context;
use super::entrant::Entrant;
use super::error::Result;
use super::settings::Settings;
use super::side::{BATCH_S, Pace};

/// A batch of fresh arguments is held in memory at once, so making it may take no longer than this.
const ARGUMENTS_S: f64 = 0.02;
/// A side much slower than the other gets fewer calls, so that its batch is no longer than this.
const LONGEST_BATCH_S: f64 = 0.05;
const USUAL_TURNS: f64 = 8.0;
/// Every fourth round is this long, to meet what happens only every so many calls in one process.
const LONG_TURNS: f64 = 64.0;

/// How many calls each side makes. In a turn, every side times one batch.
#[derive(Debug, PartialEq)]
struct Plan {
    batch_calls: Vec<u64>,
    usual_turns: u64,
    long_turns: u64,
}

impl Plan {
    fn new(paces: &[Option<Pace>], settings: &Settings) -> Self {
        let cost_s = |pace: &Pace| pace.call_s + pace.overhead_s;
        let needed =
            |pace: &Pace| (1.2 * BATCH_S / pace.call_s).ceil().min(ARGUMENTS_S / pace.overhead_s).max(1.0);
        let common = paces.iter().flatten().filter(|pace| pace.can_batch).map(needed).fold(1.0, f64::max);
        let batch = |pace: &Option<Pace>| match pace {
            Some(pace) if pace.can_batch => {
                common.min(needed(pace).max(LONGEST_BATCH_S / cost_s(pace))) as u64
            }
            _ => 1,
        };
        let batch_calls: Vec<u64> = paces.iter().map(batch).collect();
        let turn_s: f64 = paces
            .iter()
            .zip(&batch_calls)
            .filter_map(|(pace, &calls)| Some(cost_s(&(*pace)?) * calls as f64))
            .sum();
        if paces.iter().any(Option::is_none) || settings.rule.rounds.is_some() {
            return Self { batch_calls, usual_turns: 1, long_turns: 1 };
        }
        // Where workers start slowly, rounds are longer, so that most of the budget still goes to timing.
        let start_s = paces.iter().flatten().map(|pace| pace.start_s).fold(0.0, f64::max);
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
    fn batches(&self, side: usize, round: usize, round_calls: Option<u64>) -> Vec<u64> {
        let turns = if round % 4 == 1 { self.long_turns } else { self.usual_turns };
        let size = self.batch_calls[side];
        split(round_calls.unwrap_or(size * turns), size)
    }
}

/// `calls` in even batches of at most `size`.
fn split(calls: u64, size: u64) -> Vec<u64> {
    let count = calls.div_ceil(size);
    (0..count).map(|index| calls / count + u64::from(index < calls % count)).collect()
}

pub(super) struct Rounds<'a, R> {
    pub context: &'a Context<'a>,
    pub settings: &'a Settings,
    pub paces: Vec<Option<Pace>>,
    pub random: R,
}

impl<R: Rng> Rounds<'_, R> {
    /// Times rounds into `comparison` until the rule is met. `elapsed_s` reads the clock.
    pub fn run(
        &mut self,
        entrants: &mut [Entrant],
        comparison: &mut Comparison,
        elapsed_s: impl Fn() -> f64,
    ) -> Result<()> {
        let (rule, plan) = (self.settings.rule, Plan::new(&self.paces, self.settings));
        for (entrant, _) in entrants.iter_mut().zip(&self.paces).filter(|(_, pace)| pace.is_none()) {
            (0..self.settings.warmup.unwrap_or(0))
                .try_for_each(|_| entrant.act(|side| side.time(1)).map(drop))?;
        }
        let (mut schedule, start_s) = (Schedule::new(rule), elapsed_s());
        let mut disk_bytes = vec![0; entrants.len()];
        loop {
            let (rounds, spent_s) =
                (comparison.round_ends_s.len(), comparison.round_ends_s.last().copied().unwrap_or(0.0));
            if schedule.is_done(&comparison.variants, rounds, spent_s) {
                break;
            }
            self.context.go_on()?;
            let share = rule.rounds.map_or(spent_s / rule.budget_s, |wanted| rounds as f64 / wanted as f64);
            self.context.observer.progress(&format!("round {}", rounds + 1), Some(share.min(1.0)));
            let outcome = self.round(entrants, &plan, comparison, &mut disk_bytes);
            entrants.iter_mut().for_each(|entrant| entrant.side.close());
            outcome?;
            comparison.round_ends_s.push(elapsed_s() - start_s);
        }
        for (variant, bytes) in comparison.variants.iter_mut().zip(disk_bytes) {
            variant.resources.disk_read_bytes =
                bytes.checked_div(calls(variant)).filter(|_| self.settings.disk);
        }
        Ok(())
    }

    fn round(
        &mut self,
        entrants: &mut [Entrant],
        plan: &Plan,
        comparison: &mut Comparison,
        disk_bytes: &mut [u64],
    ) -> Result<()> {
        let round = comparison.round_ends_s.len();
        let mut order: Vec<usize> = (0..entrants.len()).collect();
        order.shuffle(&mut self.random);
        order.iter().try_for_each(|&index| entrants[index].act(|side| side.open()))?;
        order.iter().try_for_each(|&index| entrants[index].act(|side| side.ready()))?;
        for &index in &order {
            for calls in self.warm_up(index, plan) {
                entrants[index].act(|side| side.time(calls))?;
            }
        }
        let sizes: Vec<_> =
            (0..entrants.len()).map(|side| plan.batches(side, round, self.settings.round_calls)).collect();
        for turn in 0..sizes.iter().map(Vec::len).max().unwrap_or(0) {
            order.shuffle(&mut self.random);
            for &index in &order {
                let Some(&calls) = sizes[index].get(turn) else { continue };
                let timed = entrants[index].act(|side| side.time(calls))?;
                comparison.variants[index].batches.push(Batch { round: round as u32, ..timed.batch });
                disk_bytes[index] += timed.disk_bytes;
            }
        }
        Ok(())
    }

    /// The batches that warm a side's fresh worker.
    fn warm_up(&self, side: usize, plan: &Plan) -> Vec<u64> {
        let size = plan.batch_calls[side];
        match (self.paces[side], self.settings.warmup) {
            (None, _) => Vec::new(),
            (_, Some(calls)) => split(calls, size),
            (Some(pace), None) if pace.call_s + pace.overhead_s > 0.1 => vec![1],
            _ => vec![1, size],
        }
    }
}

#[cfg(test)]
mod tests;
