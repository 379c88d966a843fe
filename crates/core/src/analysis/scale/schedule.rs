//! Which values to run in the next round, if any.

use super::outlook::Outlook;
use crate::model::scale::Scale;

/// Fewer would not show the noise of runs.
const LEAST_ROUNDS: usize = 3;
const MOST_ROUNDS: usize = 100;
/// At the largest value, so that a line with a hundredth of the time has been seen.
const LEAST_SAMPLES: u64 = 500;
/// A small value has few samples, so it gets about as much time as the largest, in up to so many runs a round.
const MOST_REPEATS: f64 = 4.0;

pub struct Schedule {
    budget_s: f64,
    /// Each look at the exponents is a chance to stop on a fluke, so looks grow rarer.
    next_look: usize,
}

impl Schedule {
    pub fn new(budget_s: f64) -> Self {
        Self { budget_s, next_look: LEAST_ROUNDS }
    }

    /// Indices of values. The first round is run whatever the budget, from the smallest up.
    pub fn next_round(&mut self, scale: &Scale, spent_s: f64) -> Option<Vec<usize>> {
        let values = 0..scale.values.len();
        let Some(rounds) = scale.runs.last().map(|run| run.round + 1) else { return Some(values.collect()) };
        let runs_at = |value: usize| scale.runs.iter().filter(move |run| run.value == value);
        let wall_s =
            |value| runs_at(value).map(|run| run.wall_s).sum::<f64>() / runs_at(value).count() as f64;
        let walls_s: Vec<f64> = values.clone().map(wall_s).collect();
        // Starting a recording and reading its profile take time too.
        let extra_s =
            (spent_s - scale.runs.iter().map(|run| run.wall_s).sum::<f64>()) / scale.runs.len() as f64;
        let cost_s = |value: usize| walls_s[value] + extra_s.max(0.0);

        let repeats =
            |value| (cost_s(values.end - 1) / cost_s(value)).round().clamp(1.0, MOST_REPEATS) as usize;
        let pass = |pass: usize| values.clone().filter(move |&value| repeats(value) > pass);
        let plans: [Vec<usize>; 2] = [(0..MOST_REPEATS as usize).flat_map(pass).collect(), pass(0).collect()];
        let fits =
            |plan: &Vec<usize>| spent_s + plan.iter().map(|&it| cost_s(it)).sum::<f64>() <= self.budget_s;
        let mut plan = plans.into_iter().find(fits).filter(|_| rounds < MOST_ROUNDS)?;

        if rounds >= self.next_look
            && runs_at(values.end - 1).map(|run| run.samples).sum::<u64>() >= LEAST_SAMPLES
        {
            self.next_look = rounds + rounds.div_ceil(3);
            if Outlook::of(scale).is_settled() {
                return None;
            }
        }
        // So that a machine which slows down favours no value.
        if rounds % 2 == 1 {
            plan.reverse();
        }
        Some(plan)
    }
}
