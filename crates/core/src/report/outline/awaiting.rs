//! Where asyncio's tasks were suspended.

use super::{Block, Entry, Room, labelled, places};
use crate::analysis::Summary;
use crate::analysis::awaits::{self, Await, Kind};
use crate::analysis::lines::Line;
use crate::analysis::tree::seconds as to_seconds;
use crate::model::Metric;
use crate::wording::units::{counted, seconds, three_digits};

pub fn table(summary: &Summary, room: Room) -> Vec<Block> {
    let Some(wall_s) = summary.profile.wall_s.filter(|&wall_s| wall_s > 0.0) else { return Vec::new() };
    rows(summary, room, wall_s).into_iter().chain(busy_loop(summary, wall_s)).collect()
}

/// A busy loop is as late to notice a result as it is to resume the task, so such a line's awaiting says little.
fn is_held_up(line: &Line, wall_s: f64) -> bool {
    line.cost[Metric::Ready] > line.cost[Metric::Await] / 4
        && to_seconds(line.cost[Metric::Ready]) > wall_s / 4.0
}

fn busy_loop(summary: &Summary, wall_s: f64) -> Option<Block> {
    let ready_s = to_seconds(summary.tree.all[Metric::Ready]);
    let text = format!(
        "The loop is busy: tasks were also ready for {}, {} at a time, and waited only for their turn. Awaits seem \
         slower than they are, since a busy loop notices results late.",
        seconds(ready_s),
        three_digits(ready_s / wall_s),
    );
    summary.lines.iter().any(|line| is_held_up(line, wall_s)).then_some(Block::Text(text))
}

fn rows(summary: &Summary, room: Room, wall_s: f64) -> Option<Block> {
    let await_s = |it: &Await| to_seconds(summary.lines[it.line].cost[Metric::Await]);
    let is_yours = |it: &Await| summary.is_users_line(&summary.lines[it.line]);
    let lines = awaits::ranked(summary);
    // A server's own tasks are no news.
    if !lines.iter().any(|it| it.is_notable() && (is_yours(it) || it.kind == Kind::Result)) {
        return None;
    }
    let rows = room.layout.rows.unwrap_or_else(|| {
        let notable = || lines.iter().filter(|it| it.is_notable());
        let results = notable().filter(|it| it.kind == Kind::Result).count();
        let rows = (results + 1).clamp(room.minor_rows, room.minor_rows + 2);
        rows.min(notable().count())
    });
    let (shown, rest) = lines.split_at(rows.min(lines.len()));

    let figures = |time_s: f64| vec![seconds(time_s), three_digits(time_s / wall_s)];
    let entry = |it: &Await| Entry {
        figures: figures(await_s(it)),
        place: summary.place_by(&summary.lines[it.line], Metric::Await),
        remarks: match it.kind {
            Kind::Result if is_held_up(&summary.lines[it.line], wall_s) => {
                vec!["(held up by the loop)".to_owned()]
            }
            Kind::Result => Vec::new(),
            Kind::Tasks => vec!["(for other tasks)".to_owned()],
            Kind::IdleOrStuck => vec!["(idle or stuck)".to_owned()],
        },
        ..Entry::default()
    };
    let (all_s, idle) =
        (rest.iter().map(await_s).sum::<f64>(), rest.iter().filter(|it| it.kind == Kind::IdleOrStuck));
    let is_idle = idle.map(await_s).sum::<f64>() > all_s / 2.0;
    let label = counted(rest.len() as u64, "other line") + if is_idle { "  (mostly idle)" } else { "" };
    let rest = (!rest.is_empty()).then(|| labelled(&label, figures(all_s)));
    places(&["awaiting", "tasks"], "where", &Vec::from_iter(shown.iter().map(entry).chain(rest)), room)
}
