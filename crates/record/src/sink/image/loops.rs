//! Takes in the long steps of event loops.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tare_core::model::{Cost, LONG_STEP_NS, Metric, Profile, StackId};

use super::Image;
use crate::event::Track;
use crate::sink::Common;

impl Image {
    /// The whole step goes to the stack in which most of it was spent. Time queued for a core is not the step's fault.
    pub(super) fn loop_held(
        &mut self,
        common: &mut Common,
        tid: u32,
        when: Range<u64>,
        blocked_ns: u64,
        is_continued: bool,
    ) {
        let Some(history) = self.threads.get(&tid).map(|thread| &thread.history) else { return };
        let held_ns = (when.end - when.start).saturating_sub(history.queued(&when).most_ns);
        if is_continued || held_ns >= LONG_STEP_NS / 10 * 9 {
            let stack = heaviest(&common.tables.builder.profile, history.spent(&when, |_| true));
            let cost = Cost::of(Metric::LoopHeld, held_ns.saturating_sub(blocked_ns))
                .with(Metric::LoopBlocked, blocked_ns.min(held_ns))
                .with(Metric::LongSteps, (!is_continued).into());
            self.add(common, Track::Thread(tid), (stack, None), cost, when);
        }
    }
}

/// From the root, always into the callee with the most time, so that many small stacks under one line count together.
fn heaviest(profile: &Profile, spent: Vec<(StackId, u64)>) -> Option<StackId> {
    let mut times = FxHashMap::<Option<StackId>, FxHashMap<Option<StackId>, u64>>::default();
    for (stack, time_ns) in spent {
        *times.entry(Some(stack)).or_default().entry(None).or_default() += time_ns;
        for id in profile.callers(Some(stack)) {
            *times.entry(profile.stacks[id as usize].0).or_default().entry(Some(id)).or_default() += time_ns;
        }
    }
    let next = |stack| *times.get(&stack)?.iter().max_by_key(|&(id, time_ns)| (time_ns, id))?.0;
    std::iter::successors(next(None), |&stack| next(Some(stack))).last()
}
