//! Source text with figures in its margin: the hot functions, or one place with its callers and callees.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::gauge::Gauge;
use super::views::{indented, own_costs};
use super::{Block, Room, figures_then, largest};
use crate::analysis::branches;
use crate::analysis::opened::Opened;
use crate::analysis::{Measure, Place, listing};
use crate::model::{Cost, FunctionId};
use crate::report::safe;
use crate::report::style::wrap;
use crate::wording::function_name;
use crate::wording::units::{and_more, percent};

/// Smaller functions and branches are left out: one part in so many.
const VISIBLE_PARTS: u64 = 100;
const HOT: f64 = 0.1;
/// About what a column of figures takes.
const FIGURE_COLUMNS: usize = 12;
const FUNCTIONS: usize = 5;
const CALLERS: usize = 8;
const CALLEES: usize = 16;
/// Of a longer function, so many lines are shown on either side of the opened one.
const AROUND: u32 = 10;

type Costs<'a> = FxHashMap<(&'a str, u32), Cost>;

pub fn hot_functions(gauge: Gauge, room: Room) -> Vec<Block> {
    let (summary, profile) = (gauge.summary, gauge.summary.profile);
    let (own, costs) = (own_costs(summary), listing::by_line(profile, &summary.tree));
    let least = if room.layout.rows.is_some() { 0 } else { gauge.amount(&summary.tree.all) / VISIBLE_PARTS };
    // A comprehension stands on the lines of the function around it, which a long listing has already.
    let (mut blocks, mut listed) = (Vec::new(), BTreeSet::new());
    let amount = |&id: &usize| gauge.amount(&own[id]);
    let yours = (0..own.len()).filter(|id| profile.functions[*id].is_yours() && amount(id) > least);
    let mut yours = largest(yours, room.layout.rows.unwrap_or(FUNCTIONS), amount);
    yours.sort_by_key(|&id| {
        profile.functions[id].name.contains(".<") && profile.functions[id].name.ends_with('>')
    });
    for id in yours {
        let (function, lines) = (&profile.functions[id], listing::shown(profile, id as FunctionId));
        let mut sampled =
            profile.sites.iter().filter(|site| site.function as usize == id).filter_map(|site| site.line);
        if sampled.any(|line| !listed.contains(&(&function.file, line))) {
            listed.extend(lines.iter().map(|&line| (&function.file, line)));
            blocks.extend((!blocks.is_empty()).then(|| Block::Text(String::new())));
            blocks.push(title(gauge, id as FunctionId, None, &own[id], " on its own lines"));
            blocks.push(table(gauge, &costs, id as FunctionId, &lines, (None, room)));
        }
    }
    blocks.extend(blocks.is_empty().then(|| {
        Block::Text(
            "No line of yours has any of this. --own counts a package as yours, and native code needs -g."
                .to_owned(),
        )
    }));
    blocks
}

pub fn opened(gauge: Gauge, opened: &Opened, room: Room) -> Vec<Block> {
    let (summary, amount) = (gauge.summary, |cost: &Cost| gauge.amount(cost));
    let mut lines = listing::shown(summary.profile, opened.function);
    if let Some(line) = opened.line.filter(|_| lines.len() > 3 * AROUND as usize) {
        lines.retain(|other| other.abs_diff(line) <= AROUND);
    }
    let mut blocks = vec![title(gauge, opened.function, opened.line, &opened.cost, "")];
    if let [first, rest @ ..] = &opened.namesakes[..] {
        blocks.push(Block::Text(format!(
            "It is the heaviest of that name. Another is at {first}{}.",
            and_more(rest.len())
        )));
    }
    if !lines.is_empty() {
        blocks.push(table(
            gauge,
            &listing::by_line(summary.profile, &summary.tree),
            opened.function,
            &lines,
            (opened.line, room),
        ));
    }
    let file = summary.profile.functions[opened.function as usize].file.as_ref();
    let is_missing =
        !lines.is_empty() && file.is_some_and(|file| !summary.profile.sources.contains_key(file));
    blocks.extend(is_missing.then(|| Block::Text("The profile has no text of this file.".to_owned())));
    let least = amount(&opened.cost) / VISIBLE_PARTS;
    let rows = room.layout.rows.unwrap_or(CALLEES);
    let callees = branches::shortened(opened.callees(gauge.measure), rows, 2 * least, amount);
    let parts = [
        (opened.callers(), room.layout.rows.unwrap_or(CALLERS), "called by", None),
        (callees, rows, "calls", Some("other call")),
    ];
    for (branches, rows, heading, noun) in parts {
        let visible = branches.iter().filter(|branch| amount(&branch.total) > least).count();
        let table =
            indented(gauge, branches, room.layout.rows.unwrap_or(rows.min(visible)), (heading, noun), room);
        blocks.extend(table.into_iter().flat_map(|table| [Block::Text(String::new()), table]));
    }
    blocks
}

