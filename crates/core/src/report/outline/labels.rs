//! The heaviest labels of each key. Regions, requests, statements and peers have tables of their own.

use super::time::{share_and_time, time_heading};
use super::{Block, Room, figures_then, unless_empty};
use crate::analysis::{Summary, labels};
use crate::model::{Metric, PEER, REGION, REQUEST, STATEMENT};
use crate::report::safe;
use crate::wording::shorten_middle;

const MOST_KEYS: usize = 4;

pub fn table(summary: &Summary, room: Room) -> Vec<Block> {
    let rows = labels::rows(summary.profile);
    // Those tables need times, which an imported file may lack.
    let has_times = summary.profile.measured.has(Metric::Cpu);
    let has_table = |key| key == REGION || has_times && [REQUEST, STATEMENT, PEER].contains(&key);
    let keys = rows.chunk_by(|row, next| row.key == next.key).filter(|rows| !has_table(rows[0].key));
    let mut table = figures_then(&["share", time_heading(summary)], "label");
    for row in
        keys.take(room.listed(MOST_KEYS)).flat_map(|rows| rows.iter().take(room.listed(room.minor_rows)))
    {
        let label = shorten_middle(&safe::terminal(&format!("{}={}", row.key, row.name)), room.width * 2 / 3);
        table.row(share_and_time(summary, &row.cost).into_iter().chain([label]));
    }
    Vec::from_iter(unless_empty(table))
}
