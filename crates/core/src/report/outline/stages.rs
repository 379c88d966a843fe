//! Pipelines and their stages.

use unicode_width::UnicodeWidthStr;

use super::{Block, Entry, Room, largest, places};
use crate::analysis::stages::{self, RegionRow};
use crate::analysis::{Place, Summary, lines, tree};
use crate::model::Metric;
use crate::model::Profile;
use crate::report::{Align, Table, safe};
use crate::wording::units::{bytes, count, counted, or_missing, percent, seconds};
use crate::wording::{shorten, shorten_middle};

/// Deeper stages are indented no further.
const INDENTS: usize = 8;
const LINES_PER_REGION: usize = 3;

fn microseconds(row: &RegionRow) -> u64 {
    ((row.total_s * 1e6) as u64).max(1)
}

/// A name within `width` columns. A test's id loses its file and class before its function's name.
fn fit(name: &str, width: usize) -> String {
    let name = safe::terminal(name);
    let without_parameters = name.split('[').next().unwrap_or_default();
    match without_parameters.rfind("::") {
        Some(at) if name.width() > width => shorten(&format!("…{}", &name[at..]), width),
        _ => shorten_middle(&name, width),
    }
}

/// A section for each of the longest pipelines, and one table for all regions that have no stages.
pub fn pipelines(summary: &Summary, room: Room) -> Vec<Vec<Block>> {
    let trees = summary.regions.chunk_by(|_, next| next.depth > 0);
    let (mut staged, mut plain): (Vec<_>, Vec<_>) = trees.partition(|rows| rows.len() > 1);
    if plain.len() == 1 {
        staged.append(&mut plain);
    }
    let longest = largest(&staged, staged.len(), |rows| microseconds(&rows[0]));
    let ends = longest.iter().scan(0, |end, rows| {
        *end += rows.len();
        Some(*end)
    });
    let fitting = ends.take_while(|&end| end <= room.scrolling_rows).count();
    let (detailed, others) = longest.split_at(longest.len().min(room.minor_rows).max(fitting));
    let mut sections: Vec<_> = detailed.iter().map(|rows| pipeline(rows, room)).collect();
    let others: Vec<&RegionRow> = plain.iter().chain(others.iter().copied()).map(|rows| &rows[0]).collect();
    if !others.is_empty() {
        let mut shown = largest(others.iter().copied(), room.listed(room.rows), |row| microseconds(row));
        shown.sort_by_key(|row| row.id);
        let mut table = Stages::new("region", others.iter().map(|row| row.total_s).sum(), &shown, room);
        shown.iter().for_each(|row| table.stage(row));
        sections.push(table.finish(others.len() - shown.len()));
    }
    sections
}

fn pipeline(rows: &[RegionRow], room: Room) -> Vec<Block> {
    let top = &rows[0];
    let mut facts = vec![format!("{} wall", seconds(top.total_s)), counted(top.samples, "sample")];
    facts.extend(top.calls.map(|calls| counted(calls, "run")));
    let calls = top.calls.filter(|&calls| calls > 0);
    facts.extend(calls.map(|calls| format!("{} per run", seconds(top.total_s / calls as f64))));
    facts.extend(top.threads.map(|threads| format!("{threads:.1} threads")));
    facts.extend(top.allocations.map(|allocations| counted(allocations, "heap allocation")));
    facts.extend(top.peak_heap_bytes.map(|peak| format!("peak heap {}", bytes(peak))));
    let name = fit(top.name, room.width / 2);
    let mut blocks = vec![Block::Text(format!("Pipeline {name}: {}", facts.join(", ")))];

    // A parent lasts at least as long as its children and comes before them, so it is kept with them.
    let mut shown =
        largest(rows.iter().enumerate(), room.listed(2 * room.rows), |(_, row)| microseconds(row));
    shown.sort_by_key(|&(position, _)| position);
    let shown: Vec<&RegionRow> = shown.into_iter().map(|(_, row)| row).collect();
    let mut table = Stages::new("stage", top.total_s, &shown, room);
    shown.iter().for_each(|row| table.stage(row));
    for (name, cpu_s) in [("malloc", top.malloc_cpu_s), ("free", top.free_cpu_s)] {
        if let Some(cpu_s) = cpu_s.filter(|&cpu_s| cpu_s > 0.0 || top.allocations.is_some()) {
            // CPU time is spread over the threads, to be comparable with the stages' wall times.
            table.part(name, cpu_s / top.threads.unwrap_or(1.0).max(1.0));
        }
    }
    blocks.extend(table.finish(rows.len() - shown.len()));
    blocks
}

struct Stages {
    table: Table,
    whole_s: f64,
    columns: Vec<Column>,
    /// The entries' durations, where the table has no room for them.
    durations: Option<Table>,
    indent: usize,
    name_width: usize,
}

