//! Lists blocks in the shared memory.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use tare_wire::ledger::{FREED, LATE, Listing, MAX_SLOTS, PURGED, SERIAL, SHED, Slot, USED};
use tare_wire::shared::{CountingTotals, Shortfall};

use super::live::Block;
use super::{cpython, flags};
use crate::connection;
use crate::meter::EXACT_BYTES;

/// One more than the first unused slot, below a count of changes that tells a list which only looks the same.
static UNUSED: AtomicU64 = AtomicU64::new(0);

pub fn forget() {
    UNUSED.store(0, Relaxed);
}

#[inline(always)]
fn changed(list: u64, first: u32) -> u64 {
    (list >> 32).wrapping_add(1) << 32 | u64::from(first)
}

#[inline(always)]
fn claim(totals: &CountingTotals) -> Option<u32> {
    let rest = |list: u64| {
        Some(changed(list, connection::slot((list as u32).checked_sub(1)?)?.next_unused.load(Relaxed)))
    };
    let fresh = |used: u32| ((used as usize) < MAX_SLOTS).then(|| used + 1);
    let reused = UNUSED.fetch_update(AcqRel, Acquire, rest).map(|list| list as u32 - 1);
    reused.or_else(|_| totals.slots_used.fetch_update(Relaxed, Relaxed, fresh)).ok()
}

#[inline(always)]
fn release(number: u32, slot: &Slot, state: u32) {
    let unused = (state & !(SERIAL - 1)).wrapping_add(SERIAL);
    if slot.state.compare_exchange(state, unused, AcqRel, Relaxed).is_ok() {
        _ = UNUSED.fetch_update(AcqRel, Acquire, |list| {
            slot.next_unused.store(list as u32, Relaxed);
            Some(changed(list, number + 1))
        });
    }
}

#[inline(never)]
pub fn open(totals: &CountingTotals, address: u64, block: &Block) -> Option<u32> {
    let row = block.row?;
    let claimed = claim(totals).and_then(|number| Some((number, connection::slot(number)?)));
    let (number, slot) = flags::or_note(claimed, Shortfall::Room)?;
    let is_exact = block.size >= EXACT_BYTES;
    slot.row.store(row, Release);
    slot.born.store(totals.now.load(Relaxed), Release);
    slot.peak_at_birth.store(totals.peak_pages.load(SeqCst), Release);
    slot.address.store(if is_exact { address } else { 0 }, Release);
    slot.bytes.store(block.weight, Release);
    slot.filled_bytes.store(if is_exact { 0 } else { block.weight }, Release);
    let state = (slot.state.load(Relaxed) & !(SERIAL - 1)) | USED | if block.is_purged { PURGED } else { 0 };
    slot.state.store(if cpython::is_shutting_down() { state | LATE } else { state }, Release);
    Some(number)
}

#[inline(never)]
pub fn close(totals: &CountingTotals, number: u32) {
    let Some(slot) = connection::slot(number) else { return };
    let (state, peak) = (slot.state.load(Relaxed), totals.peak_pages.load(SeqCst));
    let is_shed = state & LATE == 0 && cpython::is_shutting_down();
    if is_shed {
        totals.is_shutting_down.store(1, Relaxed);
    } else if slot.peak_at_birth.load(Relaxed) >= peak {
        return release(number, slot, state);
    }
    slot.peak_at_death.store(peak, Release);
    slot.state.store(state | FREED | if is_shed { SHED } else { 0 }, Release);
}

pub fn listings(totals: &CountingTotals) -> impl Iterator<Item = (u32, &'static Slot, Listing)> {
    let slots =
        (0..totals.slots_used.load(Relaxed)).map_while(|number| Some((number, connection::slot(number)?)));
    slots.filter_map(|(number, slot)| Some((number, slot, slot.listing()?)))
}

/// Drops the freed blocks that were kept for an earlier peak.
pub fn sweep(totals: &CountingTotals, peak: u32) {
    for (number, slot, listing) in listings(totals) {
        if listing.state & (FREED | SHED) == FREED && listing.peak_at_death < peak {
            release(number, slot, listing.state);
        }
    }
}

/// Whether a child may share the pages of a block that was born then.
pub fn has_forked_since(totals: &CountingTotals, born: u32) -> bool {
    totals.last_fork.load(Relaxed) > born
}
