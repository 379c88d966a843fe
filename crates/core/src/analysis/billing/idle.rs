//! Tells a thread that has nothing to do from one that is blocked on the way to a result.

use super::commands::{Commands, is_launcher};
use super::context::{Context, Contexts};
use super::signs::Signs;
use crate::analysis::threads::by_thread;
use crate::model::{Activity, Cost, Metric, Profile, Series};

/// Moves idle time from the waiting to [`Metric::Idle`].
pub fn set_aside(profile: &mut Profile, contexts: &Contexts, commands: &Commands) {
    let (threads, mut has_yours) = (by_thread(profile), vec![false; profile.processes.len()]);
    for (id, thread) in (0..).zip(&profile.threads) {
        has_yours[thread.process as usize] |= contexts.runs_yours(id);
    }
    let is_batch = commands.are_several && !has_yours.contains(&true);
    let is_idle = |activity: &Activity| {
        // Where the stack could not be read, nothing speaks for setting the wait aside.
        let Some(context @ &Context { signs, .. }) = contexts.at(activity) else { return false };
        let (thread, is_first) =
            (&profile.threads[activity.thread as usize], contexts.is_first(activity.thread));
        let only_waits_for_others =
            signs.has(Signs::CHILD) || is_launcher(&profile.processes[thread.process as usize]);
        if signs.has(Signs::SERVING) {
            true
        } else if context.call.is_some() {
            let all = threads[activity.thread as usize];
            let is_its_life = activity.cost[Metric::Wait] >= (all[Metric::Wait] + all[Metric::Cpu]) / 10 * 9;
            let is_heartbeat = thread.was_left_running
                && is_its_life
                && context.called_by == 0
                && signs.has(Signs::SLEEP.and(Signs::THREAD));
            !is_first && (signs.has(Signs::NEXT_ITEM) || is_heartbeat)
        } else if signs.has(Signs::TRANSFER) {
            false
        } else if context.has_python {
            true
        } else {
            // Unwinding may have lost the user's frames, but the first thread of their program is always in `main`.
            let is_in_yours = contexts.runs_yours(activity.thread)
                && (signs.has(Signs::SLEEP) || context.is_cut && !signs.has(Signs::THREAD));
            let is_in_main = is_first && (has_yours[thread.process as usize] || signs.has(Signs::SLEEP));
            !(is_in_yours || is_in_main || is_first && is_batch && !only_waits_for_others)
        }
    };
    let is_idle: Vec<bool> = profile.activities.iter().map(is_idle).collect();

    for (activity, _) in profile.activities.iter_mut().zip(&is_idle).filter(|(_, is_idle)| **is_idle) {
        let idle = Cost::of(Metric::Idle, activity.cost[Metric::Wait]);
        Metric::WAITING.into_iter().for_each(|metric| activity.cost[metric] = 0);
        activity.cost += idle;
    }
    for piece in profile.slices.iter_mut().flat_map(|slices| &mut slices.pieces) {
        if Metric::WAITING.map(Series::Activity).contains(&piece.series) && is_idle[piece.row as usize] {
            piece.series = Series::Activity(Metric::Idle);
        }
    }
    profile.measured.set([Metric::Idle], profile.measured.has(Metric::Wait));
}