/// `html/script/regions.js` knows the columns by their headings.
type Column = (&'static str, fn(&RegionRow) -> String);

const COUNTS: [Column; 2] = [
    ("entries", |row| or_missing(row.calls, count)),
    ("threads", |row| or_missing(row.threads, |threads| format!("{threads:.1}"))),
];
const TOTAL: Column = ("total", |row| seconds(row.total_s));
const MEAN: Column = ("mean", |row| {
    or_missing(row.calls.filter(|&calls| calls > 0), |calls| seconds(row.total_s / calls as f64))
});
const DURATIONS: [Column; 3] = [
    ("p50", |row| or_missing(row.p50_s, seconds)),
    ("p99", |row| or_missing(row.p99_s, seconds)),
    ("longest", |row| or_missing(row.max_s, seconds)),
];
const MEMORY: [Column; 3] = [
    ("allocs", |row| or_missing(row.allocations, count)),
    ("peak heap", |row| or_missing(row.peak_heap_bytes, bytes)),
    ("stack", |row| or_missing(row.stack_bytes, bytes)),
];

/// One entry has no spread, and its length is the region's.
fn has_durations(row: &RegionRow) -> bool {
    row.calls != Some(1) && row.p99_s.is_some()
}

impl Stages {
    fn new(heading: &str, whole_s: f64, rows: &[&RegionRow], room: Room) -> Self {
        const FIGURE_WIDTH: usize = 9;
        let with_memory = rows.iter().any(|row| row.allocations.is_some());
        let with_durations = rows.iter().any(|row| has_durations(row));
        // Beside three more columns, a screen has no room for the total time.
        let has_room_for_all = room.width >= 160;
        let more = match (with_memory, with_durations) {
            _ if has_room_for_all => ([TOTAL, MEAN].into_iter())
                .chain(DURATIONS.into_iter().filter(|_| with_durations))
                .chain(MEMORY.into_iter().filter(|_| with_memory))
                .collect(),
            (true, _) => MEMORY.to_vec(),
            (_, true) if room.width >= 100 => [TOTAL].into_iter().chain(DURATIONS).collect(),
            (_, true) => DURATIONS.to_vec(),
            _ => vec![TOTAL],
        };
        let columns: Vec<Column> = COUNTS.into_iter().chain(more).collect();
        let table = |first: &[&'static str], columns: &[Column]| {
            let figures = first.iter().copied().chain(columns.iter().map(|column| column.0));
            Table::new(
                [(heading, Align::Left)].into_iter().chain(figures.map(|figure| (figure, Align::Right))),
            )
        };
        Self {
            table: table(&["self", "share"], &columns),
            whole_s,
            durations: (with_memory && with_durations && !has_room_for_all).then(|| table(&[], &DURATIONS)),
            indent: if with_memory && !has_room_for_all { 1 } else { 2 },
            name_width: room.width.saturating_sub(FIGURE_WIDTH * (2 + columns.len()) - 1).max(16),
            columns,
        }
    }

    fn time_and_share(&self, name: String, time_s: f64) -> Vec<String> {
        vec![name, seconds(time_s), percent(time_s / self.whole_s)]
    }

    fn stage(&mut self, row: &RegionRow) {
        let indent = " ".repeat(self.indent * row.depth.min(INDENTS));
        let name = format!("{indent}{}", fit(row.name, self.name_width.saturating_sub(indent.len()).max(8)));
        if let Some(table) = self.durations.as_mut().filter(|_| has_durations(row)) {
            table.row([name.clone()].into_iter().chain(DURATIONS.map(|column| column.1(row))));
        }
        let mut cells = self.time_and_share(name, row.self_s);
        cells.extend(self.columns.iter().map(|column| column.1(row)));
        self.table.region_row(row.id, cells);
    }

    /// Time that the stages above already include.
    fn part(&mut self, name: &str, time_s: f64) {
        self.table.row(self.time_and_share(format!("({name})"), time_s));
    }

    fn finish(self, left_out: usize) -> Vec<Block> {
        let note =
            format!("Not shown: {}. --format json has them all.", counted(left_out as u64, "shorter region"));
        [self.table]
            .into_iter()
            .chain(self.durations)
            .map(Block::Table)
            .chain((left_out > 0).then_some(Block::Text(note)))
            .collect()
    }
}

pub fn slowest_regions(profile: &Profile, count: usize, room: Room) -> Vec<Vec<Block>> {
    let (rows, lines) = (stages::rows(profile), lines::by_pipeline(profile));
    let section = |row: &RegionRow| {
        let name = fit(row.name, room.width.saturating_sub(10).max(20));
        let entries: Vec<Entry> = (lines.get(&row.id).into_iter().flatten().take(LINES_PER_REGION))
            .filter(|(_, weight)| {
                tree::seconds(weight[Metric::Cpu] + weight[Metric::Wait]) >= row.total_s / 20.0
            })
            .map(|(site, cost)| {
                Entry::at(
                    Place::of(profile, Some(*site)),
                    vec![seconds(cost.cpu_s()), seconds(cost.wait_s())],
                )
            })
            .collect();
        let table = places(&["     CPU", "waiting"], "where", &entries, room);
        [Block::Title(format!("{}  {name}", seconds(row.total_s)))].into_iter().chain(table).collect()
    };
    let outermost = rows.iter().filter(|row| row.depth == 0 && row.total_s > 0.0);
    largest(outermost, count, |row| microseconds(row)).into_iter().map(section).collect()
}
