//! Judges the threads of a dump as a report would.

use rustc_hash::{FxHashMap, FxHashSet};

use super::billing;
use crate::model::{
    Activity, Cost, Dump, Metric, ProcessId, Profile, ProfileBuilder, ThreadState, Track, TrackId, TrackKind,
    Wait,
};

/// The process and the id of those that would be idle in a recording in which nothing moved.
pub fn idle_threads(Dump { code, processes, .. }: &Dump) -> FxHashSet<(ProcessId, u32)> {
    const LENGTH_NS: u64 = 1_000_000_000;
    let blockers: FxHashMap<_, _> = code.waits.iter().map(|wait| (wait.stack, wait.on)).collect();
    let mut builder = ProfileBuilder::new(Profile {
        was_attached: true,
        wall_s: None,
        measured: [Metric::Cpu, Metric::Wait, Metric::Await].into_iter().collect(),
        tracks: Vec::new(),
        activities: Vec::new(),
        waits: Vec::new(),
        ..code.clone()
    });
    let dumped =
        || processes.iter().flat_map(|process| process.threads.iter().map(|thread| (process.id, thread)));
    for (thread, (process, seen)) in (0..).zip(dumped()) {
        let row = Track { process, tid: Some(seen.tid), was_left_running: true, ..Track::default() };
        builder.profile.tracks.push(row);
        let metric = if seen.state == ThreadState::Waiting { Metric::Wait } else { Metric::Cpu };
        let cost = Cost::of(metric, LENGTH_NS);
        builder.add_at(Activity { track: thread, stack: seen.stack, labels: None, cost }, 0..LENGTH_NS);
        if let Some((&stack, &on)) = seen.stack.and_then(|stack| blockers.get_key_value(&stack)) {
            builder.add_wait(Wait { track: thread, stack, on, visits: 0, role: None });
        }
    }
    for process in processes.iter().filter(|process| !process.tasks.is_empty()) {
        let (thread, cost) = (builder.profile.tracks.len() as TrackId, Cost::of(Metric::Await, LENGTH_NS));
        builder.profile.tracks.push(Track {
            process: process.id,
            kind: TrackKind::Tasks,
            ..Track::default()
        });
        builder.add_at(Activity { track: thread, stack: None, labels: None, cost }, 0..LENGTH_NS);
    }
    let mut profile = builder.finish();
    billing::judge_waits(&mut profile);
    let is_idle = |wait: &Option<&Wait>| wait.and_then(|wait| wait.role).is_some_and(|role| role.is_idle());
    let judged = dumped()
        .zip(profile.waits_of_activities())
        .filter(|((_, it), _)| it.request.is_none() && it.statement.is_none());
    judged.filter(|(_, wait)| is_idle(wait)).map(|((process, thread), _)| (process, thread.tid)).collect()
}
