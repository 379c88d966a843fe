//! Keeps false alarms rare for a suite as a whole: what looks like a change counts only if a fresh measurement shows it too.

use super::comparison::{Rule, fails_gate};
use crate::model::comparison::{Judgement, Kind, Verdict};

/// A suspect is worth more time than every benchmark can have.
const BUDGET_FACTOR: f64 = 4.0;
/// About how often one measurement of unchanged code gives an alarm, and how often a whole suite may.
const ONE_ALARM: f64 = 0.02;
const SUITE_ALARM: f64 = 0.02;
/// A typical round that is this much slower is looked into, however wide the interval.
const LEAST_SUSPICIOUS: f64 = 0.04;

/// The measurements of one benchmark so far.
pub struct Inquiry {
    first_rule: Rule,
    needed: u32,
    pub measurements: u32,
    /// Whether all measurements so far were slower, or all faster.
    is_slower: Option<bool>,
}

/// What a benchmark comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conclusion {
    pub verdict: Verdict,
    pub fails_gate: bool,
}

impl Inquiry {
    /// With the margin that `tare compare` has by default.
    pub fn first_rule(budget_s: f64, gate: Option<f64>) -> Rule {
        Rule { kind: Kind::Comparison, budget_s, margin: 0.02, gate, rounds: None }
    }

    /// For one of this many benchmarks that are timed.
    pub fn new(first_rule: Rule, benchmarks: usize) -> Self {
        let is_enough =
            |&count: &u32| benchmarks as f64 * ONE_ALARM.powi(count as i32) <= SUITE_ALARM * 1.001;
        Self { first_rule, needed: (2..).find(is_enough).unwrap_or(2), measurements: 0, is_slower: None }
    }

    /// For the next measurement.
    pub fn rule(&self) -> Rule {
        let factor = if self.is_slower == Some(true) { BUDGET_FACTOR } else { 1.0 };
        Rule { budget_s: factor * self.first_rule.budget_s, ..self.first_rule }
    }

    /// Takes a measurement. Nothing if another is needed.
    pub fn take(&mut self, judgement: &Judgement) -> Option<Conclusion> {
        let gate = self.first_rule.gate;
        let fails = judgement.ratio.zip(gate).is_some_and(|(ratio, gate)| fails_gate(&ratio, gate));
        let may_fail = judgement.ratio.zip(gate).is_some_and(|(ratio, gate)| {
            let (high, beyond) = (
                ratio.interval.map_or(ratio.typical, |interval| interval.1),
                1.0 + gate.max(LEAST_SUSPICIOUS),
            );
            ratio.typical > beyond || high > beyond + gate && ratio.typical > 1.0
        });
        let is_slower = match judgement.verdict {
            _ if fails => Some(true),
            Verdict::Slower => Some(true),
            Verdict::Faster => Some(false),
            _ => (may_fail && self.measurements == 0).then_some(true),
        };
        self.measurements += 1;
        let agrees = is_slower.is_some() && self.is_slower.is_none_or(|earlier| Some(earlier) == is_slower);
        if !agrees {
            let verdict = if is_slower.is_some() { Verdict::Inconclusive } else { judgement.verdict };
            return Some(Conclusion { verdict, fails_gate: false });
        }
        self.is_slower = is_slower;
        let verdict = if fails { Verdict::Slower } else { judgement.verdict };
        (self.measurements >= self.needed).then_some(Conclusion { verdict, fails_gate: fails })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::comparison::Ratio;

    /// What measurements with these intervals come to, and how many of them it takes.
    fn concluded(benchmarks: usize, intervals: &[(f64, f64)]) -> (Verdict, bool, u32) {
        let rule = Inquiry::first_rule(5.0, Some(0.05));
        let mut inquiry = Inquiry::new(rule, benchmarks);
        let conclusion = intervals.iter().find_map(|&(low, high)| {
            let typical = (low * high).sqrt();
            let ratio = Ratio {
                typical,
                interval: Some((low, high)),
                total: typical,
                total_interval: Some((low, high)),
            };
            let verdict = match (low > 1.0, high < 1.0) {
                (true, _) => Verdict::Slower,
                (_, true) => Verdict::Faster,
                _ => Verdict::Inconclusive,
            };
            inquiry.take(&Judgement { verdict, ratio: Some(ratio), ..Judgement::default() })
        });
        let Conclusion { verdict, fails_gate } = conclusion.unwrap();
        (verdict, fails_gate, inquiry.measurements)
    }

    #[test]
    fn only_what_shows_again_counts() {
        let (slow, level, fast, vague) = ((1.08, 1.12), (0.97, 1.03), (0.9, 0.95), (0.95, 1.25));
        assert_eq!(concluded(50, &[level]), (Verdict::Inconclusive, false, 1));
        assert_eq!(concluded(50, &[slow, slow]), (Verdict::Slower, true, 2));
        assert_eq!(concluded(50, &[slow, level]), (Verdict::Inconclusive, false, 2));
        assert_eq!(concluded(50, &[fast, slow]), (Verdict::Inconclusive, false, 2));
        assert_eq!(concluded(50, &[fast, fast]), (Verdict::Faster, false, 2));
        assert_eq!(concluded(50, &[vague, slow]), (Verdict::Slower, true, 2));
        assert_eq!(concluded(50, &[slow, (1.01, 1.04)]), (Verdict::Slower, false, 2));
        assert_eq!(concluded(51, &[slow, slow, slow]), (Verdict::Slower, true, 3));
    }
}
