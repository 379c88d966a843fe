//! What the text, Markdown and HTML reports say, before it is laid out. Nothing here is escaped yet.

mod awaiting;
mod diff;
mod header;
mod labels;
mod memory;
mod resources;
mod stages;
mod time;
mod views;
mod waiting;

use unicode_width::UnicodeWidthStr;

pub use self::diff::{diff, diff_title};
pub use self::header::{Header, brief_command};
pub use self::stages::slowest_regions;
use super::{Align, Layout, Table, View, safe};
use crate::analysis::{Finding, Place, Summary, tree};
use crate::model::{Cost, Metric, Note, Profile};
use crate::wording::units::seconds;
use crate::wording::{function_name, shorten, shorten_middle};

/// An expression that matters goes to a line of its own before it is cut to fewer columns.
const LEAST_EXPRESSION: usize = 24;
const UNATTRIBUTED: &str = "unattributed";

pub enum Block {
    Title(String),
    Text(String),
    Finding(Finding),
    Warning(Note),
    Table(Table),
}

#[derive(Clone, Copy)]
pub struct Room {
    pub width: usize,
    /// For the main table.
    pub rows: usize,
    /// For each of the others.
    pub minor_rows: usize,
    /// Where tables scroll: the rows for regions, files and processes.
    pub scrolling_rows: usize,
    pub layout: Layout,
}

impl Room {
    pub const DOCUMENT: Self = Self {
        width: 200,
        rows: 25,
        minor_rows: 10,
        scrolling_rows: 0,
        layout: Layout { view: View::Lines, rows: None },
    };
    /// The main table is brief, since the flame graph and its own table of lines follow.
    pub const PAGE: Self = Self { rows: 5, scrolling_rows: 1000, ..Self::DOCUMENT };
    pub const CELL: Self = Self { rows: 10, minor_rows: 3, scrolling_rows: 0, ..Self::PAGE };

    pub fn screen(width: usize) -> Self {
        Self { width, rows: 10, minor_rows: 3, ..Self::DOCUMENT }
    }

    /// With the view and the number of rows that the user asks for.
    pub fn with(self, layout: Layout) -> Self {
        Self { layout, rows: layout.rows.unwrap_or(self.rows), ..self }
    }

    /// The rows for a list that has this many where nothing scrolls.
    fn listed(self, rows: usize) -> usize {
        rows.max(self.scrolling_rows)
    }
}

/// The parts of a profile's report. Those with nothing to say are empty.
pub struct Outline {
    pub header: Header,
    pub lines: Vec<Block>,
    pub pipelines: Vec<Vec<Block>>,
    /// Each with its heading.
    pub details: Vec<(&'static str, Vec<Block>)>,
    /// Findings, then warnings.
    pub notes: Vec<Block>,
}

impl Outline {
    pub fn of(summary: &Summary, room: Room) -> Self {
        let (pipelines, findings) = (stages::pipelines(summary, room), summary.findings());
        let mut details = vec![
            ("Native code", time::native(summary, room)),
            ("Waiting", waiting::table(summary, room)),
            ("Awaiting", awaiting::table(summary, room)),
            ("Memory", memory::memory(summary, &findings, room)),
            ("I/O", resources::io(summary, room)),
            ("Labels", labels::table(summary, room)),
            ("Processes", resources::processes(summary, room)),
        ];
        details.retain(|(_, blocks)| !blocks.is_empty());
        // The main table's small rows give way, so that all still fits a screen.
        let large = summary.lines.iter().take_while(|line| summary.share(&line.cost) >= 0.04).count();
        let rows = room.rows.saturating_sub(2 * (pipelines.len() + details.len()));
        let rows = room.layout.rows.unwrap_or(rows.max(large).clamp(room.rows / 2, room.rows));
        let lines = match room.layout.view {
            View::Lines => time::cpu(summary, Room { rows, ..room }),
            View::Functions => views::functions(summary, room),
            View::Tree => views::tree(summary, room),
            View::Threads => views::threads(summary, room),
            View::Imports => views::imports(summary, room),
        };

        let findings = findings.into_iter().map(Block::Finding);
        Self {
            header: Header::of(summary, room),
            lines,
            pipelines,
            details,
            notes: findings.chain(summary.warnings().into_iter().map(Block::Warning)).collect(),
        }
    }
}

/// The sections in the order for a terminal, where what comes last stays in view.
pub fn profile(profile: &Profile, room: Room) -> Vec<Vec<Block>> {
    let Outline { header, lines, pipelines, details, notes } = Outline::of(&Summary::of(profile), room);
    let details = details.into_iter().map(|(_, blocks)| blocks);
    [header.blocks(room), lines].into_iter().chain(pipelines).chain(details).chain([notes]).collect()
}

/// A row of figures about a place in the code.
#[derive(Default)]
struct Entry<'a> {
    figures: Vec<String>,
    place: Place<'a>,
    /// Remarks such as the callee, the most useful first.
    remarks: Vec<String>,
    /// Worth a second line, if the remarks do not fit on the first.
    major: bool,
    /// The line inside a library that stands below it.
    inside: Option<Inside<'a>>,
}

