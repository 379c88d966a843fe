//! Finds the times at which all threads wait for each other, so that no job can come.

use rustc_hash::FxHashSet;

use super::cause::Cause;
use super::{Scene, Spot, widen};
use crate::analysis::steps::Steps;
use crate::model::{Blocker, Metric, StackId, TrackId};

/// Several of the reader's looks, so that it is no handover.
const LEAST_NS: u64 = 200_000_000;

/// Of the waits that may be for a next job, those that last through such a time.
pub fn stuck(scene: &Scene, candidates: &[&Spot]) -> FxHashSet<(TrackId, StackId)> {
    let key = |spot: &Spot| (spot.thread, spot.recorded_stack);
    let needs_another = |spot: &&Spot| match spot.cause {
        // An event is how a program keeps itself alive, and the others may be ended from outside.
        Cause::Flag if scene.profile.is_first(spot.thread) => false,
        Cause::Message | Cause::Request | Cause::UnseenTasks(_) | Cause::Gil => false,
        Cause::Join => true,
        _ => spot.on == Blocker::Futex,
    };
    let blocked: FxHashSet<_> = scene.spots.iter().filter(needs_another).map(key).collect();
    let suspects: FxHashSet<_> =
        candidates.iter().copied().map(key).filter(|it| blocked.contains(it)).collect();
    if suspects.is_empty() {
        return suspects;
    }
    let place = |id: usize| {
        let row = &scene.recorded.activities[id];
        row.stack.map(|stack| (row.track, stack))
    };
    let mut span = 0..0;
    scene.spots.iter().for_each(|spot| widen(&mut span, &spot.span));
    let steps = Steps::over(scene.recorded, span);
    let running = steps.times(&[Metric::Cpu, Metric::Queued, Metric::GilWait], |_| Some(()));
    let outside =
        steps.times(&[Metric::Wait], |id| place(id).is_none_or(|it| !blocked.contains(&it)).then_some(()));
    let is_still = |step: usize| running.values().chain(outside.values()).all(|times| times[step] == 0);
    let waits = steps.times(&[Metric::Wait], |id| place(id).filter(|it| suspects.contains(it)));
    let still_ns =
        |times: &[u64]| (0..steps.count).filter(|&step| is_still(step)).map(|step| times[step]).sum::<u64>();
    waits.into_iter().filter(|(_, times)| still_ns(times) >= LEAST_NS).map(|(place, _)| place).collect()
}
