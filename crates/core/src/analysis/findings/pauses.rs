//! How long the collector held a thread at a stretch, from runs of samples.

use rustc_hash::FxHashMap;

use crate::analysis::tree::seconds as to_seconds;
use crate::model::{Metric, Profile, Series, StackId, TrackId};
use crate::wording::units::seconds;

/// Wider slices join the samples of different collections.
const WIDEST_SLICE_NS: u64 = 4_000_000;
const LIKELY: f64 = 0.01;

/// `pauses of up to about 120 ms`. Many short collections give runs of samples too, and then it is only a bound.
pub fn longest(profile: &Profile, is_collection: impl Fn(StackId) -> bool) -> Option<String> {
    let slices = profile.slices.as_ref().filter(|slices| slices.width_ns <= WIDEST_SLICE_NS)?;
    let (mut runs, mut longest_ns) = (FxHashMap::<TrackId, u64>::default(), 0);
    let (mut collecting_ns, mut all_ns) = (0, 0);
    for piece in slices.pieces.iter().filter(|piece| piece.series == Series::Activity(Metric::Cpu)) {
        let activity = &profile.activities[piece.row as usize];
        let (run_ns, is_collection) =
            (runs.entry(activity.track).or_default(), activity.stack.is_some_and(&is_collection));
        *run_ns = if is_collection { *run_ns + piece.amount } else { 0 };
        longest_ns = longest_ns.max(*run_ns);
        (collecting_ns, all_ns) =
            (collecting_ns + piece.amount * u64::from(is_collection), all_ns + piece.amount);
    }
    let samples: u64 = profile.activities.iter().map(|row| row.cost[Metric::Samples]).sum();
    let in_a_row = longest_ns as f64 * samples as f64 / all_ns as f64;
    let by_chance = samples as f64 * (collecting_ns as f64 / all_ns as f64).powf(in_a_row);
    let length = seconds(to_seconds(longest_ns));
    Some(if by_chance < LIKELY {
        format!("pauses of up to about {length}")
    } else {
        format!("pauses of under {length}")
    })
}
