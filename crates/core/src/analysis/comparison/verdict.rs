//! When to stop, and what to conclude.

use super::estimate::{MIN_ROUNDS, ratio};
use super::guards::has_slow_tail;
use super::summary::calls;
use crate::model::comparison::{Judgement, Kind, Ratio, Variant, Verdict};
use crate::wording::units;

/// Shares of the budget at which the rounds are examined. Every further look would add false alarms.
const LOOKS: [f64; 4] = [0.125, 0.25, 0.5, 1.0];
/// An early stop needs this many calls, so that a call which is slow once in 50 has most likely been seen.
const EARLY_CALLS: u64 = 200;

/// Differences are shares of one.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub kind: Kind,
    pub budget_s: f64,
    pub margin: f64,
    /// The slowdown that fails the run.
    pub gate: Option<f64>,
    /// A fixed number of rounds, in place of the budget.
    pub rounds: Option<usize>,
}

/// That of `tare compare`.
impl Default for Rule {
    fn default() -> Self {
        Self { kind: Kind::Comparison, budget_s: 30.0, margin: 0.02, gate: None, rounds: None }
    }
}

impl Rule {
    /// Completes the judgement of A, B and perhaps a reference, once timing is over.
    pub fn judge(&self, judgement: &mut Judgement, variants: &[Variant]) {
        let [a, b, reference @ ..] = variants else { return };
        judgement.ratio = ratio(a, b);
        judgement.reference_ratio = reference.first().and_then(|reference| ratio(a, reference));
        (judgement.verdict, judgement.reason) =
            judgement.ratio.map(|ratio| self.conclude([a, b], &ratio)).unwrap_or_default();
    }

    /// The verdict once timing is over, and the reason if it is inconclusive.
    pub fn conclude(&self, [a, b]: [&Variant; 2], ratio: &Ratio) -> (Verdict, Option<String>) {
        let undecided = |reason: String| (Verdict::Inconclusive, Some(reason));
        let Some((low, high)) = ratio.interval else {
            return undecided(format!("A verdict takes at least {MIN_ROUNDS} rounds: raise --runs."));
        };
        // A winner with slow calls of its own may have been lucky to meet few of them.
        let (total_low, total_high) = ratio.total_interval.unwrap_or((ratio.total, ratio.total));
        let at_most = if has_slow_tail(b, a) { total_high } else { ratio.total };
        let at_least = if has_slow_tail(a, b) { total_low } else { ratio.total };
        if self.is_within_margin(ratio) {
            (Verdict::Same, None)
        } else if high.max(at_most) < 1.0 {
            (Verdict::Faster, None)
        } else if low.min(at_least) > 1.0 {
            (Verdict::Slower, None)
        } else if high < 1.0 || low > 1.0 {
            let (typical, total) = (units::times(ratio.typical), units::times(ratio.total));
            undecided(format!(
                "B takes {typical} the time of A in a typical round, but {total} in all: a few slow calls may outweigh \
                 the rest. A larger --budget shows whether they belong to the code or to the machine."
            ))
        } else {
            let remedy = if self.rounds.is_some() { "--runs" } else { "--budget" };
            undecided(format!(
                "The noise is too large to show either a difference or agreement within {}: raise {remedy} or \
                 --margin, or use a quieter machine.",
                units::percent(self.margin)
            ))
        }
    }

    fn is_within_margin(&self, ratio: &Ratio) -> bool {
        let inside = |value: f64| value.ln().abs() <= self.margin.ln_1p();
        ratio.interval.is_some_and(|(low, high)| inside(low) && inside(high) && inside(ratio.total))
    }

    /// Whether more rounds could hardly change the verdict or the gate.
    fn is_settled(&self, ratio: &Ratio) -> bool {
        let Some(((low, high), (total_low, total_high))) = ratio.interval.zip(ratio.total_interval) else {
            return false;
        };
        let edge = 1.0 + self.margin;
        let faster = high.max(ratio.total) < 1.0 / edge && total_high < 1.0;
        let slower = low.min(ratio.total) > edge && total_low > 1.0;
        let straddles_gate = self.gate.is_some_and(|gate| (low..=high).contains(&(1.0 + gate)));
        (faster || slower || self.is_within_margin(ratio)) && !straddles_gate
    }

    /// A benchmark has no verdict: it is done when each variant's own time is known to within the margin.
    fn is_precise(&self, variant: &Variant) -> bool {
        let mut unit = variant.clone();
        unit.batches.iter_mut().for_each(|batch| batch.wall_s = batch.calls as f64);
        let interval = ratio(&unit, variant).and_then(|time| time.interval);
        interval.is_some_and(|(low, high)| high / low <= (1.0 + self.margin).powi(2))
    }
}

/// Applies a rule to rounds as they come in.
#[derive(Clone, Debug)]
pub struct Schedule {
    rule: Rule,
    looks_taken: usize,
}

impl Schedule {
    pub fn new(rule: Rule) -> Self {
        Self { rule, looks_taken: 0 }
    }

    /// To be asked after each round.
    pub fn is_done(&mut self, variants: &[Variant], rounds: usize, elapsed_s: f64) -> bool {
        let rule = self.rule;
        if let Some(wanted) = rule.rounds {
            return rounds >= wanted;
        }
        let due = LOOKS.iter().filter(|&&share| elapsed_s >= share * rule.budget_s).count();
        if rounds < MIN_ROUNDS || due == self.looks_taken {
            return false;
        }
        self.looks_taken = due;
        if due == LOOKS.len() {
            return true;
        }
        variants.iter().all(|variant| calls(variant) >= EARLY_CALLS)
            && match (rule.kind, variants) {
                (Kind::Comparison, [a, b, ..]) => ratio(a, b).is_some_and(|ratio| rule.is_settled(&ratio)),
                _ => variants.iter().all(|variant| rule.is_precise(variant)),
            }
    }
}

/// Whether B is shown to be slower by more than `gate`: in a typical round, or in all.
pub fn fails_gate(ratio: &Ratio, gate: f64) -> bool {
    let beyond = |interval: Option<(f64, f64)>| interval.is_some_and(|(low, _)| low > 1.0 + gate);
    // The total's interval is the laxer one, and alone it would fail identical work too often at a gate of 0.
    let total_is_clear = ratio.total_interval.is_some_and(|(low, _)| low * low / ratio.total > 1.0);
    (beyond(ratio.interval) && ratio.total > 1.0) || (beyond(ratio.total_interval) && total_is_clear)
}

/// (A − B) / (A − R), where the reference is shown to be faster than A.
pub fn gap_closed(judgement: &Judgement) -> Option<f64> {
    let (ratio, reference) = judgement.ratio.zip(judgement.reference_ratio)?;
    let at_most = reference.interval.map_or(reference.typical * (1.0 + judgement.margin), |(_, high)| high);
    (at_most.max(reference.typical) < 1.0).then(|| (1.0 - ratio.typical) / (1.0 - reference.typical))
}
