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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_meets_just_the_large_blocks_that_it_overlaps() {
        let mut state = 1;
        let mut below = |limit: u64| {
            state = tare_wire::mix(state, 1);
            (state >> 8) % limit
        };
        let (start, mut blocks) = (1 << 40, Vec::new());
        let mut end = start;
        for _ in 0..300 {
            let least = (EXACT_BYTES / 2) << below(8);
            let (address, size) = (end + below(2) * below(1 << 20), least + below(least));
            live::insert(address, live::Block::new(size, size, 0)).unwrap();
            add(address, size);
            blocks.push((address, size));
            end = address + size;
        }
        // Each block's first and last byte and those beside it, and then ranges anywhere.
        let edges = blocks
            .iter()
            .flat_map(|&(address, size)| [address - 1, address, address + size - 1, address + size]);
        let mut ranges: Vec<_> = edges.map(|byte| byte..byte + 1).collect();
        for _ in 0..300 {
            let from = start + below(end - start);
            ranges.push(from..from + 1 + below(20 << 20));
        }

        blocks.retain(|&(address, size)| size >= EXACT_BYTES && (below(4) > 0 || !remove(address, size)));
        for range in ranges {
            let mut met = Vec::new();
            visit(&range, |address, size| met.push((address, size)));
            met.sort();
            let overlaps =
                |&(address, size): &(u64, u64)| address < range.end && range.start < address + size;
            assert_eq!(met, Vec::from_iter(blocks.iter().copied().filter(overlaps)), "{range:x?}");
        }
        let (address, size) = blocks[0];
        assert_eq!([remove(address, size), remove(address, size)], [true, false]);
    }
}
