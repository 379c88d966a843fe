//! Keeps false alarms rare for a suite as a whole: what looks like a change counts only if fresh rounds show it too.

use super::comparison::{Rule, fails_gate};
use crate::model::comparison::{Batch, Comparison, Judgement, Ratio, Verdict};
use crate::model::suite::{Benchmark, Check, Status};

/// For a benchmark that stays too close to the gate to tell.
pub const MOST_MEASUREMENTS: u32 = 12;
/// About how often one measurement of unchanged code gives an alarm, and how often a whole suite may.
const ONE_ALARM: f64 = 0.02;
const SUITE_ALARM: f64 = 0.02;
/// A typical round that is this much slower is looked into, however wide the interval.
const LEAST_SUSPICIOUS: f64 = 0.04;

impl Check {
    /// No benchmark was timed or found unaffected, so that the check has shown nothing.
    pub fn has_compared_nothing(&self) -> bool {
        self.benchmarks.iter().all(|row| matches!(row.status, Status::Failed | Status::New | Status::Removed))
    }
}

impl Benchmark {
    /// The base has it too, but cannot run it.
    pub fn fails_in_base(&self) -> bool {
        self.status == Status::New && self.detail.is_some()
    }
}

/// The measurements of one benchmark so far.
#[derive(Default)]
pub struct Inquiry {
    pub rule: Rule,
    /// How many in a row must bear a suspicion out.
    needed: u32,
    borne_out: u32,
    suspicion: Verdict,
    /// The rounds after the first measurement, which chance did not pick out.
    fresh: Comparison,
    pub measurements: u32,
    /// All rounds, with the verdict so far.
    pub all: Comparison,
    pub fails_gate: bool,
}

impl Inquiry {
    /// For one of this many benchmarks that are timed.
    pub fn new(rule: Rule, benchmarks: usize) -> Self {
        let is_enough =
            |&count: &u32| benchmarks as f64 * ONE_ALARM.powi(1 + count as i32) <= SUITE_ALARM * 1.001;
        Self { rule, needed: (1..).find(is_enough).unwrap_or(1), ..Self::default() }
    }

    /// Takes a measurement, and says whether that settles it.
    pub fn take(&mut self, measured: &Comparison) -> bool {
        self.measurements += 1;
        let (verdict, ratio) = self.rule.add_rounds(&mut self.all, measured);
        let gate = self.rule.gate.unwrap_or_default();
        let fails = self.rule.gate.is_some() && fails_gate(&ratio, gate);
        let may_fail = ratio.typical > 1.0 + gate.max(LEAST_SUSPICIOUS);
        if self.measurements == 1 {
            let is_vague = ratio.typical > 1.0
                && ratio.interval.is_some_and(|(_, high)| high > 1.0 + 2.0 * gate.max(LEAST_SUSPICIOUS));
            self.suspicion = if fails || may_fail || is_vague { Verdict::Slower } else { verdict };
            return !matches!(self.suspicion, Verdict::Slower | Verdict::Faster);
        }
        let (fresh, fresh_ratio) = self.rule.add_rounds(&mut self.fresh, measured);
        let agrees =
            fresh == self.suspicion || self.suspicion == Verdict::Slower && fails_gate(&fresh_ratio, gate);
        self.borne_out = if agrees { self.borne_out + 1 } else { 0 };
        let is_confirmed = self.borne_out >= self.needed;
        self.fails_gate = fails && is_confirmed && self.suspicion == Verdict::Slower;
        if let Some(judgement) = &mut self.all.judgement {
            if self.fails_gate {
                (judgement.verdict, judgement.reason) = (Verdict::Slower, None);
            } else if matches!(verdict, Verdict::Slower | Verdict::Faster)
                && !(is_confirmed && verdict == self.suspicion)
            {
                let reason =
                    "Fresh rounds did not bear the difference out: raise --budget, or use a quieter machine.";
                (judgement.verdict, judgement.reason) = (Verdict::Inconclusive, Some(reason.to_owned()));
            }
        }
        let is_open = !self.fails_gate && (may_fail || agrees && !is_confirmed);
        !is_open || self.measurements >= MOST_MEASUREMENTS
    }
}

impl Rule {
    /// Adds the rounds of `more`, and judges them all.
    fn add_rounds(&self, all: &mut Comparison, more: &Comparison) -> (Verdict, Ratio) {
        let (rounds, spent_s) = (all.round_ends_s.len() as u32, all.round_ends_s.last().copied());
        if let Some(spent_s) = spent_s {
            all.round_ends_s.extend(more.round_ends_s.iter().map(|end_s| spent_s + end_s));
            for (variant, more) in all.variants.iter_mut().zip(&more.variants) {
                variant
                    .batches
                    .extend(more.batches.iter().map(|batch| Batch { round: rounds + batch.round, ..*batch }));
            }
        } else {
            all.clone_from(more);
        }
        let judgement = all.judgement.get_or_insert_with(Judgement::default);
        self.judge(judgement, &all.variants);
        (judgement.verdict, judgement.ratio.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::comparison::Variant;

    /// Twelve rounds whose ratios are spread evenly over a range.
    fn measured((low, high): (f64, f64)) -> Comparison {
        let variant = |time: &dyn Fn(f64) -> f64| {
            let batch =
                |round| Batch { round, calls: 1, wall_s: time(f64::from(round) / 11.0), ..Batch::default() };
            Variant { batches: (0..12).map(batch).collect(), ..Variant::default() }
        };
        let variants = vec![variant(&|_| 1.0), variant(&|step| low + step * (high - low))];
        Comparison { variants, round_ends_s: (1..=12).map(f64::from).collect(), ..Comparison::default() }
    }

    /// The verdict, whether it fails the gate, and how many measurements it took. The last range repeats.
    fn concluded(benchmarks: usize, ranges: &[(f64, f64)]) -> (Verdict, bool, u32) {
        let mut inquiry = Inquiry::new(Rule { gate: Some(0.05), ..Rule::default() }, benchmarks);
        let mut endless = ranges.iter().chain(ranges.last().into_iter().cycle());
        endless.find(|&&range| inquiry.take(&measured(range)));
        (inquiry.all.judgement.unwrap().verdict, inquiry.fails_gate, inquiry.measurements)
    }

    #[test]
    fn only_what_fresh_rounds_show_too_counts() {
        let (slow, level, fast) = ((1.08, 1.12), (0.94, 1.06), (0.9, 0.95));
        assert_eq!(concluded(50, &[level]), (Verdict::Inconclusive, false, 1));
        assert_eq!(concluded(50, &[slow]), (Verdict::Slower, true, 2));
        assert_eq!(concluded(51, &[slow]), (Verdict::Slower, true, 3));
        assert_eq!(concluded(50, &[fast]), (Verdict::Faster, false, 2));
        assert_eq!(concluded(50, &[(1.02, 1.04)]), (Verdict::Slower, false, 2));
        for first in [slow, (2.0, 3.0), fast] {
            assert!(matches!(concluded(50, &[first, level]), (Verdict::Inconclusive, false, _)), "{first:?}");
        }
    }

    #[test]
    fn a_noisy_slowdown_is_measured_until_it_shows() {
        let noisy = concluded(50, &[(0.9, 1.35)]);
        assert!(matches!(noisy, (Verdict::Slower, true, 3..MOST_MEASUREMENTS)), "{noisy:?}");
        assert_eq!(concluded(50, &[(1.0, 1.11)]), (Verdict::Slower, false, MOST_MEASUREMENTS));
    }
}
