//! Hands out rows, and tells tare what each one counts.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use tare_wire::record::Record;
use tare_wire::session::{COUNT_CALLS, COUNT_COPIES, COUNT_IO};
use tare_wire::shared::{MANY_ROWS, MAX_ROWS, Row, Shortfall};

use super::flags::{self, or_note};
use super::table::Table;
use crate::connection;

/// By a hash of the stack, the path or the call site.
static ROWS: Table<AtomicU32> = Table::new();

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
    connection::view()
        .is_some_and(|view| view.shared.header.counting.rows_used.load(Relaxed) as usize >= most)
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

/// A row that tare was not told about counts for nothing, so that is noted as a shortfall.
pub fn find_or_add<'a>(key: u64, describe: impl FnOnce(u32) -> Record<'a>) -> Option<u32> {
    find(key).or_else(|| {
        let row = fresh()?;
        or_note(connection::write(&describe(row)).then_some(()), Shortfall::Behind)?;
        ROWS.insert(key | 1, |value| value.store(row, Relaxed)).map(|()| row)
    })
}
