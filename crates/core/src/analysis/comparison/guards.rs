//! Warnings that follow from the times alone.

use super::estimate::MIN_ROUNDS;
use super::label::label;
use super::summary::{per_call_wall_s, quantile, round_wall_s, sorted, wall_summary};
use crate::model::Note;
use crate::model::comparison::{Comparison, Kind, Ratio, Variant};
use crate::wording::units;

/// A smaller change in speed during a run is not worth a warning.
const DRIFT: f64 = 0.10;
/// A batch that takes this many times the median is a slow one.
const SLOW: f64 = 2.0;

pub fn timing_warnings(comparison: &Comparison) -> Vec<Note> {
    let slow_calls = comparison.ratio().and_then(|ratio| rare_slow_calls(&comparison.variants, &ratio));
    slow_calls.into_iter().chain(drift_warning(comparison)).collect()
}

/// By what share all variants together were slower in the last third of the rounds than in the first.
pub fn drift(comparison: &Comparison) -> Option<f64> {
    thirds(comparison).map(|(first, last)| (quantile(&last, 0.5) - quantile(&first, 0.5)).exp_m1())
}

/// The mean log time of each round, sorted, for the first and the last third.
fn thirds(comparison: &Comparison) -> Option<(Vec<f64>, Vec<f64>)> {
    let rounds = comparison.round_ends_s.len();
    let mut levels = vec![0.0; rounds];
    for variant in &comparison.variants {
        for (level, wall_s) in levels.iter_mut().zip(round_wall_s(variant)) {
            *level += wall_s.ln() / comparison.variants.len() as f64;
        }
    }
    let third = |levels: &[f64]| sorted(levels.iter().copied());
    (rounds >= MIN_ROUNDS).then(|| (third(&levels[..rounds.div_ceil(3)]), third(&levels[rounds * 2 / 3..])))
}

fn drift_warning(comparison: &Comparison) -> Option<Note> {
    let change = drift(comparison).filter(|change| change.ln_1p().abs() > DRIFT.ln_1p())?;
    let (first, last) = thirds(comparison)?;
    let (fast, slow) = if change > 0.0 { (first, last) } else { (last, first) };
    (quantile(&fast, 0.75) < quantile(&slow, 0.25)).then(|| {
        let message = format!(
            "Calls took {} {} time at the end than at the start. Paired rounds keep that out of the ratio, but not \
             out of the times. If no other program was the cause, reset what builds up with --prepare.",
            units::percent(change.abs()),
            if change > 0.0 { "more" } else { "less" },
        );
        Note::new("drift", message)
    })
}

/// A variant's slow batches.
struct Tail {
    count: usize,
    /// The share of all time that they took beyond the median.
    excess: f64,
    median_s: f64,
    max_s: f64,
}

fn tail(variant: &Variant) -> Option<Tail> {
    let summary = wall_summary(variant)?;
    let times = per_call_wall_s(variant);
    let slow = || times.iter().filter(|&&time| time > SLOW * summary.median);
    let excess = slow().map(|time| time - summary.median).sum::<f64>() / times.iter().sum::<f64>();
    Some(Tail { count: slow().count(), excess, median_s: summary.median, max_s: summary.max })
}

/// Whether slow calls cost `own` far more than `other`. A busy machine gives both sides some.
pub(super) fn has_slow_tail(own: &Variant, other: &Variant) -> bool {
    tail(own).zip(tail(other)).is_some_and(|(own, other)| own.excess > 2.0 * other.excess + 0.04)
}

fn rare_slow_calls(variants: &[Variant], ratio: &Ratio) -> Option<Note> {
    let tails = [tail(variants.first()?)?, tail(variants.get(1)?)?];
    let usual = tails[1].median_s / tails[0].median_s;
    let side = (0..2).find(|&side| has_slow_tail(&variants[side], &variants[1 - side]))?;
    // One mildly slow call is more likely the scheduler's doing.
    let own = Some(&tails[side]).filter(|own| own.count > 2 || own.max_s > 2.0 * SLOW * own.median_s)?;
    let reverses = [usual, ratio.typical].iter().any(|&usual| (usual < 1.0) != (ratio.total < 1.0));
    let disagreement = (ratio.total / usual).ln().abs();
    // Stalls of the same length weigh more on the faster side, and are still not its own.
    let stall_s = |tail: &Tail| tail.max_s - tail.median_s;
    let stands_out = disagreement > 0.08 && stall_s(own) > 2.0 * stall_s(&tails[1 - side]);
    (stands_out || (reverses && disagreement > 0.04)).then(|| {
        let message = format!(
            "{} is now and then very slow: {} of {} timings took over twice the median of {}, up to {}. B takes {} \
             the time of A in a median call, and {} in all. Go by the total if throughput matters; raise \
             --budget or --round-calls to see more of the slow calls.",
            label(Kind::Comparison, side),
            units::count(own.count as u64),
            units::count(variants[side].batches.len() as u64),
            units::seconds(own.median_s),
            units::seconds(own.max_s),
            units::times(usual),
            units::times(ratio.total),
        );
        Note::new("rare_slow_calls", message)
    })
}
