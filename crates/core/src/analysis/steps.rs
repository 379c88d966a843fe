//! Cuts a run into equal steps, to see what happened at the same time.

use std::hash::Hash;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::model::{Metric, Profile, Series};

const MOST_STEPS: u64 = 64;
/// A damaged file may give any length.
const LATEST_NS: u64 = 1 << 62;

/// A profile without times is one step.
pub struct Steps<'a> {
    profile: &'a Profile,
    start_ns: u64,
    pub length_ns: u64,
    pub count: usize,
}

impl<'a> Steps<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        let [start_ns, end_ns] =
            [profile.span().from_s, profile.span().to_s].map(|time_s| ((time_s * 1e9) as u64).min(LATEST_NS));
        Self::over(profile, start_ns..end_ns)
    }

    pub fn over(profile: &'a Profile, span: Range<u64>) -> Self {
        let count = if profile.slices.is_some() { MOST_STEPS } else { 1 };
        let length_ns = (span.end.saturating_sub(span.start) / count).max(1);
        Self { profile, start_ns: span.start, length_ns, count: count as usize }
    }

    /// The time in each step, by the key of each activity's index. A metric does not include its parts here.
    pub fn times<K: Eq + Hash>(
        &self,
        metrics: &[Metric],
        key: impl Fn(usize) -> Option<K>,
    ) -> FxHashMap<K, Vec<u64>> {
        let mut times = FxHashMap::<K, Vec<u64>>::default();
        let Some(slices) = &self.profile.slices else {
            for (row, activity) in self.profile.activities.iter().enumerate() {
                let time_ns: u64 = metrics.iter().map(|&metric| activity.cost.exclusive(metric)).sum();
                key(row)
                    .into_iter()
                    .for_each(|key| times.entry(key).or_insert_with(|| vec![0])[0] += time_ns);
            }
            return times;
        };
        let step = |time_ns: u64| {
            (time_ns.saturating_sub(self.start_ns) / self.length_ns).min(self.count as u64 - 1)
        };
        for piece in &slices.pieces {
            let is_wanted = matches!(piece.series, Series::Activity(metric) if metrics.contains(&metric));
            let Some(key) = is_wanted.then(|| key(piece.row as usize)).flatten() else { continue };
            let sums = times.entry(key).or_insert_with(|| vec![0; self.count]);
            for step in step(piece.start_ns)..=step(piece.end_ns) {
                let from_ns = self.start_ns + step * self.length_ns;
                sums[step as usize] += piece.within(&(from_ns..from_ns + self.length_ns));
            }
        }
        times
    }
}