fn title(gauge: Gauge, id: FunctionId, line: Option<u32>, cost: &Cost, whose: &str) -> Block {
    let function = &gauge.summary.profile.functions[id as usize];
    let place = Place {
        file: function.file.as_deref(),
        line: line.or(function.line),
        cell: function.cell,
        ..Place::default()
    };
    let (name, location) = (function_name(&function.name, 60), place.location().unwrap_or_default());
    let subject =
        if line.is_some() { format!("{location} in {name}") } else { format!("{name}  {location}") };
    let (figure, share) = (gauge.figure(cost), percent(gauge.share(cost)));
    Block::Title(format!("{}   {figure} {}{whose}, {share} of all", subject.trim_end(), gauge.heading()))
}

/// A line's figures include all that it calls.
fn table(
    gauge: Gauge,
    costs: &Costs,
    id: FunctionId,
    lines: &BTreeSet<u32>,
    (marked, room): (Option<u32>, Room),
) -> Block {
    let (summary, profile) = (gauge.summary, gauge.summary.profile);
    let file = profile.functions[id as usize].file.as_deref().unwrap_or_default();
    let cost = |line: &u32| costs.get(&(file, *line));
    let others = [Measure::Cpu, Measure::Wait, Measure::Memory].map(|measure| Gauge { summary, measure });
    let is_notable = |other: &Gauge| {
        let whole =
            if other.measure == Measure::Memory { *other } else { Gauge { summary, measure: Measure::Wall } };
        let least = whole.amount(&summary.tree.all) / VISIBLE_PARTS;
        other.measure != gauge.measure && lines.iter().filter_map(cost).any(|cost| other.amount(cost) > least)
    };
    let columns: Vec<Gauge> = [gauge].into_iter().chain(others.into_iter().filter(is_notable)).collect();
    let headings: Vec<_> =
        ["share"].into_iter().chain(columns.iter().map(|column| column.heading())).chain(["line"]).collect();

    let text = |line: u32| {
        let sampled = || {
            profile
                .sites
                .iter()
                .find(|site| site.function == id && site.line == Some(line))?
                .expression
                .as_ref()
        };
        let text = profile.sources.get(file).and_then(|known| known.get(&line)).or_else(sampled);
        text.map_or_else(String::new, |text| text.replace('\t', "    "))
    };
    let all: Vec<_> = lines.iter().map(|&line| (line, text(line))).collect();
    // A passage neither starts nor ends with a blank line.
    let is_filled =
        |(line, text): &(u32, String)| !text.is_empty() || cost(line).is_some() || marked == Some(*line);
    let passages = all.chunk_by(|line, next| next.0 - line.0 == 1).filter_map(|passage| {
        passage.get(passage.iter().position(is_filled)?..=passage.iter().rposition(is_filled)?)
    });
    let texts: Vec<_> = passages.flatten().cloned().collect();
    let indents = texts.iter().filter(|(_, text)| !text.trim().is_empty());
    let indent = indents.map(|(_, text)| text.len() - text.trim_start_matches(' ').len()).min().unwrap_or(0);
    let (mut table, mut last) = (figures_then(&headings, "source"), None);
    for (line, text) in texts {
        if last.replace(line).is_some_and(|last| last + 1 < line) {
            table.row(vec![""; columns.len() + 1].into_iter().chain(["…"]));
        }
        let has_any = |column: &Gauge| cost(&line).filter(|cost| column.amount(cost) > 0);
        let share = has_any(&gauge).map(|cost| percent(gauge.share(cost)));
        let figures = columns.iter().map(|column| has_any(column).map(|cost| column.figure(cost)));
        let number = if marked == Some(line) { format!("> {line}") } else { line.to_string() };
        let cells = [share].into_iter().chain(figures).map(Option::unwrap_or_default);
        let place = Place {
            file: Some(file),
            line: Some(line).filter(|line| cost(line).is_some()),
            ..Place::default()
        };
        let text = text.get(indent..).unwrap_or_default();
        let code = text.trim_start_matches(' ');
        let margin = &text[..text.len() - code.len()];
        // The end of a hot line may be what matters.
        let is_hot = marked == Some(line) || cost(&line).is_some_and(|cost| gauge.share(cost) >= HOT);
        let width = room.width.saturating_sub(FIGURE_COLUMNS * (columns.len() + 1) + margin.len()).max(20);
        let wrapped = if is_hot {
            wrap(&safe::terminal(code), width, "    ")
        } else {
            safe::terminal(code).into_owned()
        };
        let mut cells: Vec<_> = cells.chain([number]).collect();
        for part in wrapped.split('\n') {
            table.place_row(place, cells.iter().cloned().chain([format!("{margin}{part}")]));
            cells.fill(String::new());
        }
    }
    Block::Table(table)
}
