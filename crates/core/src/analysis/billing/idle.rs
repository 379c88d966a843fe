//! Tells a thread that has nothing to do from one that is blocked on the way to a result.

use super::commands::{Commands, is_launcher};
use super::context::{Context, Contexts};
use super::signs::Signs;
use crate::analysis::threads::by_thread;
use crate::model::{Activity, Cost, Metric, Profile, Series, Thread};

/// Moves idle time from the waiting to [`Metric::Idle`].
pub fn set_aside(profile: &mut Profile, contexts: &Contexts, commands: &Commands) {
    let (threads, mut has_yours) = (by_thread(profile), vec![false; profile.processes.len()]);
    let mut has_tasks = has_yours.clone();
    for (id, thread) in (0..).zip(&profile.threads) {
        has_tasks[thread.process as usize] |= threads[id as usize][Metric::Await] > 0;
        has_yours[thread.process as usize] |= contexts.runs_yours(id);
    }
    let is_batch = commands.are_several && !has_yours.contains(&true);
    let is_abandoned = abandoned(profile, contexts);
    let is_idle = |activity: &Activity| {
        // Where the stack could not be read, nothing speaks for setting the wait aside.
        let Some(context @ &Context { signs, .. }) = contexts.at(activity) else { return false };
        let (thread, is_first) =
            (&profile.threads[activity.thread as usize], contexts.is_first(activity.thread));
        let only_waits_for_others =
            signs.has(Signs::CHILD) || is_launcher(&profile.processes[thread.process as usize]);
        // Its tasks say what the loop waits for.
        let is_loop_at_rest =
            has_tasks[thread.process as usize] && signs.has(Signs::LOOP) && signs.has(Signs::POLL);
        if signs.has(Signs::SERVING) || is_loop_at_rest {
            true
        } else if context.call.is_some() {
            let all = threads[activity.thread as usize];
            let is_its_life = activity.cost[Metric::Wait] >= (all[Metric::Wait] + all[Metric::Cpu]) / 10 * 9;
            let is_heartbeat = is_abandoned[activity.thread as usize]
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

/// For each thread, whether it lasted until the first thread of its process was done, and was not waited for.
fn abandoned(profile: &Profile, contexts: &Contexts) -> Vec<bool> {
    /// A few of the reader's looks.
    const MARGIN_NS: u64 = 30_000_000;
    let mut ends = vec![0; profile.threads.len()];
    // When each process's first thread was last in the user's code, and when it last waited for a thread: there, and at the exit.
    let mut firsts = vec![(0, [0; 2]); profile.processes.len()];
    for piece in profile.slices.iter().flat_map(|slices| &slices.pieces) {
        let Series::Activity(metric @ (Metric::Cpu | Metric::Wait)) = piece.series else { continue };
        let activity = &profile.activities[piece.row as usize];
        ends[activity.thread as usize] = piece.end_ns.max(ends[activity.thread as usize]);
        if let Some(context) = contexts.at(activity).filter(|_| contexts.is_first(activity.thread)) {
            let (done_ns, joined_ns) =
                &mut firsts[profile.threads[activity.thread as usize].process as usize];
            let is_joining = metric == Metric::Wait && context.signs.has(Signs::THREAD);
            *done_ns = if context.call.is_some() { piece.end_ns.max(*done_ns) } else { *done_ns };
            let joined_ns = &mut joined_ns[usize::from(context.call.is_none())];
            *joined_ns = if is_joining { piece.end_ns.max(*joined_ns) } else { *joined_ns };
        }
    }
    // Python ends a daemon that wakes during the exit, so not every one is left running.
    let is_abandoned = |(thread, end_ns): (&Thread, u64)| {
        let (done_ns, [joined_ns, exit_ns]) = firsts[thread.process as usize];
        // A brief wait at the exit is for some pool's idle threads.
        let joined_ns = if exit_ns > done_ns + 5 * MARGIN_NS { exit_ns } else { joined_ns };
        done_ns > 0
            && end_ns + MARGIN_NS > done_ns
            && (thread.was_left_running || end_ns > joined_ns + MARGIN_NS)
    };
    profile.threads.iter().zip(ends).map(is_abandoned).collect()
}
