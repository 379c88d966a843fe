//! Finds the line that fills a large block, which may not be the one that reserved it.
//!
//! When two samples in a row catch a thread with a register pointing into a block, and the block grew more
//! resident in between, the growth is marked as that stack's. A block that is filled more quickly stays with its
//! allocation.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use tare_wire::record::Record;
use tare_wire::session::COUNT_MEMORY;
use tare_wire::shared::{CountingTotals, MAX_ROWS};

use super::{arenas, flags, ledger, resident, rows};
use crate::connection;
use crate::sys::Turn;
use crate::workspace::Buffer;

/// Smaller blocks are filled too quickly to be caught.
const WATCHED_BYTES: u64 = 4 << 20;
const MARKS: u64 = 32;
/// Each mark takes a row, and a long run must not use them all up.
const MOST_MARKS: u32 = MAX_ROWS as u32 / 8;

struct Watched {
    /// One more than the block's slot, or zero while this place is free.
    slot: AtomicU32,
    /// The bytes that were resident at the last mark.
    marked_bytes: AtomicU64,
    /// The page faults of the thread that was last seen pointing here, and the bytes resident then.
    sighting: (AtomicU64, AtomicU64),
}

// SAFETY: every field is an atomic, and zeros are a free place.
static WATCHED: [Watched; 64] = unsafe { core::mem::zeroed() };
static MARKING: Turn = Turn::new();
static MARKS_MADE: AtomicU32 = AtomicU32::new(0);

pub fn forget() {
    MARKING.free();
    WATCHED.iter().for_each(|watched| watched.slot.store(0, Relaxed));
    MARKS_MADE.store(0, Relaxed);
}

pub fn watch(slot: u32, size: u64) {
    if size >= WATCHED_BYTES
        && let Some(place) =
            WATCHED.iter().find(|place| place.slot.compare_exchange(0, slot + 1, Acquire, Relaxed).is_ok())
    {
        place.marked_bytes.store(0, Relaxed);
        place.sighting.0.store(u64::MAX, Relaxed);
    }
}

pub fn unwatch(slot: u32, size: u64) {
    if size >= WATCHED_BYTES
        && let Some(place) = WATCHED.iter().find(|place| place.slot.load(Relaxed) == slot + 1)
    {
        place.slot.store(0, Release);
    }
}

/// For the signal handler: the row that the current sample's stack is to be known by, if it is filling a block.
/// `last_faults` is the thread's own.
pub fn fill_row(tid: u32, last_faults: &AtomicU64, registers: &[i64], buffer: &mut Buffer) -> Option<u32> {
    let totals = &flags::counting(COUNT_MEMORY)?.shared.header.counting;
    let faults = resident::page_faults(libc::RUSAGE_THREAD);
    let earlier_faults = Some(last_faults.swap(faults, Relaxed)).filter(|&earlier| earlier != faults)?;
    arenas::note_faults(tid);
    let (_turn, mut row) = (MARKING.take().filter(|_| MARKS_MADE.load(Relaxed) < MOST_MARKS)?, None);
    for watched in &WATCHED {
        let Some(slot) = watched.slot.load(Acquire).checked_sub(1) else { continue };
        let Some(block) = connection::slot(slot).and_then(|slot| slot.listing()) else { continue };
        let (before, step) = (watched.marked_bytes.load(Relaxed), block.bytes / MARKS);
        let mut offsets = registers.iter().map(|&value| (value as u64).wrapping_sub(block.address));
        let Some(offset) = offsets.find(|&offset| offset < block.bytes && before + step < block.bytes) else {
            continue;
        };
        let bytes = resident::mapped_bytes(block.address, block.bytes);
        let sighted = (watched.sighting.0.swap(faults, Relaxed), watched.sighting.1.swap(bytes, Relaxed));
        // A block that is all there may by now be being read.
        if sighted.0 == earlier_faults
            && bytes > sighted.1
            && (before + step..block.bytes - step / 4).contains(&bytes)
        {
            watched.marked_bytes.store(bytes, Relaxed);
            if is_written_near(totals, buffer, &block, offset) {
                row = row.or_else(rows::fresh);
                connection::write(&Record::Filled { slot, serial: block.serial(), row: row?, bytes });
                MARKS_MADE.fetch_add(1, Relaxed);
            }
        }
    }
    row
}

/// Reading untouched zeros causes page faults too.
fn is_written_near(
    totals: &CountingTotals,
    buffer: &mut Buffer,
    block: &tare_wire::ledger::Listing,
    offset: u64,
) -> bool {
    let start = offset.saturating_sub(WATCHED_BYTES / 2).min(block.bytes.saturating_sub(WATCHED_BYTES));
    let may_be_shared = ledger::has_forked_since(totals, block.born);
    // More than a page or two, which the allocator writes itself.
    resident::PageMap::new(totals, buffer).filled_bytes(
        block.address.wrapping_add(start),
        WATCHED_BYTES,
        may_be_shared,
    ) > WATCHED_BYTES / 64
}
