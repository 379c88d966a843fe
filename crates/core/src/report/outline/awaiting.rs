//! Where asyncio's tasks were suspended. Those that only idle come last.

use super::{Block, Entry, Room, labelled, places};
use crate::analysis::lines::Line;
use crate::analysis::tree::seconds as to_seconds;
use crate::analysis::{Summary, billing};
use crate::model::Metric;
use crate::wording::units::{counted, seconds, three_digits};

/// Of the wall time.
const NOTABLE: f64 = 0.02;

pub fn table(summary: &Summary, room: Room) -> Vec<Block> {
    let Some(wall_s) = summary.profile.wall_s.filter(|&wall_s| wall_s > 0.0) else { return Vec::new() };
    let await_s = |line: &Line| to_seconds(line.cost[Metric::Await]);
    let for_work = billing::awaiting_work(summary);
    let lines = summary.lines.iter().zip(for_work).filter(|(line, _)| await_s(line) > 0.0);
    let mut lines: Vec<(&Line, bool, bool)> = lines
        .map(|(line, for_work_ns)| {
            let idles = 2 * line.cost[Metric::Unmoved].max(for_work_ns) > line.cost[Metric::Await];
            (line, summary.users_place(line.site).is_some(), idles)
        })
        .collect();
    let is_notable = |line: &Line| await_s(line) >= (NOTABLE * wall_s).max(0.02);
    lines.sort_by_key(|&(line, is_yours, idles)| {
        (!is_notable(line), idles, !is_yours, std::cmp::Reverse(line.cost[Metric::Await]))
    });
    // A server's own tasks are no news.
    let wanted = lines.iter().take_while(|(line, ..)| is_notable(line)).count();
    if !lines[..wanted].iter().any(|&(_, is_yours, idles)| is_yours || !idles) {
        return Vec::new();
    }
    let is_asked = room.layout.rows.is_some();
    let moving = lines[..wanted].iter().take_while(|line| !line.2).count();
    let rows = room.layout.rows.unwrap_or(room.minor_rows.max(moving.min(room.minor_rows + 2)));
    let (shown, rest) = lines.split_at(rows.min(if is_asked { lines.len() } else { wanted }));

    let figures = |time_s: f64| vec![seconds(time_s), three_digits(time_s / wall_s)];
    let entry = |&(line, _, idles): &(&Line, bool, bool)| Entry {
        figures: figures(await_s(line)),
        place: summary.place_by(line, Metric::Await),
        remarks: Vec::from_iter(idles.then(|| "(idle or stuck)".to_owned())),
        ..Entry::default()
    };
    let label = counted(rest.len() as u64, "other line");
    let rest =
        (!rest.is_empty()).then(|| labelled(&label, figures(rest.iter().map(|line| await_s(line.0)).sum())));
    vec![places(&["awaiting", "tasks"], "where", &Vec::from_iter(shown.iter().map(entry).chain(rest)), room)]
}
