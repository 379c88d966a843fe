//! Finds the line that fills a large block, which may not be the one that reserved it.
//!
//! When two samples in a row catch a thread with a register pointing into a block, and the block grew more
//! resident in between, the growth is marked as that stack's. A block that is filled more quickly stays with its
//! allocation.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tare_wire::session::COUNT_MEMORY;
use tare_wire::shared::{MAX_ROWS, View};

use super::peak::{page_faults, resident_bytes};
use super::{FLAGS, rows};
use crate::local::local;
use crate::sys::Lock;

/// Smaller blocks are filled too quickly to be caught.
const WATCHED_BYTES: u64 = 4 << 20;
const MARKS: usize = 32;
/// Each mark takes a row, and a long run must not use them all up.
const MOST_MARKS: u32 = MAX_ROWS as u32 / 8;

#[derive(Clone, Copy)]
struct Watched {
    address: u64,
    /// Zero while this place is free.
    size: u64,
    /// A row, and the bytes that were resident when its stack was seen.
    marks: [(u32, u64); MARKS],
    marks_used: usize,
    /// The page faults of the thread that was last seen pointing here, and the bytes resident then.
    sighting: (u64, u64),
}

const FREE: Watched =
    Watched { address: 0, size: 0, marks: [(0, 0); MARKS], marks_used: 0, sighting: (0, 0) };

static WATCHED: Lock<[Watched; 64]> = Lock::new([FREE; 64]);
static MARKS_MADE: AtomicU32 = AtomicU32::new(0);

pub fn forget() {
    // SAFETY: this runs in a child that has one thread.
    unsafe { WATCHED.force_unlock() };
    WATCHED.lock().iter_mut().for_each(|watched| watched.size = 0);
    MARKS_MADE.store(0, Relaxed);
}

pub fn watch(address: u64, size: u64) {
    if size >= WATCHED_BYTES
        && let Some(place) = WATCHED.lock().iter_mut().find(|watched| watched.size == 0)
    {
        (place.address, place.size, place.marks_used, place.sighting) = (address, size, 0, (u64::MAX, 0));
    }
}

pub fn unwatch(address: u64, size: u64) {
    if size >= WATCHED_BYTES {
        WATCHED
            .lock()
            .iter_mut()
            .filter(|watched| watched.address == address)
            .for_each(|watched| watched.size = 0);
    }
}

/// For the signal handler: the row that the current sample's stack is to be known by, if it is filling a block.
pub fn fill_row(view: &View, registers: &[i64]) -> Option<u32> {
    if FLAGS.load(Relaxed) & COUNT_MEMORY == 0 || MARKS_MADE.load(Relaxed) >= MOST_MARKS {
        return None;
    }
    let faults = page_faults(libc::RUSAGE_THREAD);
    let earlier_faults = local().counting.faults.replace(faults);
    if earlier_faults == faults {
        return None;
    }
    let mut row = None;
    let is_pointed_into = |block: &&mut Watched| {
        registers.iter().any(|&value| (value as u64).wrapping_sub(block.address) < block.size)
    };
    for block in WATCHED.try_lock()?.iter_mut().filter(is_pointed_into) {
        let before = block.marks.get(block.marks_used.wrapping_sub(1)).map_or(0, |&(_, bytes)| bytes);
        let step = block.size / MARKS as u64;
        if before + step >= block.size {
            continue;
        }
        let resident = resident_bytes(block.address, block.size);
        let (sighted_faults, sighted_bytes) = core::mem::replace(&mut block.sighting, (faults, resident));
        let is_growing = sighted_faults == earlier_faults && resident > sighted_bytes;
        // A block that is all there may by now be being read.
        if is_growing && (before + step..block.size - step / 4).contains(&resident) {
            row = row.or_else(|| rows::new_row(view));
            *block.marks.get_mut(block.marks_used)? = (row?, resident);
            block.marks_used += 1;
            MARKS_MADE.fetch_add(1, Relaxed);
        }
    }
    row
}

/// Credits a block's resident bytes. Growth after the last mark goes with that mark.
pub fn share_out(
    address: u64,
    size: u64,
    resident: u64,
    allocation_row: u32,
    credit: &mut impl FnMut(u32, u64),
) {
    let (mut last_row, mut credited) = (allocation_row, 0);
    if size >= WATCHED_BYTES
        && let Some(block) =
            WATCHED.lock().iter().find(|watched| (watched.address, watched.size) == (address, size))
    {
        for &(row, bytes) in block.marks.iter().take(block.marks_used) {
            credit(row, bytes.min(resident).saturating_sub(credited));
            (last_row, credited) = (row, bytes.min(resident).max(credited));
        }
    }
    credit(last_row, resident - credited);
}
