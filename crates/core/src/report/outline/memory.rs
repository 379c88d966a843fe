//! Where memory went.

use std::collections::BTreeSet;

use super::{Block, Entry, Room, UNATTRIBUTED, labelled, largest, places};
use crate::analysis::Summary;
use crate::model::Metric;
use crate::wording::units::{MISSING, bytes};

pub fn memory(summary: &Summary, room: Room) -> Vec<Block> {
    let (profile, memory) = (summary.profile, summary.profile.memory);
    if !profile.measured.has(Metric::Allocated) {
        return Vec::new();
    }
    let peaks = [
        (memory.peak_anonymous_bytes, "anonymous"),
        (memory.peak_file_bytes, "of mapped files"),
        (memory.peak_heap_bytes, "allocated"),
    ];
    let peaks: Vec<_> =
        peaks.iter().filter_map(|&(peak, kind)| Some(format!("{} {kind}", bytes(peak?)))).collect();

    // The peak leads, and the largest allocator and copier join it.
    let columns = [
        (Metric::PeakResident, room.minor_rows),
        (Metric::Allocated, room.minor_rows / 3),
        (Metric::Copied, room.minor_rows / 3),
    ];
    let mut seen = BTreeSet::new();
    let mut entries = Vec::new();
    for (metric, rows) in columns {
        let notable = summary.lines.iter().filter(|line| line.cost[metric] >= summary.tree.all[metric] / 100);
        for line in largest(notable, rows, |line| line.cost[metric]) {
            let figures = columns.map(|(metric, _)| bytes(line.cost[metric])).to_vec();
            entries.extend(seen.insert(line.site).then(|| Entry {
                figures,
                place: summary.place(line.site),
                ..Entry::default()
            }));
        }
    }
    if let Some(rest) = memory.unattributed_bytes.filter(|&rest| rest > 0) {
        entries.push(labelled(UNATTRIBUTED, vec![bytes(rest), MISSING.to_owned(), MISSING.to_owned()]));
    }
    let peaks = (!peaks.is_empty()).then(|| Block::Text(format!("Peak memory: {}", peaks.join(", "))));
    let table =
        (!entries.is_empty()).then(|| places(&["at peak", "allocated", "copied ≥"], "where", &entries, room));
    peaks.into_iter().chain(table).collect()
}
