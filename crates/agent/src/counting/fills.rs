//! Finds the line that fills a large block, which may not be the one that reserved it.
//!
//! When two samples in a row catch a thread with a register pointing into a block, and the block grew more
//! resident in between, the growth is marked as that stack's. A block that is filled more quickly stays with its
//! allocation.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use tare_wire::session::COUNT_MEMORY;
use tare_wire::shared::MAX_ROWS;

use super::{flags, resident, rows};
use crate::sys::Turn;

/// Smaller blocks are filled too quickly to be caught.
const WATCHED_BYTES: u64 = 4 << 20;
const MARKS: usize = 32;
/// Each mark takes a row, and a long run must not use them all up.
const MOST_MARKS: u32 = MAX_ROWS as u32 / 8;

struct Watched {
    /// Zero while this place is free.
    address: AtomicU64,
    /// Set last.
    size: AtomicU64,
    /// A row, and the bytes that were resident when its stack was seen.
    marks: [(AtomicU32, AtomicU64); MARKS],
    marks_used: AtomicUsize,
    /// The page faults of the thread that was last seen pointing here, and the bytes resident then.
    sighting: (AtomicU64, AtomicU64),
}

// SAFETY: every field is an atomic, and zeros are a free place.
static WATCHED: [Watched; 64] = unsafe { core::mem::zeroed() };
static MARKING: Turn = Turn::new();
static MARKS_MADE: AtomicU32 = AtomicU32::new(0);

impl Watched {
    fn marks(&self) -> impl DoubleEndedIterator<Item = (u32, u64)> {
        let used = &self.marks[..self.marks_used.load(Acquire).min(MARKS)];
        used.iter().map(|(row, bytes)| (row.load(Relaxed), bytes.load(Relaxed)))
    }

    fn free(&self) {
        self.size.store(0, Relaxed);
        self.address.store(0, Release);
    }
}

pub fn forget() {
    MARKING.free();
    WATCHED.iter().filter(|watched| watched.address.load(Relaxed) != 0).for_each(Watched::free);
    MARKS_MADE.store(0, Relaxed);
}

pub fn watch(address: u64, size: u64) {
    if size >= WATCHED_BYTES
        && let Some(place) =
            WATCHED.iter().find(|place| place.address.compare_exchange(0, address, Acquire, Relaxed).is_ok())
    {
        place.marks_used.store(0, Relaxed);
        place.sighting.0.store(u64::MAX, Relaxed);
        place.size.store(size, Release);
    }
}

fn find(address: u64, size: u64) -> Option<&'static Watched> {
    (size >= WATCHED_BYTES)
        .then(|| WATCHED.iter().find(|watched| watched.address.load(Relaxed) == address))?
}

pub fn unwatch(address: u64, size: u64) {
    find(address, size).into_iter().for_each(Watched::free);
}

/// For the signal handler: the row that the current sample's stack is to be known by, if it is filling a block.
/// `last_faults` is the thread's own.
pub fn fill_row(last_faults: &AtomicU64, registers: &[i64]) -> Option<u32> {
    if !flags::has(COUNT_MEMORY) || MARKS_MADE.load(Relaxed) >= MOST_MARKS {
        return None;
    }
    let faults = resident::page_faults(libc::RUSAGE_THREAD);
    let earlier_faults = Some(last_faults.swap(faults, Relaxed)).filter(|&earlier| earlier != faults)?;
    let (_turn, mut row) = (MARKING.take()?, None);
    for block in &WATCHED {
        let (size, address) = (block.size.load(Acquire), block.address.load(Relaxed));
        let (before, step) = (block.marks().next_back().map_or(0, |(_, bytes)| bytes), size / MARKS as u64);
        if before + step >= size
            || !registers.iter().any(|&value| (value as u64).wrapping_sub(address) < size)
        {
            continue;
        }
        let resident = resident::bytes(address, size);
        let sighted = (block.sighting.0.swap(faults, Relaxed), block.sighting.1.swap(resident, Relaxed));
        // A block that is all there may by now be being read.
        if sighted.0 == earlier_faults
            && resident > sighted.1
            && (before + step..size - step / 4).contains(&resident)
        {
            row = row.or_else(rows::fresh);
            let used = block.marks_used.load(Relaxed);
            let mark = block.marks.get(used)?;
            mark.0.store(row?, Relaxed);
            mark.1.store(resident, Relaxed);
            _ = block.marks_used.compare_exchange(used, used + 1, Release, Relaxed);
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
    for (row, bytes) in find(address, size).into_iter().flat_map(Watched::marks) {
        credit(row, bytes.min(resident).saturating_sub(credited));
        (last_row, credited) = (row, bytes.min(resident).max(credited));
    }
    credit(last_row, resident - credited);
}
