//! The ratio of two variants' times, from paired rounds.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::summary::{round_totals, round_wall_s, sorted};
use crate::model::comparison::{Ratio, Variant};

/// With fewer rounds, even a clean sweep is likelier than 1% by chance.
pub const MIN_ROUNDS: usize = 8;
/// Each tail of the 99% interval.
const TAIL: f64 = 0.005;
/// Beyond this the normal approximation to Wilcoxon's statistic is used.
const EXACT_ROUNDS: usize = 50;

/// `other` over `base`, or nothing without a round.
pub fn ratio(base: &Variant, other: &Variant) -> Option<Ratio> {
    let pairs = round_wall_s(base).into_iter().zip(round_wall_s(other));
    let logs = sorted(pairs.map(|(base, other)| (other / base).ln()));
    if logs.is_empty() {
        return None;
    }
    let (typical, interval) = hodges_lehmann(&logs);
    let (total, total_interval) = total_ratio(base, other);
    let interval = interval.map(|(low, high)| (low.exp(), high.exp()));
    Some(Ratio { typical: typical.exp(), interval, total, total_interval })
}

/// The median of the means of all pairs, and Wilcoxon's interval around it.
pub(super) fn hodges_lehmann(sorted: &[f64]) -> (f64, Option<(f64, f64)>) {
    let pairs = sorted.len() * (sorted.len() + 1) / 2;
    let mean = |rank| pair_mean(sorted, rank);
    let median = (mean((pairs - 1) / 2) + mean(pairs / 2)) / 2.0;
    (median, critical_value(sorted.len()).map(|cut| (mean(cut), mean(pairs - 1 - cut))))
}

/// The mean of this rank, from 0, among all pairs. It bisects, since 50,000 rounds make a billion pairs.
fn pair_mean(sorted: &[f64], rank: usize) -> f64 {
    // How many means are at most `limit`, and the greatest of them.
    let up_to = |limit: f64| {
        let (mut count, mut greatest, mut end) = (0, f64::NEG_INFINITY, sorted.len());
        for (start, &value) in sorted.iter().enumerate() {
            while end > start && (value + sorted[end - 1]) / 2.0 > limit {
                end -= 1;
            }
            if end <= start {
                break;
            }
            count += end - start;
            greatest = greatest.max((value + sorted[end - 1]) / 2.0);
        }
        (count, greatest)
    };
    let (mut low, mut high) = (sorted[0], sorted[sorted.len() - 1]);
    while high - low > 1e-12 {
        let middle = (low + high) / 2.0;
        match up_to(middle) {
            (count, greatest) if count > rank => high = greatest,
            _ => low = middle,
        }
    }
    high
}

/// The greatest signed-rank sum that chance stays at or under in at most [`TAIL`] of cases.
pub(super) fn critical_value(rounds: usize) -> Option<usize> {
    let pairs = rounds * (rounds + 1) / 2;
    if rounds > EXACT_ROUNDS {
        let deviation = (pairs as f64 * (2 * rounds + 1) as f64 / 12.0).sqrt();
        return Some((pairs as f64 / 2.0 - 0.5 + Normal::standard().inverse_cdf(TAIL) * deviation) as usize);
    }
    let mut ways = vec![0u64; pairs + 1];
    ways[0] = 1;
    for rank in 1..=rounds {
        for sum in (rank..=pairs).rev() {
            ways[sum] += ways[sum - rank];
        }
    }
    let mut so_far = 0;
    let in_tail = ways.iter().take_while(|&&count| {
        so_far += count;
        so_far as f64 <= TAIL * (1u64 << rounds) as f64
    });
    in_tail.count().checked_sub(1)
}

/// The ratio of summed times, for equal numbers of calls, and its interval by the delta method.
fn total_ratio(base: &Variant, other: &Variant) -> (f64, Option<(f64, f64)>) {
    let rounds: Vec<(f64, f64)> = round_totals(base)
        .zip(round_totals(other))
        .map(|((base_calls, base_s), (calls, other_s))| (base_s / base_calls * calls, other_s))
        .collect();
    let (base_s, other_s) =
        rounds.iter().fold((0.0, 0.0), |sums, round| (sums.0 + round.0, sums.1 + round.1));
    let count = rounds.len() as f64;
    let interval =
        StudentsT::new(0.0, 1.0, count - 1.0).ok().filter(|_| rounds.len() >= MIN_ROUNDS).map(|t| {
            let squares: f64 =
                rounds.iter().map(|round| (round.1 / other_s - round.0 / base_s).powi(2)).sum();
            let spread = (t.inverse_cdf(0.975) * (squares * count / (count - 1.0)).sqrt()).exp();
            (other_s / base_s / spread, other_s / base_s * spread)
        });
    (other_s / base_s, interval)
}
