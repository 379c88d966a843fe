//! Catches a peak of anonymous resident memory just before the free that ends it.
//!
//! No thread waits for another, and none relies on another's unfinished work: one that is about to free at a new height
//! measures the blocks itself, and only then names the peak. A thread that comes late finds a peak as high as its own
//! reading, and changes nothing.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

use tare_wire::ledger::{Listing, SERIAL, Slot};
use tare_wire::shared::{CountingTotals, Shortfall, View};

use super::{flags, ledger, live, ranges, resident, rows};
use crate::arch::PAGE;
use crate::connection;
use crate::workspace::{self, Workspace};

/// A new peak is higher than the last by this part, which bounds both the error and the work.
const RISE_DIVISOR: u64 = 100;
const SMALLEST_STEP_BYTES: u64 = 512 << 10;

/// The part of the last peak that blocks accounted for; the page faults and the heap at the last test that was finished;
/// and the bytes freed since the last test.
static ATTRIBUTED_BYTES: AtomicU64 = AtomicU64::new(0);
static FAULTS: AtomicU64 = AtomicU64::new(0);
static TESTED_HEAP_BYTES: AtomicU64 = AtomicU64::new(0);
static FREED_BYTES: AtomicU64 = AtomicU64::new(0);
static TESTS: AtomicU32 = AtomicU32::new(0);

pub fn forget() {
    [&ATTRIBUTED_BYTES, &FAULTS, &TESTED_HEAP_BYTES, &FREED_BYTES]
        .iter()
        .for_each(|word| word.store(0, Relaxed));
}

/// Little is lost by letting small frees pass, and less while the heap stands still.
#[inline(always)]
pub fn before_free(view: &View, weight: u64) {
    let totals = &view.shared.header.counting;
    let step = SMALLEST_STEP_BYTES.max(u64::from(totals.peak_pages.load(Relaxed)) * PAGE / RISE_DIVISOR);
    let (freed_bytes, heap_bytes) =
        (FREED_BYTES.load(Relaxed).saturating_add(weight), totals.heap_bytes.load(Relaxed));
    let has_grown = heap_bytes > TESTED_HEAP_BYTES.load(Relaxed).saturating_add(step);
    let is_due = weight >= step || freed_bytes >= if has_grown { step } else { 16 * step };
    FREED_BYTES.store(if is_due { 0 } else { freed_bytes }, Relaxed);
    if is_due && view.shared.header.is_measuring() {
        test(view, heap_bytes, step);
    }
}

/// Memory rises only with the heap, or now and then unseen, and only through page faults.
#[inline(never)]
fn test(view: &View, heap_bytes: u64, step: u64) {
    let may_have_risen =
        TESTS.fetch_add(1, Relaxed).is_multiple_of(16) || heap_bytes > ATTRIBUTED_BYTES.load(Relaxed) + step;
    if may_have_risen && resident::page_faults(libc::RUSAGE_SELF) != FAULTS.load(Relaxed) {
        update(view);
    }
    TESTED_HEAP_BYTES.store(heap_bytes, Relaxed);
}

#[inline(never)]
pub fn update(view: &View) {
    let totals = &view.shared.header.counting;
    let is_above = |bytes: u64, peak: u32| bytes / PAGE > u64::from(peak) + u64::from(peak) / RISE_DIVISOR;
    let work = |workspace: &mut Workspace| {
        let faults = resident::page_faults(libc::RUSAGE_SELF);
        let with_tables = resident::anonymous_bytes(totals);
        let without_tables = || with_tables.saturating_sub(totals.own_bytes.load(Relaxed));
        if is_above(without_tables(), totals.peak_pages.load(SeqCst)) {
            totals
                .own_bytes
                .store(live::resident_bytes() + ranges::resident_bytes() + rows::resident_bytes(), Relaxed);
            let (bytes, filled_bytes) = (without_tables(), measure_blocks(totals, workspace));
            let pages = (bytes / PAGE).min(u32::MAX.into()) as u32;
            if totals
                .peak_pages
                .fetch_update(SeqCst, SeqCst, |peak| is_above(bytes, peak).then_some(pages))
                .is_ok()
            {
                ATTRIBUTED_BYTES.store(filled_bytes.min(bytes), Relaxed);
                ledger::sweep(totals, pages);
            }
        }
        FAULTS.store(faults, Relaxed);
    };
    flags::or_note(workspace::with(work), Shortfall::Room);
}

/// Returns the sum.
fn measure_blocks(totals: &CountingTotals, workspace: &mut Workspace) -> u64 {
    let mut pages = resident::PageMap::new(totals, &mut workspace.buffer);
    let blocks = ledger::listings(totals).filter(|(.., block)| block.takes_memory());
    blocks.map(|(_, slot, block)| measure(totals, &mut pages, slot, &block)).fold(0, u64::saturating_add)
}

fn measure(totals: &CountingTotals, pages: &mut resident::PageMap, slot: &Slot, block: &Listing) -> u64 {
    if block.filled_bytes >= block.bytes {
        return block.filled_bytes;
    }
    let bytes = pages.filled_bytes(block.address, block.bytes, ledger::has_forked_since(totals, block.born));
    if slot.state.load(SeqCst) / SERIAL == block.serial() {
        slot.filled_bytes.fetch_max(bytes, SeqCst);
    }
    bytes
}

/// What a purged block holds at the end, when tare can no longer look.
#[inline(never)]
pub fn measure_purged(totals: &CountingTotals, number: u32) {
    let Some(slot) = connection::slot(number) else { return };
    if let Some(block) = slot.listing().filter(|block| block.is_purged() && block.is_alive()) {
        workspace::with(|workspace| {
            measure(totals, &mut resident::PageMap::new(totals, &mut workspace.buffer), slot, &block)
        });
    }
}
