//! What the text, Markdown and HTML reports say, before it is laid out. Nothing here is escaped yet.

mod awaiting;
mod callees;
mod diff;
mod entry;
mod gauge;
mod header;
mod labels;
mod lead;
mod memory;
mod requests;
mod resources;
mod source;
mod stages;
mod time;
mod views;
mod waiting;

pub use self::diff::{diff, diff_sections};
use self::entry::{Entry, Inside, figures_then, labelled, places, unless_empty};
use self::gauge::Gauge;
pub use self::header::{Header, brief_command};
pub use self::stages::slowest_regions;
use super::{Layout, Table, View};
use crate::analysis::opened::Opened;
use crate::analysis::{Finding, Measure, Summary, tree};
use crate::model::{Cost, Metric, Note, Profile};
use crate::wording::units::seconds;

const CPU: &str = "CPU time";
const WAITING: &str = "Waiting";
const AWAITING: &str = "Awaiting";
pub const MEMORY: &str = "Memory";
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
        layout: Layout { view: View::Lines, rows: None, measure: None },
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

/// A part of a report, with its heading.
type Detail = (&'static str, Vec<Block>);

/// The parts of a profile's report. Those with nothing to say are empty.
pub struct Outline {
    pub header: Header,
    /// The tables of requests, statements and peers, where they lead.
    pub requests: Vec<Block>,
    pub lines: Vec<Block>,
    pub pipelines: Vec<Vec<Block>>,
    pub details: Vec<Detail>,
    /// Findings, then warnings.
    pub notes: Vec<Block>,
    /// The options of `tare report` that open the leading line.
    pub deeper: Option<Vec<String>>,
}

impl Outline {
    pub fn of(summary: &Summary, room: Room) -> Self {
        let (header, warnings) =
            (Header::of(summary, room), summary.warnings().into_iter().map(Block::Warning));
        let asked = room.layout.measure.filter(|measure| measure.lack(summary.profile).is_none());
        let larger = lead::larger(summary);
        // Source text has room for both kinds of time at once.
        let both = Gauge {
            summary,
            measure: asked.unwrap_or(if larger == Measure::Wait { Measure::Wall } else { larger }),
        };
        let opened = summary.profile.at.as_ref().and_then(|at| Opened::find(summary, at, both.measure).ok());
        let text = match opened {
            Some(opened) => {
                let [wait, cpu] =
                    [Measure::Wait, Measure::Cpu].map(|it| it.of(summary.profile, &opened.cost));
                let measure = if asked.is_none() && wait > cpu { Measure::Wall } else { both.measure };
                Some(source::opened(Gauge { summary, measure }, &opened, room))
            }
            None => (room.layout.view == View::Source).then(|| source::hot_functions(both, room)),
        };
        if let Some(lines) = text {
            return Self {
                header,
                requests: Vec::new(),
                lines,
                pipelines: Vec::new(),
                details: Vec::new(),
                notes: warnings.collect(),
                deeper: None,
            };
        }

        let mut requests = requests::tables(summary, room);
        if room.layout.view == View::Requests {
            let none = || Block::Text("No request, statement or peer was seen.".to_owned());
            let (lines, notes) = (Vec::from_iter(requests.is_empty().then(none)), summary.findings());
            let notes = notes.into_iter().map(Block::Finding).chain(warnings).collect();
            return Self {
                header,
                requests,
                lines,
                pipelines: Vec::new(),
                details: Vec::new(),
                notes,
                deeper: None,
            };
        }
        // What the user asks for comes first, and a page has room for both.
        let is_usual = room.layout.view == View::Lines && asked.is_none();
        let requests_lead = !summary.requests.rows.is_empty() && (is_usual || room.scrolling_rows > 0);
        let later = if requests_lead || room.layout.view != View::Lines {
            Vec::new()
        } else {
            std::mem::take(&mut requests)
        };
        requests.retain(|_| requests_lead);
        let room = match is_usual && summary.is_serving() && room.layout.rows.is_none() {
            true => Room { rows: (room.rows / 2).max(room.minor_rows), ..room },
            false => room,
        };

        let (pipelines, findings, lead) =
            (stages::pipelines(summary, room), summary.findings(), asked.unwrap_or(larger));
        // The tables of the measure that leads have the rows of a main table.
        let is_by_line = room.layout.view == View::Lines;
        let room_of = |measure| {
            if is_by_line && lead == measure { Room { minor_rows: room.rows, ..room } } else { room }
        };
        let mut details = vec![
            ("Native code", time::native(summary, room)),
            (WAITING, waiting::table(summary, room_of(Measure::Wait))),
            (AWAITING, awaiting::table(summary, room_of(Measure::Wait))),
            (if summary.requests.rows.is_empty() { "Statements and peers" } else { "Requests" }, later),
            (MEMORY, memory::memory(summary, &findings, room_of(Measure::Memory))),
            ("I/O", resources::io(summary, room)),
            ("Labels", labels::table(summary, room)),
            ("Processes", resources::processes(summary, room)),
        ];
        details.retain(|(_, blocks)| !blocks.is_empty());
        let view = |measure| {
            let gauge = Gauge { summary, measure };
            match room.layout.view {
                View::Functions => views::functions(gauge, room),
                View::Tree => views::tree(gauge, room),
                View::Threads => views::threads(gauge, room),
                _ => views::imports(gauge, room),
            }
        };
        let lines = match (room.layout.view, lead) {
            (View::Lines, Measure::Wall) => views::wall(Gauge { summary, measure: lead }, room),
            (View::Lines, _) => by_line(summary, lead, &mut details, pipelines.len(), room),
            (View::Functions | View::Tree, Measure::Wait) if asked.is_none() => {
                details.insert(0, (CPU, view(Measure::Cpu)));
                view(lead)
            }
            (View::Imports | View::Threads, _) => view(asked.unwrap_or(Measure::Cpu)),
            _ => view(lead),
        };
        let deeper = is_by_line.then(|| lead::deeper(summary, lead, &findings)).flatten();
        let notes = findings.into_iter().map(Block::Finding).chain(warnings).collect();
        Self { header, requests, lines, pipelines, details, notes, deeper }
    }

    /// The sections in the order for a terminal, where what comes last stays in view.
    pub fn sections(self, room: Room) -> Vec<Vec<Block>> {
        let Self { header, requests, lines, pipelines, details, notes, .. } = self;
        let details = details.into_iter().map(|(_, blocks)| blocks);
        let first = [header.blocks(room)].into_iter().chain(requests.into_iter().map(|table| vec![table]));
        first.chain([lines]).chain(pipelines).chain(details).chain([notes]).collect()
    }
}

/// The main table of lines. Where one of the details leads, it changes places with that of CPU time.
fn by_line(
    summary: &Summary,
    lead: Measure,
    details: &mut Vec<Detail>,
    pipelines: usize,
    room: Room,
) -> Vec<Block> {
    let headings: &[&str] = match lead {
        Measure::Wait => &[WAITING, AWAITING],
        Measure::Memory => &[MEMORY],
        Measure::Cpu | Measure::Wall => &[],
    };
    let has_table = |blocks: &[Block]| blocks.iter().any(|block| matches!(block, Block::Table(_)));
    let leader = details.iter().position(|(heading, blocks)| headings.contains(heading) && has_table(blocks));
    // The small rows give way, so that all still fits a screen.
    let large = summary.lines.iter().take_while(|line| summary.share(&line.cost) >= 0.04).count();
    let rows =
        room.rows.saturating_sub(2 * (pipelines + details.len())).max(large).clamp(room.rows / 2, room.rows);
    let cpu = |rows: usize| time::cpu(summary, Room { rows: room.layout.rows.unwrap_or(rows), ..room });
    let Some(leader) = leader else {
        let none = (room.layout.measure == Some(Measure::Wait))
            .then(|| Block::Text("No line waited for long.".to_owned()));
        return none.into_iter().chain(cpu(rows)).collect();
    };
    let (_, blocks) = details.remove(leader);
    let at = details.iter().position(|(heading, _)| *heading == AWAITING && lead == Measure::Wait);
    let next = at.map(|at| details.remove(at));
    details.splice(0..0, next.into_iter().chain([(CPU, cpu(rows.min(room.rows / 2).max(room.minor_rows)))]));
    details.retain(|(_, blocks)| !blocks.is_empty());
    blocks
}

pub fn profile(profile: &Profile, room: Room) -> Vec<Vec<Block>> {
    Outline::of(&Summary::of(profile), room).sections(room)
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
