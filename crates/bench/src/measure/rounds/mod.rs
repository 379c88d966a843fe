//! The timed rounds.

mod plan;
#[cfg(test)]
mod tests;

use std::time::Instant;

use plan::{Plan, split};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use tare_core::analysis::comparison::{MIN_ROUNDS, Schedule, calls};
use tare_core::model::comparison::{Batch, Comparison, Variant};
use tare_core::model::resource::Resource;

use super::settings::Settings;
use crate::error::Result;
use crate::process::Context;
use crate::side::{Calibration, NamedSide, Timed};

/// Times one round at a time. Only the time inside its steps counts against the budget.
pub(crate) struct Stepper {
    settings: Settings,
    calibrations: Vec<Option<Calibration>>,
    plan: Plan,
    schedule: Schedule,
    random: SmallRng,
    disk_bytes: Vec<u64>,
}

impl Stepper {
    pub fn new(settings: &Settings, calibrations: Vec<Option<Calibration>>) -> Self {
        Self {
            settings: settings.clone(),
            plan: Plan::new(&calibrations, settings),
            schedule: Schedule::new(settings.rule),
            random: SmallRng::from_os_rng(),
            disk_bytes: vec![0; calibrations.len()],
            calibrations,
        }
    }

    /// Adds a round to `comparison`, whole or not at all. True once the rule is met.
    pub fn step(
        &mut self,
        context: &Context,
        sides: &mut [NamedSide],
        comparison: &mut Comparison,
    ) -> Result<bool> {
        let start = Instant::now();
        self.step_by(context, sides, comparison, || start.elapsed().as_secs_f64())
    }

    fn step_by(
        &mut self,
        context: &Context,
        sides: &mut [NamedSide],
        comparison: &mut Comparison,
        clock_s: impl Fn() -> f64,
    ) -> Result<bool> {
        context.go_on()?;
        let round = comparison.round_ends_s.len();
        if round == 0 {
            for (side, _) in
                sides.iter_mut().zip(&self.calibrations).filter(|(_, calibration)| calibration.is_none())
            {
                (0..self.settings.warmup.unwrap_or(0))
                    .try_for_each(|_| side.act(|side| side.time(1)).map(drop))?;
            }
        }
        let start_s = clock_s();
        let outcome = self.round(sides, round);
        sides.iter_mut().for_each(|side| side.inner.close());
        for (index, timed) in outcome? {
            let variant = &mut comparison.variants[index];
            if timed.exit_code != 0 {
                variant.exit_codes.resize(variant.batches.len(), 0);
                variant.exit_codes.push(timed.exit_code);
            }
            variant.batches.push(Batch { round: round as u32, ..timed.batch });
            self.disk_bytes[index] += timed.disk_bytes;
        }
        if self.settings.disk {
            for (variant, bytes) in comparison.variants.iter_mut().zip(&self.disk_bytes) {
                variant.resources[Resource::DiskRead] = bytes.checked_div(calls(variant));
            }
        }
        let spent_s = comparison.round_ends_s.last().unwrap_or(&0.0) + clock_s() - start_s;
        comparison.round_ends_s.push(spent_s);
        Ok(self.is_done(&comparison.variants, round + 1, spent_s))
    }

    fn is_done(&mut self, variants: &[Variant], rounds: usize, spent_s: f64) -> bool {
        let Settings { rule, least_rounds, most_rounds, .. } = self.settings;
        match least_rounds {
            _ if most_rounds.is_some_and(|most| rounds >= most) => true,
            Some(least) if rounds < least => false,
            Some(_) if spent_s >= rule.budget_s => true,
            _ => self.schedule.is_done(variants, rounds, spent_s),
        }
    }

    /// The share of the comparison that is done, if it does not stop early.
    pub fn share(&self, comparison: &Comparison) -> f64 {
        let Settings { rule, least_rounds, most_rounds, .. } = self.settings;
        let of = |wanted: usize| comparison.round_ends_s.len() as f64 / wanted as f64;
        let of_budget = comparison.round_ends_s.last().unwrap_or(&0.0) / rule.budget_s;
        let share = of_budget.min(of(least_rounds.unwrap_or(MIN_ROUNDS))).max(most_rounds.map_or(0.0, of));
        rule.rounds.map_or(share, of).min(1.0)
    }

    /// The timed batches in their order, each with its side.
    fn round(&mut self, sides: &mut [NamedSide], round: usize) -> Result<Vec<(usize, Timed)>> {
        let mut order: Vec<usize> = (0..sides.len()).collect();
        order.shuffle(&mut self.random);
        order.iter().try_for_each(|&index| sides[index].act(|side| side.open()))?;
        order.iter().try_for_each(|&index| sides[index].act(|side| side.ready()))?;
        for &index in &order {
            for calls in self.warm_up(index) {
                sides[index].act(|side| side.time(calls))?;
            }
        }
        let sizes: Vec<_> =
            (0..sides.len()).map(|side| self.plan.batches(side, round, self.settings.round_calls)).collect();
        let mut batches = Vec::new();
        for turn in 0..sizes.iter().map(Vec::len).max().unwrap_or(0) {
            order.shuffle(&mut self.random);
            for &index in &order {
                let Some(&calls) = sizes[index].get(turn) else { continue };
                batches.push((index, sides[index].act(|side| side.time(calls))?));
            }
        }
        Ok(batches)
    }

    /// The batches that warm a side's fresh worker.
    fn warm_up(&self, side: usize) -> Vec<u64> {
        let size = self.plan.batch_calls[side];
        match (self.calibrations[side], self.settings.warmup) {
            (None, _) => Vec::new(),
            (_, Some(calls)) => split(calls, size),
            (Some(calibration), None) if calibration.call_s + calibration.overhead_s > 0.1 => vec![1],
            _ => vec![1, size],
        }
    }
}