struct Inside<'a> {
    share: String,
    place: Place<'a>,
    callee: Option<String>,
    figures: Vec<String>,
}

/// A table of figures with a last column that says where, in the room that the figures leave. Nothing without entries.
fn places(headings: &[&str], last: &str, entries: &[Entry], room: Room) -> Option<Block> {
    let mut figures = Table::new(headings.iter().map(|&heading| (heading, Align::Right)));
    for entry in entries {
        figures.row(&entry.figures);
        entry.inside.iter().for_each(|inside| figures.row(&inside.figures));
    }
    let width = figures.room_after(room.width).max(20);
    let mut table = figures_then(headings, last);
    for entry in entries {
        let mut figures = entry.figures.clone();
        for line in entry.lines(width) {
            table.place_row(entry.place, figures.iter().chain([&line]));
            figures.fill(String::new());
        }
        if let Some(Inside { share, place, callee, figures }) = &entry.inside {
            let (start, mut figures) = (format!("  {share} in "), figures.clone());
            let inner = Entry {
                remarks: Vec::from_iter(callee.clone()),
                major: true,
                ..Entry::at(*place, Vec::new())
            };
            for (number, line) in
                inner.lines(width.saturating_sub(start.len()).max(12)).into_iter().enumerate()
            {
                let start = if number == 0 { start.clone() } else { "  ".to_owned() };
                table.place_row(*place, figures.iter().chain([&(start + &line)]));
                figures.fill(String::new());
            }
        }
    }
    unless_empty(table)
}

fn figures_then(figures: &[&str], last: &str) -> Table {
    Table::new(figures.iter().map(|&heading| (heading, Align::Right)).chain([(last, Align::Left)]))
}

fn unless_empty(table: Table) -> Option<Block> {
    (!table.is_empty()).then_some(Block::Table(table))
}

impl<'a> Entry<'a> {
    fn at(place: Place<'a>, figures: Vec<String>) -> Self {
        Self { figures, place, ..Self::default() }
    }

    fn lines(&self, width: usize) -> Vec<String> {
        let place = self.place;
        // A library's name tends to end in a hash, and a line's location in its number.
        let fit = if place.line.is_some() { shorten_middle } else { shorten };
        let location = place.location().map(|text| fit(&safe::terminal(&text), width * 3 / 5) + "  ");
        let location = location.unwrap_or_default();
        let is_cramped =
            |expression: String| width < location.width() + expression.width().min(LEAST_EXPRESSION);
        let (mut lines, location) = match self.major && place.brief_expression().is_some_and(is_cramped) {
            true => (vec![location.trim_end().to_owned()], "  ".to_owned()),
            false => (Vec::new(), location),
        };
        let (room, first) = (width.saturating_sub(location.width()), lines.len());
        let scope =
            (place.scope() != "<module>").then(|| format!("in {}", function_name(place.scope(), width / 2)));
        let (subject, aside) = match place.brief_expression() {
            Some(expression) => (shorten(&safe::terminal(&expression), room), scope),
            None if place.file.is_none() => (shorten_middle(&safe::terminal(place.function), room), None),
            None => (function_name(&safe::terminal(place.function), room), None),
        };
        lines.push(location + &subject);
        for remark in &self.remarks {
            let remark = safe::terminal(remark);
            let gap = if remark.starts_with('→') { " " } else { "  " };
            let last = lines.len() - 1;
            if lines[last].width() + gap.len() + remark.width() <= width {
                lines[last].extend([gap, &remark]);
            } else if self.major && last == first {
                lines.push(shorten(&format!("  {remark}"), width));
            }
        }
        let aside = aside.map(|aside| format!("  {}", safe::terminal(&aside))).unwrap_or_default();
        if lines[0].width() + aside.width() <= width {
            lines[0] += &aside;
        }
        lines
    }
}

/// The time that a cost has of a metric.
fn time_of(cost: &Cost, metric: Metric) -> String {
    seconds(tree::seconds(cost[metric]))
}

/// The `count` items with the largest key, without those whose key is 0.
fn largest<T>(items: impl IntoIterator<Item = T>, count: usize, key: impl Fn(&T) -> u64) -> Vec<T> {
    let mut items: Vec<T> = items.into_iter().filter(|item| key(item) > 0).collect();
    items.sort_by_key(|item| std::cmp::Reverse(key(item)));
    items.truncate(count);
    items
}

/// An entry for what is not a place in the code.
fn labelled(label: &str, figures: Vec<String>) -> Entry<'_> {
    Entry::at(Place { function: label, ..Place::default() }, figures)
}
