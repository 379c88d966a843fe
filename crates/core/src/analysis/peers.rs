//! How long threads and tasks waited for the other end of each socket.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Summary;
use super::awaits::{self, Kind};
use crate::model::{LabelId, Metric, PEER};

pub struct Peer<'a> {
    pub address: &'a str,
    pub wait_ns: u64,
}

/// The longest wait first. Billing has set the idle waits of threads aside, and those of tasks are left out here.
pub fn rows<'a>(summary: &Summary<'a>) -> Vec<Peer<'a>> {
    let profile = summary.profile;
    if profile.by_label(PEER).next().is_none() {
        return Vec::new();
    }
    let idle = awaits::ranked(summary).into_iter().filter(|it| it.kind == Kind::IdleOrStuck);
    let idle: FxHashSet<_> = idle.map(|it| it.line).collect();
    let mut sums = FxHashMap::<LabelId, u64>::default();
    for (id, row) in profile.by_label(PEER) {
        let is_idle =
            !profile.is_serving(row) && summary.line_of(row.stack).is_some_and(|it| idle.contains(&it));
        let awaited_ns = if is_idle { 0 } else { row.cost[Metric::Await] };
        let sum = sums.entry(id).or_default();
        *sum = sum.saturating_add(row.cost.exclusive(Metric::Wait)).saturating_add(awaited_ns);
    }
    let peer = |(id, wait_ns): (LabelId, u64)| Peer { address: &profile.labels[id as usize].name, wait_ns };
    let mut rows: Vec<_> = sums.into_iter().map(peer).filter(|peer| peer.wait_ns > 0).collect();
    rows.sort_by_key(|peer| (Reverse(peer.wait_ns), peer.address));
    rows
}
