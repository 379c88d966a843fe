//! Where threads were blocked, who held the GIL or a lock meanwhile, and what was set aside as idle.

use super::{Block, Entry, Room, callees, labelled, largest, places, time_of};
use crate::analysis::lines::Line;
use crate::analysis::tree::{self, Cost};
use crate::analysis::{Summary, threads};
use crate::model::Metric;
use crate::wording::units::{MISSING, counted, seconds};

/// Of the wall time.
const NOTABLE: f64 = 0.02;
/// With so many times that, a place inside a library is named.
const MAJOR: u64 = 10;

pub fn table(summary: &Summary, room: Room) -> Vec<Block> {
    let profile = summary.profile;
    if !profile.measured.has(Metric::Wait) {
        return Vec::new();
    }
    let notable_ns = ((profile.wall_s.unwrap_or(0.0) * NOTABLE).max(0.02) * 1e9) as u64;
    let waiting = || summary.lines.iter().filter(|line| line.cost[Metric::Wait] > 0);
    // A wait for a line's own workers is in the main table, as their CPU time.
    let notable = waiting().filter(|line| line.cost[Metric::Wait] >= notable_ns && !line.waits_for_workers);
    let shown = largest(notable, room.layout.rows.unwrap_or(room.minor_rows), |line| line.cost[Metric::Wait]);
    let has_gil = shown.iter().any(|line| line.cost[Metric::GilWait] > line.cost[Metric::Wait] / 100);
    let figures = |cost: &Cost, has_stack: bool| {
        let gil = if has_stack { time_of(cost, Metric::GilWait) } else { MISSING.to_owned() };
        [seconds(cost.wait_s())].into_iter().chain(has_gil.then_some(gil)).collect()
    };
    let entry = |line: &&Line| {
        let inside =
            summary.below(line, |_, cost| cost.exclusive(Metric::Wait)).and_then(|below| below.inside(None));
        let inside = inside.filter(|inside| inside.amount >= MAJOR * notable_ns).map(|inside| {
            callees::inside(summary, &inside, inside.amount as f64 / summary.tree.all[Metric::Wait] as f64)
        });
        let figures = figures(&line.cost, line.site.is_some());
        Entry { inside: Vec::from_iter(inside), ..Entry::at(summary.place_by(line, Metric::Wait), figures) }
    };
    let mut entries: Vec<Entry> = shown.iter().map(entry).collect();
    let rest = waiting().filter(|line| shown.iter().all(|shown| shown.site != line.site));
    let (for_workers, others): (Vec<&Line>, Vec<&Line>) = rest.partition(|line| line.waits_for_workers);
    let labels = [
        format!("for the workers of {}", counted(for_workers.len() as u64, "line")),
        counted(others.len() as u64, "other line"),
    ];
    for (label, lines) in labels.iter().zip([for_workers, others]).filter(|_| !shown.is_empty()) {
        let cost: Cost = lines.iter().map(|line| &line.cost).sum();
        entries.extend((cost[Metric::Wait] >= notable_ns).then(|| labelled(label, figures(&cost, true))));
    }

    let headings = &["waiting", "for GIL"][..1 + usize::from(has_gil)];
    let table = places(headings, "where", &entries, room);
    let gil = has_gil.then(|| holders(summary, (Metric::GilHeld, "for GIL"), notable_ns, room)).flatten();
    let locks = holders(summary, (Metric::LockHeld, "for a lock"), notable_ns, room);
    [table, gil, locks, idle(summary, notable_ns)].into_iter().flatten().collect()
}

fn holders(summary: &Summary, (held, heading): (Metric, &str), notable_ns: u64, room: Room) -> Option<Block> {
    let holders = summary.lines.iter().filter(|line| line.cost[held] >= notable_ns);
    let entry = |line: &Line| Entry::at(summary.place_by(line, held), vec![time_of(&line.cost, held)]);
    let entries: Vec<_> =
        largest(holders, room.minor_rows, |line| line.cost[held]).into_iter().map(entry).collect();
    places(&[heading], "while this line held it", &entries, room)
}

/// Only where the user might miss it: on a line of theirs, or where it is what the program mostly does.
fn idle(summary: &Summary, notable_ns: u64) -> Option<Block> {
    let (profile, all) = (summary.profile, &summary.tree.all);
    let is_yours = |line: &&Line| line.cost[Metric::Idle] >= notable_ns && summary.is_users_line(line);
    let yours = summary.lines.iter().filter(is_yours).max_by_key(|line| line.cost[Metric::Idle]);
    let is_mostly_idle = profile
        .wall_s
        .is_some_and(|wall_s| all.cpu_s() + all.wait_s() + tree::seconds(all[Metric::Queued]) < wall_s / 2.0);
    let threads = threads::by_thread(profile).iter().filter(|cost| cost[Metric::Idle] > 0).count();
    let text = format!(
        "Set aside as idle: {} in {}{}.",
        time_of(all, Metric::Idle),
        counted(threads as u64, "thread"),
        yours.map(|line| format!(", as at {}", summary.place_by(line, Metric::Idle))).unwrap_or_default(),
    );
    (yours.is_some() || is_mostly_idle && all[Metric::Idle] >= notable_ns).then_some(Block::Text(text))
}
