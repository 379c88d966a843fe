//! Rows of figures about places in the code, fitted to the room.

use unicode_width::UnicodeWidthStr;

use super::{Block, Room};
use crate::analysis::Place;
use crate::report::{Align, Table, safe};
use crate::wording::{function_name, shorten, shorten_middle};

/// An expression that matters goes to a line of its own before it is cut to fewer columns.
const LEAST_EXPRESSION: usize = 24;

#[derive(Default)]
pub struct Entry<'a> {
    pub figures: Vec<String>,
    pub place: Place<'a>,
    /// Remarks such as the callee, the most useful first.
    pub remarks: Vec<String>,
    /// Worth a second line, if the remarks do not fit on the first.
    pub major: bool,
    /// The places that stand below it.
    pub inside: Vec<Inside<'a>>,
}

#[derive(Default)]
pub struct Inside<'a> {
    pub share: String,
    pub place: Place<'a>,
    /// It stands for the place.
    pub module: Option<String>,
    pub callee: Option<String>,
    /// It is worth a line that says where it is, and how it is reached.
    pub is_leading: bool,
    /// Nearest first.
    pub callers: Vec<String>,
    pub figures: Vec<String>,
}

/// A table of figures with a last column that says where, in the room that the figures leave. Nothing without entries.
pub fn places(headings: &[&str], last: &str, entries: &[Entry], room: Room) -> Option<Block> {
    let mut figures = Table::new(headings.iter().map(|&heading| (heading, Align::Right)));
    for entry in entries {
        figures.row(&entry.figures);
        entry.inside.iter().for_each(|inside| figures.row(&inside.figures));
    }
    let width = figures.room_after(room.width).max(20);
    let mut table = figures_then(headings, last);
    let mut add = |place: Place, figures: &[String], lines: Vec<String>| {
        let mut figures = figures.to_vec();
        figures.resize(headings.len(), String::new());
        for line in lines {
            table.place_row(place, figures.iter().chain([&line]));
            figures.fill(String::new());
        }
    };
    for entry in entries {
        add(entry.place, &entry.figures, entry.lines(width));
        entry.inside.iter().for_each(|inside| add(inside.place, &inside.figures, inside.lines(width)));
    }
    unless_empty(table)
}

pub fn figures_then(figures: &[&str], last: &str) -> Table {
    Table::new(figures.iter().map(|&heading| (heading, Align::Right)).chain([(last, Align::Left)]))
}

pub fn unless_empty(table: Table) -> Option<Block> {
    (!table.is_empty()).then_some(Block::Table(table))
}

/// An entry for what is not a place in the code.
pub fn labelled(label: &str, figures: Vec<String>) -> Entry<'_> {
    Entry::at(Place { function: label, ..Place::default() }, figures)
}

impl<'a> Entry<'a> {
    pub fn at(place: Place<'a>, figures: Vec<String>) -> Self {
        Self { figures, place, ..Self::default() }
    }

    pub fn lines(&self, width: usize) -> Vec<String> {
        let place = self.place;
        // A library's name tends to end in a hash, and a line's location in its number.
        let fit = if place.line.is_some() { shorten_middle } else { shorten };
        let location = place.location().map(|text| fit(&safe::terminal(&text), width * 3 / 5) + "  ");
        let location = location.unwrap_or_default();
        let least = match place.brief_expression() {
            Some(expression) => expression.width().min(LEAST_EXPRESSION),
            None => function_name(place.function, width).width(),
        };
        let (mut lines, location) =
            match self.major && !location.is_empty() && width < location.width() + least {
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

impl Inside<'_> {
    /// The function's name is what leads to the cure, so it gets a line of its own before it is cut.
    fn lines(&self, width: usize) -> Vec<String> {
        const INDENT: &str = "    ";
        let start = format!("  {} in ", self.share);
        let place =
            self.module.as_deref().map_or(self.place, |function| Place { function, ..Place::default() });
        let entry = Entry {
            remarks: Vec::from_iter(self.callee.clone()),
            major: true,
            ..Entry::at(place, Vec::new())
        };
        let mut lines = entry.lines(width.saturating_sub(start.len()).max(12));
        let room = width.saturating_sub(INDENT.len());
        let name = match place.expression {
            Some(_) => {
                format!("in {}", function_name(&safe::terminal(place.scope()), room.saturating_sub(3)))
            }
            None => function_name(&safe::terminal(place.function), room),
        };
        let is_named = place.file.is_none()
            || name == "in <module>"
            || lines.iter().any(|line| line.contains(&format!("  {name}")));
        // What was cut is given whole below.
        if let Some(at) = lines[0].rfind("  in …").filter(|_| !is_named) {
            lines[0].truncate(at);
        }
        lines.truncate(if is_named || place.expression.is_some() { lines.len() } else { 1 });
        for (number, line) in lines.iter_mut().enumerate() {
            line.insert_str(0, if number == 0 { &start } else { "  " });
        }
        let mut way = match self.place.location().filter(|_| self.module.is_some() && self.is_leading) {
            Some(location) => shorten_middle(&format!("at {}", safe::terminal(&location)), room),
            None if is_named => String::new(),
            None => name,
        };
        for (number, caller) in self.callers.iter().enumerate().filter(|_| self.is_leading) {
            let step = format!("← {}", function_name(&safe::terminal(caller), room.saturating_sub(2)));
            if way.is_empty() || way.width() + 1 + step.width() <= room {
                way.extend([if way.is_empty() { "" } else { " " }, &step]);
            } else if number == 0 {
                lines.push(INDENT.to_owned() + &std::mem::replace(&mut way, step));
            } else {
                break;
            }
        }
        lines.extend((!way.is_empty()).then(|| INDENT.to_owned() + &way));
        lines
    }
}
