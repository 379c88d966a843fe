//! Tells the user as early as it can that a comparison will overrun its budget.

use tare_core::analysis::comparison::MIN_ROUNDS;
use tare_core::wording::units;

use super::settings::Settings;
use crate::process::Context;
use crate::side::Calibration;

/// A shorter wait needs no notice.
const NOTICEABLE_S: f64 = 3.0;

pub(crate) struct Forecast<'a> {
    context: &'a Context<'a>,
    settings: &'a Settings,
    /// Each side's part in the shortest round.
    sides_s: Vec<Option<f64>>,
    announced_s: f64,
}

impl<'a> Forecast<'a> {
    pub fn new(context: &'a Context<'a>, settings: &'a Settings, sides: usize) -> Self {
        Self { context, settings, sides_s: vec![None; sides], announced_s: 0.0 }
    }

    pub fn saw_calibration(&mut self, side: usize, calibration: Calibration) {
        let calls = self.settings.warmup.unwrap_or(1) + self.settings.round_calls.unwrap_or(1);
        self.saw_run(
            side,
            calibration.start_s + calls as f64 * (calibration.call_s + calibration.overhead_s),
        );
    }

    /// Until it has run, another side is taken to be like those that have.
    pub fn saw_run(&mut self, side: usize, seconds: f64) {
        self.sides_s[side].get_or_insert(seconds);
        let known: Vec<f64> = self.sides_s.iter().flatten().copied().collect();
        self.saw_round(known.iter().sum::<f64>() / known.len() as f64 * self.sides_s.len() as f64);
    }

    /// Speaks again only if it was far too hopeful.
    pub fn saw_round(&mut self, round_s: f64) {
        let Settings { rule, least_rounds, most_rounds, .. } = *self.settings;
        let needed = least_rounds.unwrap_or(MIN_ROUNDS).min(most_rounds.unwrap_or(usize::MAX));
        let rounds = rule.rounds.unwrap_or(needed);
        let total_s = round_s * rounds as f64;
        if !is_overrun(total_s, rule.budget_s) || total_s < 1.5 * self.announced_s {
            return;
        }
        self.announced_s = total_s;
        let overrun = match rule.rounds {
            Some(_) => String::new(),
            None => format!(
                ", beyond the budget of {}; --runs sets another number",
                units::seconds(rule.budget_s)
            ),
        };
        self.context.observer.say(&format!(
            "a round takes about {}, so {} will take about {}{overrun}",
            units::seconds(round_s),
            units::counted(rounds as u64, "round"),
            duration(total_s),
        ));
    }
}

pub(crate) fn is_overrun(total_s: f64, budget_s: f64) -> bool {
    total_s >= NOTICEABLE_S.max(1.2 * budget_s)
}

/// A long wait, in a unit that suits it.
pub(crate) fn duration(seconds: f64) -> String {
    match seconds {
        5400.0.. => format!("{:.1} h", seconds / 3600.0),
        120.0.. => format!("{:.0} min", seconds / 60.0),
        _ => format!("{seconds:.0} s"),
    }
}
