//! Findings about time off the CPU.

use rustc_hash::FxHashSet;

use super::{Finding, gain};
use crate::analysis::lines::Line;
use crate::analysis::tree::seconds as to_seconds;
use crate::analysis::{Summary, threads};
use crate::model::Metric;
use crate::wording::units::{percent, seconds, times};

/// Shorter waits are start-up and noise.
const LONG_WAIT_S: f64 = 0.1;
/// Waiting for the GIL, as a part of the CPU time.
const CONTENDED: f64 = 0.25;

pub fn mostly_waiting(summary: &Summary) -> Option<Finding> {
    let profile = summary.profile;
    // A region is open for only a part of the run.
    let wall_s = match profile.selected.regions.is_empty() {
        true => profile.wall_s,
        false => Some(summary.regions.iter().filter(|row| row.depth == 0).map(|row| row.total_s).sum()),
    };
    let wall_s = wall_s.filter(|&wall_s| wall_s > 0.0 && profile.measured.has(Metric::Wait))?;
    let ranks: FxHashSet<_> = profile.processes.iter().filter_map(|process| process.rank).collect();
    // A thread that is queued for a core has work to do.
    let busy = (summary.cpu_s()? + to_seconds(summary.tree.all[Metric::Queued]))
        / ranks.len().max(1) as f64
        / wall_s;
    let threads = threads::by_thread(profile);
    // Where queueing was not measured: on a crowded machine a busy thread also gets little CPU time, but it does not block.
    let busiest = threads.iter().max_by_key(|weight| weight[Metric::Cpu])?;
    let is_blocked =
        busiest[Metric::Wait].saturating_sub(busiest[Metric::GilWait]) > busiest[Metric::Cpu] || busy < 0.1;

    let blocked_s = |line: &Line| line.cost.wait_s() - to_seconds(line.cost[Metric::GilWait]);
    // A line that waits for other threads is not the cause, if one of those waits about as long.
    let blame = |line: &Line| {
        let expression = summary.place_by(line, Metric::Wait).expression.unwrap_or_default();
        let follows = [".join(", ".result(", ".wait(", ".map(", "queue.get("]
            .iter()
            .any(|call| expression.contains(call));
        blocked_s(line) * if follows || line.waits_for_workers { 0.25 } else { 1.0 }
    };
    let line = summary.lines.iter().max_by(|left, right| blame(left).total_cmp(&blame(right)))?;
    let waited_s: f64 = summary.lines.iter().map(blocked_s).sum();
    // `loop_blocked` has said it.
    let holds_loop = to_seconds(line.cost[Metric::LoopBlocked]) > blocked_s(line) / 2.0;
    if holds_loop || !(busy < 0.5 && is_blocked && waited_s >= LONG_WAIT_S.max(wall_s / 3.0)) {
        return None;
    }
    let longest = line.site.map(|_| {
        format!(", and {} waits {}", summary.place_by(line, Metric::Wait), seconds(blocked_s(line)))
    });
    let message = format!(
        "Mostly waiting: the CPU works for {} of the time{}. Overlapping or removing the waits {}.",
        percent(busy),
        longest.unwrap_or_default(),
        gain(1.0 - busy),
    );
    Some(Finding::new("mostly_waiting", message, summary.users_place(line.site)))
}

pub fn gil_contention(summary: &Summary) -> Option<Finding> {
    let (profile, all) = (summary.profile, summary.tree.all);
    let threads = threads::by_thread(profile);
    let busiest_ns = threads.iter().map(|thread| thread[Metric::Cpu]).max().filter(|&cpu_ns| cpu_ns > 0)?;
    // A thread that only polls also waits for the GIL, but has no work to do with it.
    let mut waited = vec![0; summary.lines.len()];
    for activity in
        profile.activities.iter().filter(|row| threads[row.thread as usize][Metric::Cpu] >= busiest_ns / 20)
    {
        summary
            .line_of(activity.stack)
            .into_iter()
            .for_each(|line| waited[line] += activity.cost[Metric::GilWait]);
    }
    let gil_s = to_seconds(waited.iter().sum());
    if !profile.measured.has(Metric::Wait) || gil_s < LONG_WAIT_S.max(CONTENDED * all.cpu_s()) {
        return None;
    }
    let (line, _) = summary.lines.iter().zip(waited).max_by_key(|&(_, waited_ns)| waited_ns)?;
    let holder = gil_holder(summary);
    let held = |holder: &Line| {
        let share = holder.cost[Metric::GilHeld] as f64 / all[Metric::GilHeld] as f64;
        format!(
            " {} holds it for {} of that time.",
            summary.place_by(holder, Metric::GilHeld),
            percent(share)
        )
    };
    let message = format!(
        "GIL contention: threads wait {} for the GIL{}.{} Using processes, or code that releases the GIL, \
         gains at most {}.",
        seconds(gil_s),
        line.site
            .map(|_| format!(", most at {}", summary.place_by(line, Metric::GilWait)))
            .unwrap_or_default(),
        holder.map(held).unwrap_or_default(),
        times(1.0 + gil_s / all.cpu_s()),
    );
    let place = holder.and_then(|holder| summary.users_place(holder.site)).or(summary.users_place(line.site));
    Some(Finding::new("gil_contention", message, place))
}

fn gil_holder<'a>(summary: &'a Summary) -> Option<&'a Line> {
    let holders = summary.lines.iter().filter(|line| line.site.is_some() && line.cost[Metric::GilHeld] > 0);
    holders.max_by_key(|line| line.cost[Metric::GilHeld])
}
