//! Where memory went.

use super::{Block, Entry, Inside, Room, UNATTRIBUTED, callees, labelled, largest, places};
use crate::analysis::lines::Line;
use crate::analysis::memory::{growth, keeping_place};
use crate::analysis::{Finding, Summary};
use crate::model::Metric;
use crate::wording::units::{MISSING, bytes, counted};

/// A line with less than this part of a column earns no row by it.
const MINOR: u64 = 100;
/// So many rows may name a place in a library, if that has this share of their column.
const OPENED: usize = 2;
const MAJOR: f64 = 0.1;
/// With more, a terminal has no room left to say where.
const NARROW_COLUMNS: usize = 4;

struct Column {
    heading: &'static str,
    /// By which a line that it brings in is named.
    metric: Metric,
    /// One for each of the summary's lines.
    amounts: Vec<u64>,
    suffix: &'static str,
    /// How many lines it may bring into the table.
    rows: usize,
}

pub fn memory(summary: &Summary, findings: &[Finding], room: Room) -> Vec<Block> {
    let columns = columns(summary, findings, room);
    if columns.is_empty() {
        return Vec::new();
    }
    let figures = |lines: &[usize]| {
        let total = |column: &Column| sum(lines.iter().map(|&line| column.amounts[line]));
        columns.iter().map(|column| bytes(total(column)) + column.suffix).collect()
    };
    let (mut shown, mut entries) = (Vec::new(), Vec::new());
    for Column { amounts, rows, metric, .. } in &columns {
        let least = sum(amounts.iter().copied()) / MINOR;
        let notable = (0..amounts.len()).filter(|&line| amounts[line] >= least);
        for line in largest(notable, *rows, |&line| amounts[line]) {
            if !shown.contains(&line) {
                let place = match metric {
                    Metric::Live => keeping_place(summary, &summary.lines[line]),
                    _ => summary.place_by(&summary.lines[line], *metric),
                };
                let inside = Vec::from_iter(
                    inside(summary, &summary.lines[line], *metric).filter(|_| entries.len() < OPENED),
                );
                entries.push(Entry { inside, ..Entry::at(place, figures(&[line])) });
                shown.push(line);
            }
        }
    }

    let has_any = |line: &usize| columns.iter().any(|column| column.amounts[*line] > 0);
    let others: Vec<usize> =
        (0..summary.lines.len()).filter(|line| has_any(line) && !shown.contains(line)).collect();
    let label = counted(others.len() as u64, "other line");
    entries.extend((!others.is_empty()).then(|| labelled(&label, figures(&others))));
    if let Some(rest) = summary.profile.memory.unattributed_bytes.filter(|&rest| rest > 0)
        && let Some(at) = columns.iter().position(|column| column.metric == Metric::PeakResident)
    {
        let mut figures = vec![MISSING.to_owned(); columns.len()];
        figures[at] = bytes(rest);
        entries.push(labelled(UNATTRIBUTED, figures));
    }
    let headings: Vec<_> = columns.iter().map(|column| column.heading).collect();
    peaks(summary).into_iter().chain(places(&headings, "where", &entries, room)).collect()
}

fn inside<'a>(summary: &Summary<'a>, line: &Line, metric: Metric) -> Option<Inside<'a>> {
    let inside = summary.below(line, |_, cost| cost[metric])?.inside(None)?;
    let share = inside.cost[metric] as f64 / summary.tree.all[metric] as f64;
    (share >= MAJOR).then(|| callees::inside(summary, &inside, share))
}

/// Those that were measured. Growth leads, where there is any to speak of.
fn columns(summary: &Summary, findings: &[Finding], room: Room) -> Vec<Column> {
    let (profile, few) = (summary.profile, room.minor_rows / 3);
    let of = |metric, heading, rows| {
        let amounts = summary.lines.iter().map(|line| line.cost[metric]).collect();
        profile.measured.has(metric).then_some(Column { heading, metric, amounts, suffix: "", rows })
    };
    let growth = growth(summary);
    let grows = findings.iter().any(|finding| finding.note.code == "memory_growth")
        && growth.iter().any(|&rate| rate > Some(0.0));
    let rates = growth.iter().map(|rate| rate.unwrap_or(0.0) as u64).collect();
    let live = if profile.selected.window.is_some() { "lived on" } else { "at end" };
    let columns = [
        grows.then_some(Column {
            heading: "growth",
            metric: Metric::Live,
            amounts: rates,
            suffix: "/s",
            rows: room.minor_rows,
        }),
        of(Metric::PeakResident, "at peak", room.minor_rows),
        of(Metric::Live, live, if profile.measured.has(Metric::Allocated) { few } else { room.minor_rows }),
        of(Metric::Allocated, "allocated", few),
        of(Metric::Copied, "copied ≥", few),
    ];
    columns.into_iter().flatten().take(if room.width < 100 { NARROW_COLUMNS } else { usize::MAX }).collect()
}

fn sum(amounts: impl Iterator<Item = u64>) -> u64 {
    amounts.fold(0, u64::saturating_add)
}

fn peaks(summary: &Summary) -> Option<Block> {
    let memory = summary.profile.memory;
    let peaks = [
        (memory.peak_anonymous_bytes, "anonymous"),
        (memory.peak_file_bytes, "of mapped files"),
        (memory.peak_heap_bytes, "of heap"),
    ];
    let peaks: Vec<_> =
        peaks.iter().filter_map(|&(peak, kind)| Some(format!("{} {kind}", bytes(peak?)))).collect();
    (!peaks.is_empty()).then(|| Block::Text(format!("Peak memory: {}", peaks.join(", "))))
}
