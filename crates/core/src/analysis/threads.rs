//! Time by thread.

use serde::Serialize;

use super::tree::{Cost, seconds};
use crate::model::{Metric, Profile, TrackId, TrackKind};

#[derive(Serialize)]
pub struct ThreadRow<'a> {
    #[serde(skip)]
    pub id: TrackId,
    #[serde(skip)]
    pub cost: Cost,
    pub name: &'a str,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub cpu_s: Option<f64>,
    pub wait_s: Option<f64>,
    pub idle_s: Option<f64>,
    pub queued_s: Option<f64>,
}

pub fn by_thread(profile: &Profile) -> Vec<Cost> {
    let mut threads = vec![Cost::default(); profile.tracks.len()];
    profile.activities.iter().for_each(|activity| threads[activity.track as usize] += &activity.cost);
    threads
}

/// The threads of a billed profile that have any time, with the most CPU time first.
pub fn rows(profile: &Profile) -> Vec<ThreadRow<'_>> {
    let mut rows: Vec<_> = ((0..).zip(&profile.tracks).zip(by_thread(profile)))
        .filter(|((_, track), cost)| track.kind == TrackKind::Thread && !cost.is_zero())
        .map(|((id, thread), cost)| {
            let [cpu_s, wait_s, idle_s, queued_s] = [Metric::Cpu, Metric::Wait, Metric::Idle, Metric::Queued]
                .map(|metric| profile.measured.has(metric).then(|| seconds(cost[metric])));
            let pid = profile.processes[thread.process as usize].pid;
            ThreadRow { id, cost, name: &thread.name, pid, tid: thread.tid, cpu_s, wait_s, idle_s, queued_s }
        })
        .collect();
    rows.sort_by_key(|row| {
        std::cmp::Reverse((row.cost.size(profile), row.cost[Metric::Wait], row.cost[Metric::Idle]))
    });
    rows
}
