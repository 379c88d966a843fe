//! The tables of a profile that do not follow the flame graph's switches.

use std::cmp::Reverse;

use super::page::Block;
use crate::analysis::Summary;
use crate::analysis::lines::Line;
use crate::analysis::stages::RegionRow;
use crate::model::{Io, Language, Metric, Profile};
use crate::report::Align::{self, Left, Right};
use crate::report::comparison::Rows;
use crate::report::outline::command_line;
use crate::wording::units::{MISSING, bytes, count, counted, or_missing, percent, seconds};

/// Longer tables are cut, so that a page's size does not follow the number of ranks, files or regions.
const MOST_ROWS: usize = 1000;
/// Deeper stages are indented no further.
const MOST_INDENTS: usize = 24;
/// Smaller shares are not among the top lines.
const NOTABLE: f64 = 0.005;

/// A command line without the folders of absolute paths.
pub fn command(words: &[String]) -> Option<String> {
    let name = |word: &String| match word.rsplit_once('/') {
        Some((_, name)) if word.starts_with('/') && !name.is_empty() => name.to_owned(),
        _ => word.clone(),
    };
    command_line(&words.iter().map(name).collect::<Vec<_>>())
}

/// A table without the columns in which nothing was measured.
fn table<const N: usize>(
    columns: [(&'static str, Align); N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<Block> {
    let mut rows: Vec<_> = rows.collect();
    let left_out = rows.len().saturating_sub(MOST_ROWS) as u64;
    rows.truncate(MOST_ROWS);
    let kept: Vec<_> = (0..N).filter(|&column| rows.iter().any(|row| row[column] != MISSING)).collect();
    let cells: Vec<_> =
        rows.iter().map(|row| kept.iter().map(|&column| row[column].clone()).collect()).collect();
    let columns = kept.iter().map(|&column| columns[column]).collect();
    let note = format!("Not shown: {}. --format json has them all.", counted(left_out, "row"));
    let table = (!rows.is_empty()).then_some(Block::Table(Rows { columns, cells }));
    table.into_iter().chain((left_out > 0).then_some(Block::Paragraph(note))).collect()
}

/// The lines that the terminal's report leads with.
pub fn top_lines(summary: &Summary, most: usize) -> Vec<Block> {
    let profile = summary.profile;
    let row = |line: &Line| {
        let (place, share) = (summary.place(line.site), summary.share(&line.cost));
        let margin = summary.margin(share).map(|margin| format!(" ±{:.0}", (margin * 100.0).max(1.0)));
        let time_s = profile.measured.has(Metric::Cpu).then(|| line.cost.cpu_s());
        let calls = line.site.and_then(|site| profile.sites[site as usize].calls);
        let each_s =
            time_s.zip(calls.filter(|&calls| calls > 0)).map(|(time_s, calls)| time_s / calls as f64);
        let expression = place.brief_expression().filter(|_| place.language == Language::Python);
        let callee = line.callee.map(|callee| format!(" → {}", profile.functions[callee as usize].name));
        [
            percent(share) + &margin.unwrap_or_default(),
            or_missing(time_s, seconds),
            or_missing(calls, count),
            or_missing(each_s, seconds),
            or_missing(place.location(), |location| location),
            place.function.to_owned(),
            or_missing(expression, |expression| expression + &callee.unwrap_or_default()),
        ]
    };
    let time = if profile.imported_from.is_some() { "time" } else { "CPU" };
    let columns = [
        ("share", Right),
        (time, Right),
        ("calls", Right),
        ("per call", Right),
        ("where", Left),
        ("function", Left),
        ("expression", Left),
    ];
    table(
        columns,
        summary.lines.iter().take(most).filter(|line| summary.share(&line.cost) >= NOTABLE).map(row),
    )
}

/// Every pipeline with its stages under it. Shares are of the pipeline.
pub fn stages(summary: &Summary) -> Vec<Block> {
    let mut pipelines: Vec<_> = summary.regions.chunk_by(|_, next| next.depth > 0).collect();
    pipelines.sort_by(|a, b| b[0].total_s.total_cmp(&a[0].total_s));
    let row = |row: &RegionRow, top: &RegionRow| {
        let branch = if row.depth > 0 { "└ " } else { "" };
        [
            format!("{}{branch}{}", "    ".repeat(row.depth.saturating_sub(1).min(MOST_INDENTS)), row.name),
            seconds(row.total_s),
            seconds(row.self_s),
            percent(row.self_s / top.total_s),
            or_missing(row.calls, count),
            or_missing(row.calls, |calls| seconds(row.total_s / calls as f64)),
            or_missing(row.threads, |threads| format!("{threads:.1}")),
            or_missing(row.allocations, count),
            or_missing(row.peak_heap_bytes, bytes),
            or_missing(row.stack_bytes, bytes),
        ]
    };
    let columns = [
        ("stage", Left),
        ("total wall", Right),
        ("self wall", Right),
        ("self share", Right),
        ("entries", Right),
        ("per entry", Right),
        ("threads", Right),
        ("allocations", Right),
        ("peak heap", Right),
        ("stack", Right),
    ];
    table(columns, pipelines.iter().flat_map(|rows| rows.iter().map(|stage| row(stage, &rows[0]))))
}

pub fn files(profile: &Profile) -> Vec<Block> {
    let row = |path: &str, io: Io, seeks| {
        let (read, written) = (bytes(io.read_bytes), bytes(io.written_bytes));
        [count(io.reads), read, count(io.writes), written, or_missing(seeks, count), path.to_owned()]
    };
    let mut files: Vec<_> = profile.files.iter().collect();
    files.sort_by_key(|file| Reverse(file.io.read_bytes.saturating_add(file.io.written_bytes)));
    let rest =
        profile.unattributed_io.filter(|&io| io != Io::default()).map(|io| row("unattributed", io, None));
    let columns = [
        ("reads", Right),
        ("read", Right),
        ("writes", Right),
        ("written", Right),
        ("seeks", Right),
        ("file", Left),
    ];
    table(
        columns,
        rest.into_iter().chain(files.iter().map(|file| row(&file.path, file.io, Some(file.io.seeks)))),
    )
}

/// Busiest first. A lone process needs no table.
pub fn processes(profile: &Profile) -> Vec<Block> {
    let mut processes: Vec<_> = profile.processes.iter().filter(|_| profile.processes.len() > 1).collect();
    processes.sort_by(|a, b| b.cpu_s.unwrap_or(0.0).total_cmp(&a.cpu_s.unwrap_or(0.0)));
    let rows = processes.iter().map(|process| {
        [
            or_missing(process.cpu_s, seconds),
            or_missing(process.pid, |pid| pid.to_string()),
            or_missing(process.rank, |rank| rank.to_string()),
            or_missing(process.host.clone(), |host| host),
            or_missing(command(&process.command), |command| super::plot::shorten(&command, 300)),
        ]
    });
    table([("CPU", Right), ("pid", Right), ("rank", Right), ("host", Left), ("command", Left)], rows)
}
