//! The main table by function, as a call tree, by thread, or as the tree of imports.

use super::time::{share_and_time, time_heading};
use super::{Block, Room, figures_then, time_of, unless_empty};
use crate::analysis::branches::{self, Branch};
use crate::analysis::owners::{self, USER_FRAME};
use crate::analysis::threads::{self, ThreadRow};
use crate::analysis::tree::Cost;
use crate::analysis::{Place, Summary, billing};
use crate::model::Metric;
use crate::report::safe;
use crate::wording::units::{MISSING, counted, or_missing, percent};
use crate::wording::{function_name, shorten_middle};

/// Deeper branches are indented no further.
const INDENTS: usize = 16;

/// These views fill the screen, since they were asked for.
fn rows(room: Room) -> usize {
    room.layout.rows.unwrap_or(room.rows.max(20))
}

fn time(summary: &Summary, cost: &Cost) -> String {
    share_and_time(summary, cost).swap_remove(1)
}

/// A function's name and file, within `width` columns.
fn function_cell(place: Place, width: usize) -> String {
    let location = safe::terminal(&place.location().unwrap_or_default()).into_owned();
    let file = if location.chars().count() > width / 2 {
        location.rsplit('/').next().unwrap_or_default()
    } else {
        &location
    };
    let location =
        if file.is_empty() { String::new() } else { format!("  {}", shorten_middle(file, width / 2)) };
    function_name(&safe::terminal(place.function), width.saturating_sub(location.chars().count()).max(12))
        + &location
}

/// A function's own time includes that of the libraries which it calls.
pub fn functions(summary: &Summary, room: Room) -> Vec<Block> {
    let profile = summary.profile;
    let mut own = vec![Cost::default(); profile.functions.len()];
    for paid in owners::paid(profile, &summary.tree, USER_FRAME) {
        paid.site.into_iter().for_each(|site| own[profile.function_id(site) as usize] += &paid.cost);
    }
    let is_listed = |id: usize| profile.functions[id].is_yours() || own[id].size(profile) > 0;
    let mut all: Vec<_> = summary
        .functions
        .iter()
        .filter(|row| row.total.size(profile) > 0 && is_listed(row.id as usize))
        .collect();
    all.sort_by_key(|row| std::cmp::Reverse(own[row.id as usize].size(profile)));
    let (shown, rest) = all.split_at(rows(room).min(all.len()));

    let mut table = figures_then(&["share", "self", "total", "share"], "function");
    for row in shown {
        let place = Place { function: row.name, file: row.file, line: row.line, ..Place::default() };
        let total = [
            time(summary, &row.total),
            percent(summary.share(&row.total)),
            function_cell(place, room.width.saturating_sub(36)),
        ];
        table.row(share_and_time(summary, &own[row.id as usize]).into_iter().chain(total));
    }
    let others: Cost = rest.iter().map(|row| &own[row.id as usize]).chain([&summary.tree.stackless]).sum();
    if !rest.is_empty() || others.size(profile) > 0 {
        let label = if rest.is_empty() {
            Place::UNKNOWN.to_owned()
        } else {
            counted(rest.len() as u64, "other function")
        };
        table.row(share_and_time(summary, &others).into_iter().chain([
            MISSING.to_owned(),
            MISSING.to_owned(),
            label,
        ]));
    }
    Vec::from_iter(unless_empty(table))
}

pub fn tree(summary: &Summary, room: Room) -> Vec<Block> {
    indented(summary, branches::of_calls(summary), ("call tree", "other call"), room)
}

pub fn imports(summary: &Summary, room: Room) -> Vec<Block> {
    match branches::of_imports(summary) {
        none if none.is_empty() => vec![Block::Text("No sample fell in an import.".to_owned())],
        all => indented(summary, all, ("imports", "other import"), room),
    }
}

/// The column of own times adds up, with the last row, to the whole.
fn indented(summary: &Summary, all: Vec<Branch>, (heading, noun): (&str, &str), room: Room) -> Vec<Block> {
    let (shown, rest) = branches::heaviest(summary.profile, all, rows(room));
    let mut table = figures_then(&["share", time_heading(summary), "self"], heading);
    for (depth, branch) in &shown {
        let indent = " ".repeat((*depth).min(INDENTS));
        let place =
            Place { function: &branch.name, file: branch.file, line: branch.line, ..Place::default() };
        let name = function_cell(place, room.width.saturating_sub(29 + indent.len()));
        table.row(
            share_and_time(summary, &branch.total)
                .into_iter()
                .chain([time(summary, &branch.own), indent + &name]),
        );
    }
    if !rest.is_empty() {
        let own = time(summary, &rest.iter().map(|branch| &branch.own).sum());
        table.row([MISSING.to_owned(), MISSING.to_owned(), own, counted(rest.len() as u64, noun)]);
    }
    Vec::from_iter(unless_empty(table))
}

pub fn threads(summary: &Summary, room: Room) -> Vec<Block> {
    let profile = summary.profile;
    let all = threads::rows(profile);
    let (shown, rest) = all.split_at(rows(room).min(all.len()));
    let mut table =
        figures_then(&["share", time_heading(summary), "waiting", "idle", "queued", "tid"], "thread");
    let mut add = |cost: &Cost, tid: Option<u32>, name: String| {
        let waits = [Metric::Wait, Metric::Idle, Metric::Queued].map(|metric| {
            or_missing(profile.measured.has(metric).then_some(cost), |cost| time_of(cost, metric))
        });
        table.row(
            share_and_time(summary, cost)
                .into_iter()
                .chain(waits)
                .chain([or_missing(tid, |tid| tid.to_string()), name]),
        );
    };
    let name = |row: &ThreadRow| {
        let process = &profile.processes[profile.process_id(row.id) as usize];
        if let Some(count) = process.count {
            return format!("{} × {}", crate::wording::units::count(count), billing::executable(process));
        }
        let name = if row.name.is_empty() { billing::executable(process) } else { row.name };
        let rank = process.rank.map(|rank| format!("rank {rank}"));
        let process = process.role.clone().or(rank).or(process.pid.map(|pid| format!("pid {pid}")));
        process
            .filter(|_| profile.processes.len() > 1)
            .map_or(name.to_owned(), |process| format!("{name} ({process})"))
    };
    shown.iter().for_each(|row| add(&row.cost, row.tid, name(row)));
    if !rest.is_empty() {
        add(&rest.iter().map(|row| &row.cost).sum(), None, counted(rest.len() as u64, "other thread"));
    }
    Vec::from_iter(unless_empty(table))
}
