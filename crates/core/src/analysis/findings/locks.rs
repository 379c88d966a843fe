//! Findings about locks: who keeps others waiting, and who waits in a circle.

use std::collections::BTreeMap;

use super::{Finding, gain};
use crate::analysis::Summary;
use crate::analysis::lines::Line;
use crate::analysis::tree::seconds as to_seconds;
use crate::model::{Blocker, Metric, Wait};
use crate::wording::shorten;
use crate::wording::units::{and_more, percent, seconds};

/// Shorter waits are start-up and noise.
const LONG_WAIT_S: f64 = 0.1;
/// Waiting for locks, as a part of the wall time, and of all threads' running and waiting.
const OF_WALL: f64 = 0.25;
const OF_WORK: f64 = 0.1;
const MOST_THREADS: usize = 4;

pub fn lock_contention(summary: &Summary) -> Option<Finding> {
    let (profile, all) = (summary.profile, &summary.tree.all);
    // A holder that waits for another thread once and for good is a hang, and a shorter hold would be no cure.
    let hangs = |wait: &Wait| {
        wait.on == Blocker::Futex && wait.visits <= 1 && profile.tracks[wait.track as usize].was_left_running
    };
    let rows = profile.activities.iter().zip(profile.waits_of_activities());
    let rows = rows.filter(|(row, wait)| row.cost[Metric::LockHeld] > 0 && !wait.is_some_and(hangs));
    let mut lines = summary.by_line(rows.map(|(row, _)| (row.stack, row.cost[Metric::LockHeld])));
    lines.retain(|(line, _)| line.cost[Metric::Deadlocked] == 0);
    let waited_s = to_seconds(lines.iter().map(|line| line.1).sum());
    let (line, held_ns) = lines.into_iter().filter(|line| line.0.site.is_some()).max_by_key(|line| line.1)?;
    let held_s = to_seconds(held_ns);
    let work_s = all.cpu_s() + all.wait_s();
    if held_s < LONG_WAIT_S || waited_s < (OF_WALL * profile.wall_s?).max(OF_WORK * work_s) {
        return None;
    }
    // Under the GIL, threads that compute would only wait for that instead.
    let is_blocked = line.cost.exclusive(Metric::Wait) > line.cost[Metric::Cpu];
    let remedy = if is_blocked {
        " The holder waits there too: move that wait out of the lock, if it needs none."
    } else {
        ""
    };
    let message = format!(
        "Lock contention: threads wait {} for locks, {} of it while the holder is at {}.{remedy}",
        seconds(waited_s),
        percent(held_s / waited_s),
        summary.place_by(line, Metric::LockHeld),
    );
    let saving = (held_s / work_s).min(gain::of_wall(summary, held_s));
    Some(Finding::new("lock_contention", message, summary.users_place(line.site)).saving(saving))
}

pub fn deadlock(summary: &Summary) -> Option<Finding> {
    let mut threads = BTreeMap::<_, (&Line, u64)>::new();
    for row in summary.profile.activities.iter().filter(|row| row.cost[Metric::Deadlocked] > 0) {
        let Some(line) = summary.line_of(row.stack).map(|at| &summary.lines[at]) else { continue };
        threads.entry(row.track).or_insert((line, 0)).1 += row.cost[Metric::Deadlocked];
    }
    let (first, longest_ns) = (threads.values().next()?.0, threads.values().map(|it| it.1).max()?);
    let place = |(&track, &(line, _)): (&u32, &(&Line, u64))| {
        let name = shorten(&summary.profile.tracks[track as usize].name, 60);
        format!("{name} at {}", summary.place_by(line, Metric::Deadlocked))
    };
    let message = format!(
        "Deadlock: for {}, {}: {}{}. While it hangs, tare dump shows who holds what.",
        seconds(to_seconds(longest_ns)),
        if threads.len() == 1 { "a thread waits for itself" } else { "threads wait for each other" },
        threads.iter().take(MOST_THREADS).map(place).collect::<Vec<_>>().join("; "),
        and_more(threads.len().saturating_sub(MOST_THREADS)),
    );
    // Nothing else matters as much.
    Some(Finding::new("deadlock", message, summary.users_place(first.site)).saving(f64::INFINITY))
}
