//! The main table by wall time, by function, as a call tree, by thread, or as the tree of imports.

use std::cmp::Reverse;

use super::time::{share_and_time, time_heading};
use super::{
    Block, Entry, Gauge, Room, figures_then, labelled, largest, lead, places, time_of, unless_empty,
};
use crate::analysis::branches::{self, Branch};
use crate::analysis::lines::Line;
use crate::analysis::owners::{self, USER_FRAME};
use crate::analysis::threads::{self, ThreadRow};
use crate::analysis::tree::Cost;
use crate::analysis::{Measure, Place, Summary, billing};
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

/// For each function. It includes that of the libraries which a function of the user's calls.
pub fn own_costs(summary: &Summary) -> Vec<Cost> {
    let mut own = vec![Cost::default(); summary.profile.functions.len()];
    for paid in owners::paid(summary.profile, &summary.tree, USER_FRAME) {
        paid.site.into_iter().for_each(|site| own[summary.profile.function_id(site) as usize] += &paid.cost);
    }
    own
}

pub fn functions(gauge: Gauge, room: Room) -> Vec<Block> {
    let (summary, own) = (gauge.summary, own_costs(gauge.summary));
    let is_listed = |id: usize| summary.profile.functions[id].is_yours() || gauge.amount(&own[id]) > 0;
    let mut all: Vec<_> = summary
        .functions
        .iter()
        .filter(|row| gauge.amount(&row.total) > 0 && is_listed(row.id as usize))
        .collect();
    all.sort_by_key(|row| Reverse((gauge.amount(&own[row.id as usize]), gauge.amount(&row.total))));
    let (shown, rest) = all.split_at(rows(room).min(all.len()));

    let heading = if gauge.measure == Measure::Cpu {
        "function".to_owned()
    } else {
        format!("function ({})", gauge.heading())
    };
    let mut table = figures_then(&["share", "self", "total", "share"], &heading);
    for row in shown {
        let place = Place { function: row.name, file: row.file, line: row.line, ..Place::default() };
        let total = [
            gauge.figure(&row.total),
            percent(gauge.share(&row.total)),
            function_cell(place, room.width.saturating_sub(36)),
        ];
        table.row(gauge.share_and_figure(&own[row.id as usize]).into_iter().chain(total));
    }
    let others: Cost = rest.iter().map(|row| &own[row.id as usize]).chain([&summary.tree.stackless]).sum();
    if !rest.is_empty() || gauge.amount(&others) > 0 {
        let label = if rest.is_empty() {
            Place::UNKNOWN.to_owned()
        } else {
            counted(rest.len() as u64, "other function")
        };
        table.row(gauge.share_and_figure(&others).into_iter().chain([
            MISSING.to_owned(),
            MISSING.to_owned(),
            label,
        ]));
    }
    Vec::from_iter(unless_empty(table))
}

/// The user's lines, by all the time that threads and tasks spent at them.
pub fn wall(gauge: Gauge, room: Room) -> Vec<Block> {
    let summary = gauge.summary;
    let ranks = summary.lines.iter().zip(lead::amounts(summary, gauge.measure));
    let lines =
        largest(ranks.filter(|(line, _)| gauge.amount(&line.cost) > 0), usize::MAX, |&(_, rank)| rank + 1);
    let (shown, rest) = lines.split_at(room.rows.min(lines.len()));
    let parts = [("CPU", Metric::Cpu), ("waiting", Metric::Wait), ("awaiting", Metric::Await)];
    let parts: Vec<_> = parts.into_iter().filter(|&(_, metric)| summary.tree.all[metric] > 0).collect();
    let figures = |cost: &Cost| {
        gauge
            .share_and_figure(cost)
            .into_iter()
            .chain(parts.iter().map(|&(_, metric)| time_of(cost, metric)))
            .collect()
    };
    let entry = |&(line, rank): &(&Line, u64)| {
        let metric = parts.iter().map(|part| part.1).max_by_key(|&metric| line.cost[metric]);
        let is_passive = rank < gauge.amount(&line.cost) / 10;
        Entry {
            remarks: Vec::from_iter(is_passive.then(|| "(idle, or for other tasks)".to_owned())),
            major: true,
            ..Entry::at(summary.place_by(line, metric.unwrap_or(Metric::Cpu)), figures(&line.cost))
        }
    };
    let label = counted(rest.len() as u64, "other line");
    let rest =
        (!rest.is_empty()).then(|| labelled(&label, figures(&rest.iter().map(|(line, _)| &line.cost).sum())));
    let headings: Vec<_> = ["share", "wall"].into_iter().chain(parts.iter().map(|part| part.0)).collect();
    Vec::from_iter(places(&headings, "where", &Vec::from_iter(shown.iter().map(entry).chain(rest)), room))
}

pub fn tree(gauge: Gauge, room: Room) -> Vec<Block> {
    Vec::from_iter(indented(
        gauge,
        branches::of_calls(gauge.summary),
        rows(room),
        ("call tree", Some("other call")),
        room,
    ))
}

pub fn imports(gauge: Gauge, room: Room) -> Vec<Block> {
    let table = indented(
        gauge,
        branches::of_imports(gauge.summary),
        rows(room),
        ("imports", Some("other import")),
        room,
    );
    vec![table.unwrap_or_else(|| Block::Text("No sample fell in an import.".to_owned()))]
}

/// With a noun for the last row, there is a column of own amounts, which adds up to the whole.
pub fn indented(
    gauge: Gauge,
    all: Vec<Branch>,
    rows: usize,
    (heading, noun): (&str, Option<&str>),
    room: Room,
) -> Option<Block> {
    let (shown, rest) = branches::heaviest(all, rows, |cost| gauge.amount(cost));
    let mut table =
        figures_then(&["share", gauge.heading(), "self"][..2 + usize::from(noun.is_some())], heading);
    for (depth, branch) in &shown {
        let indent = " ".repeat((*depth).min(INDENTS));
        let place =
            Place { function: &branch.name, file: branch.file, line: branch.line, ..Place::default() };
        let name = function_cell(place, room.width.saturating_sub(29 + indent.len()));
        let own = noun.map(|_| gauge.figure(&branch.own));
        table.row(gauge.share_and_figure(&branch.total).into_iter().chain(own).chain([indent + &name]));
    }
    if let Some(noun) = noun.filter(|_| !rest.is_empty()) {
        let own = gauge.figure(&rest.iter().map(|branch| &branch.own).sum());
        table.row([MISSING.to_owned(), MISSING.to_owned(), own, counted(rest.len() as u64, noun)]);
    }
    unless_empty(table)
}

pub fn threads(gauge: Gauge, room: Room) -> Vec<Block> {
    let (summary, profile) = (gauge.summary, gauge.summary.profile);
    let mut all = threads::rows(profile);
    all.sort_by_key(|row| Reverse(gauge.amount(&row.cost)));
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
