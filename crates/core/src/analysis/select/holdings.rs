//! The memory that was held in a window, and that which was allocated in it and lived on.

use std::ops::Range;

use crate::model::{Cost, Metric, Note, Profile, Usage, part};

/// A run that counted has no figure for its cost, so with one the memory is a second run's.
pub fn caveat(profile: &Profile) -> Option<Note> {
    let message = "Which memory belongs to this window is only estimated: it is the counting run's, whose phases may have \
                   been slowed unevenly. For memory at its true times, record with --leaks.";
    (profile.holdings.is_some() && profile.overhead.is_some())
        .then(|| Note::new("window_approximate", message))
}

/// Expects the usage of the whole run to be gone.
pub fn keep(profile: &mut Profile, window: &Range<u64>) {
    let Some(holdings) = &mut profile.holdings else { return };
    let step_ns = holdings.step_ns;
    let start_ns = |step: u32| u64::from(step) * step_ns;
    // In a profile that is a window already, the steps at its edges have been cut.
    let covered = profile
        .selected
        .window
        .map_or(0..u64::MAX, |old| (old.from_s * 1e9).round() as u64..(old.to_s * 1e9).round() as u64);
    for row in &mut holdings.rows {
        let begun = row.held.partition_point(|point| start_ns(point.0) <= window.start);
        row.held.drain(..begun.saturating_sub(1));
        row.held.retain(|point| start_ns(point.0) < window.end);
        for (step, bytes) in &mut row.survivors {
            let [from_ns, to_ns] = [start_ns(*step), start_ns(*step) + step_ns]
                .map(|edge| edge.max(covered.start).min(covered.end));
            let before = |time_ns: u64| part(*bytes, time_ns.saturating_sub(from_ns), to_ns - from_ns);
            *bytes = before(window.end) - before(window.start);
        }
        let cost = Cost::of(Metric::Live, row.survivors.iter().map(|point| point.1).sum());
        profile.usage.extend((!cost.is_zero()).then_some(Usage {
            process: row.process,
            stack: row.stack,
            cost,
        }));
    }
    profile.measured.set([Metric::Live], true);
}
