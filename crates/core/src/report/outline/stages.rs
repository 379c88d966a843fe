//! Pipelines and their stages.

use unicode_width::UnicodeWidthStr;

use super::{Block, Entry, Room, largest, places};
use crate::analysis::stages::{self, RegionRow};
use crate::analysis::{Place, Summary, lines, no_profiling, tree};
use crate::model::Profile;
use crate::report::style::{shorten, shorten_middle};
use crate::report::units::{bytes, count, counted, or_missing, percent, seconds};
use crate::report::{Align, Table, safe};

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
    let (detailed, others) = longest.split_at(longest.len().min(room.minor_rows));
    let mut sections: Vec<_> = detailed.iter().map(|rows| pipeline(rows, room)).collect();
    let others: Vec<&RegionRow> = plain.iter().chain(others.iter().copied()).map(|rows| &rows[0]).collect();
    if !others.is_empty() {
        let mut shown = largest(others.iter().copied(), room.rows, |row| microseconds(row));
        shown.sort_by_key(|row| row.id);
        let mut table = Stages::new("region", others.iter().map(|row| row.total_s).sum(), &shown, room);
        shown.iter().for_each(|row| table.stage(row));
        sections.push(table.finish(others.len() - shown.len()));
    }
    sections
}

fn pipeline(rows: &[RegionRow], room: Room) -> Vec<Block> {
    let top = &rows[0];
    let mut facts = vec![
        format!("{} wall", seconds(top.total_s)),
        counted(top.samples, "sample"),
        counted(top.calls, "run"),
    ];
    facts.extend((top.calls > 0).then(|| format!("{} per run", seconds(top.total_s / top.calls as f64))));
    facts.extend(top.threads.map(|threads| format!("{threads:.1} threads")));
    facts.extend(top.allocations.map(|allocations| counted(allocations, "heap allocation")));
    facts.extend(top.peak_heap_bytes.map(|peak| format!("peak heap {}", bytes(peak))));
    let name = fit(top.name, room.width / 2);
    let mut blocks = vec![Block::Text(format!("Pipeline {name}: {}", facts.join(", ")))];

    // A parent lasts at least as long as its children and comes before them, so it is kept with them.
    let mut shown = largest(rows.iter().enumerate(), 2 * room.rows, |(_, row)| microseconds(row));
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
    with_memory: bool,
    name_width: usize,
}

impl Stages {
    fn new(heading: &str, whole_s: f64, rows: &[&RegionRow], room: Room) -> Self {
        let with_memory = rows.iter().any(|row| row.allocations.is_some());
        // Beside the memory columns, a screen has no room for the total time.
        let figures: &[&str] = match with_memory {
            true => &["self", "share", "entries", "threads", "allocs", "peak heap", "stack"],
            false => &["self", "share", "entries", "threads", "total"],
        };
        let columns =
            [(heading, Align::Left)].into_iter().chain(figures.iter().map(|&figure| (figure, Align::Right)));
        let name_width = room.width.saturating_sub(if with_memory { 62 } else { 44 }).max(16);
        Self { table: Table::new(columns), whole_s, with_memory, name_width }
    }

    fn time_and_share(&self, name: String, time_s: f64) -> Vec<String> {
        vec![name, seconds(time_s), percent(time_s / self.whole_s)]
    }

    fn stage(&mut self, row: &RegionRow) {
        let indent = " ".repeat((if self.with_memory { 1 } else { 2 }) * row.depth.min(INDENTS));
        let name = fit(row.name, self.name_width.saturating_sub(indent.len()).max(8));
        let mut cells = self.time_and_share(indent + &name, row.self_s);
        cells.extend([count(row.calls), or_missing(row.threads, |threads| format!("{threads:.1}"))]);
        if self.with_memory {
            cells.push(or_missing(row.allocations, count));
            cells.extend([row.peak_heap_bytes, row.stack_bytes].map(|size| or_missing(size, bytes)));
        } else {
            cells.push(seconds(row.total_s));
        }
        self.table.row(cells);
    }

    /// Time that the stages above already include.
    fn part(&mut self, name: &str, time_s: f64) {
        self.table.row(self.time_and_share(format!("({name})"), time_s));
    }

    fn finish(self, left_out: usize) -> Vec<Block> {
        let note =
            format!("Not shown: {}. --format json has them all.", counted(left_out as u64, "shorter region"));
        [Block::Table(self.table)].into_iter().chain((left_out > 0).then_some(Block::Text(note))).collect()
    }
}

pub fn slowest_regions(profile: &Profile, count: usize, room: Room) -> Vec<Vec<Block>> {
    let profile = &*no_profiling::apply(profile);
    let (rows, lines) = (stages::rows(profile), lines::by_pipeline(profile));
    let section = |row: &RegionRow| {
        let name = fit(row.name, room.width.saturating_sub(10).max(20));
        let entries: Vec<Entry> = (lines.get(&row.id).into_iter().flatten().take(LINES_PER_REGION))
            .filter(|(_, weight)| tree::seconds(weight.cpu_ns + weight.wait_ns) >= row.total_s / 20.0)
            .map(|&(site, weight)| Entry {
                figures: [weight.cpu_ns, weight.wait_ns].map(|time| seconds(tree::seconds(time))).to_vec(),
                place: Place::of(profile, Some(site)),
                ..Entry::default()
            })
            .collect();
        let table = (!entries.is_empty()).then(|| places(&["     CPU", "waiting"], "where", &entries, room));
        [Block::Title(format!("{}  {name}", seconds(row.total_s)))].into_iter().chain(table).collect()
    };
    let outermost = rows.iter().filter(|row| row.depth == 0 && row.total_s > 0.0);
    largest(outermost, count, |row| microseconds(row)).into_iter().map(section).collect()
}
