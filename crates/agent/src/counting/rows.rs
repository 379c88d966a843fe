//! Hands out rows, and tells tare what each one counts.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use tare_wire::record::Record;
use tare_wire::session::{COUNT_CALLS, COUNT_COPIES, COUNT_IO};
use tare_wire::shared::{MANY_NODES, MANY_ROWS, MAX_ROWS, Row, Shortfall};

use super::flags::{self, or_note};
use super::table::Table;
use crate::connection;
use crate::space::Pages;

/// By a hash of the stack, the path or the call site.
static ROWS: Table<AtomicU32> = Table::new();

/// Hashes of the paths from the root that stacks took lately.
#[unsafe(link_section = ".bss.tables")]
static PATHS: Pages<[AtomicU32; 1 << 14]> = Pages([const { AtomicU32::new(0) }; _]);

pub fn forget() {
    ROWS.wipe();
}

pub fn resident_bytes() -> u64 {
    ROWS.resident_bytes()
}

#[inline(always)]
pub fn get(row: u32) -> Option<&'static Row> {
    connection::row(row)
}

#[inline(always)]
pub fn find(key: u64) -> Option<u32> {
    ROWS.find(key | 1).map(|entry| entry.value.load(Relaxed))
}

/// Whether stacks must be shortened from now on, since running out of rows would cost all counts.
#[inline(always)]
pub fn are_crowded() -> bool {
    let most = if flags::has(COUNT_CALLS | COUNT_COPIES | COUNT_IO) { MAX_ROWS / 4 * 3 } else { MANY_ROWS };
    connection::view().map(|view| &view.shared.header.counting).is_some_and(|totals| {
        totals.rows_used.load(Relaxed) as usize >= most || totals.nodes_used.load(Relaxed) >= MANY_NODES
    })
}

pub fn fresh() -> Option<u32> {
    let header = &connection::view()?.shared.header;
    let row = header
        .counting
        .rows_used
        .fetch_update(Relaxed, Relaxed, |used| ((used as usize) < MAX_ROWS).then(|| used + 1));
    let row = or_note(row.ok(), Shortfall::Rows)?;
    or_note(get(row), Shortfall::Room).map(|_| row)
}

/// How many of a stack's frames, which come innermost first, it does not share with earlier stacks.
fn new_nodes(frames: impl DoubleEndedIterator<Item = u64>) -> u32 {
    let mut path = 0;
    let is_new = |frame| {
        path = tare_wire::mix(path, frame);
        u32::from(PATHS.0[(path >> 32) as usize % PATHS.0.len()].swap(path as u32, Relaxed) != path as u32)
    };
    frames.rev().map(is_new).sum()
}

/// A row that tare was not told about counts for nothing, so that is noted as a shortfall.
pub fn find_or_add<'a>(key: u64, describe: impl FnOnce(u32) -> Record<'a>) -> Option<u32> {
    find(key).or_else(|| {
        let row = fresh()?;
        let record = describe(row);
        if let Record::StackRow { frames, addresses, .. } = &record {
            let header = &connection::view()?.shared.header;
            let frames = frames.0.iter().map(|&[key, offset]| key.wrapping_add(offset));
            header.counting.nodes_used.fetch_add(new_nodes(frames.chain(addresses.iter().copied())), Relaxed);
            are_crowded().then(|| header.note(Shortfall::Depth));
        }
        or_note(connection::write(&record).then_some(()), Shortfall::Behind)?;
        ROWS.insert(key | 1, |value| value.store(row, Relaxed)).map(|()| row)
    })
}
