//! Finds the large blocks that a range of addresses touches.
//!
//! A block of at least 2ⁿ bytes, and less than twice that, is listed under the stretch of 2ⁿ bytes in which it starts. No
//! other block of its class can start there.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::live;
use super::table::{Entry, Table};
use crate::meter::EXACT_BYTES;

/// A range is not searched for blocks that are so many times smaller, which would take long.
const MOST_STRETCHES: u64 = 1 << 16;

static STARTS: Table<AtomicU64> = Table::new();
/// A bit for each class that has had a block.
static CLASSES: AtomicU64 = AtomicU64::new(0);

pub fn forget() {
    STARTS.wipe();
}

pub fn resident_bytes() -> u64 {
    STARTS.resident_bytes()
}

#[inline(always)]
fn key(class: u32, stretch: u64) -> u64 {
    stretch << 6 | u64::from(class)
}

#[inline(always)]
fn key_of(address: u64, size: u64) -> Option<u64> {
    (size >= EXACT_BYTES).then(|| key(size.ilog2(), address >> size.ilog2()))
}

#[inline(never)]
pub fn add(address: u64, size: u64) {
    let Some(key) = key_of(address, size) else { return };
    CLASSES.fetch_or(1 << size.ilog2(), Relaxed);
    match STARTS.find(key) {
        // Of a block that was freed unseen.
        Some(stale) => stale.value.store(address, Relaxed),
        None => _ = STARTS.insert(key, |start| start.store(address, Relaxed)),
    }
}

/// Says whether this call removed it. Of threads that give back parts of one block at once, only one may change it.
#[inline(never)]
pub fn remove(address: u64, size: u64) -> bool {
    let is_taken =
        |entry: &Entry<AtomicU64>| entry.value.compare_exchange(address, 0, Relaxed, Relaxed).is_ok();
    key_of(address, size).and_then(|key| STARTS.find(key)).filter(is_taken).inspect(Entry::remove).is_some()
}

/// Calls `each` with the address and the size of each block.
#[inline(always)]
pub fn visit(range: &Range<u64>, mut each: impl FnMut(u64, u64)) {
    let mut classes = CLASSES.load(Relaxed);
    while classes != 0 {
        let class = classes.trailing_zeros();
        classes &= classes - 1;
        let (first, last) = ((range.start >> class).saturating_sub(2), range.end >> class);
        for stretch in first..if last - first <= MOST_STRETCHES { last + 1 } else { first } {
            if let Some((address, size)) = listed(key(class, stretch))
                && address < range.end
                && range.start < address.saturating_add(size)
            {
                each(address, size);
            }
        }
    }
}

#[inline(never)]
fn listed(key: u64) -> Option<(u64, u64)> {
    let address = STARTS.find(key)?.value.load(Relaxed);
    Some((address, live::find(address)?.value.get().size))
}
