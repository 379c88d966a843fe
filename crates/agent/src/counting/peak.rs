//! Shares out the peak of anonymous resident memory among the stacks that hold it.
//!
//! One thread at a time does that, and no other waits for it. One that frees a block meanwhile leaves the block's
//! entry behind as a note of what it held.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

use tare_wire::shared::{MAX_ROWS, Row, Shortfall, View};

use super::live::{BLOCKS, Block, Stored};
use super::table::Entry;
use super::{fills, flags, resident, rows};
use crate::meter::EXACT_BYTES;
use crate::{sys, workspace};

/// A peak is worked out anew when memory has risen by this part, which bounds both the error and the work.
const RISE_DIVISOR: u64 = 100;
const SMALLEST_STEP_BYTES: u64 = 512 << 10;
/// With the number of an update, the key of a block that was freed during that.
const DEPARTED: u64 = 1 << 63;

/// Odd while an update runs.
static UPDATES: AtomicU64 = AtomicU64::new(0);
/// The most that any thread has found resident, the part of the last peak that live blocks accounted for, the page
/// faults by then, and the bytes freed since the last test.
static HIGHEST_BYTES: AtomicU64 = AtomicU64::new(0);
static ATTRIBUTED_BYTES: AtomicU64 = AtomicU64::new(0);
static FAULTS: AtomicU64 = AtomicU64::new(0);
static FREED_BYTES: AtomicU64 = AtomicU64::new(0);
static TESTS: AtomicU32 = AtomicU32::new(0);
/// One more than the first row that has a part of the peak.
static FIRST_PART: AtomicU32 = AtomicU32::new(0);

pub fn forget() {
    [&UPDATES, &HIGHEST_BYTES, &ATTRIBUTED_BYTES, &FAULTS, &FREED_BYTES]
        .iter()
        .for_each(|word| word.store(0, Relaxed));
    FIRST_PART.store(0, Relaxed);
}

/// Takes the entry of a block that is about to be freed out of the table.
#[inline]
pub fn remove(view: &View, entry: Entry<Stored>, block: Block) {
    if block.row.is_none() {
        return entry.remove();
    }
    if view.shared.header.is_measuring() && may_have_risen(view, block.weight) {
        update(view);
    }
    let running = UPDATES.load(SeqCst);
    if running.is_multiple_of(2) {
        return entry.remove();
    }
    if block.size >= EXACT_BYTES {
        let weight = workspace::with(|_| resident::bytes(entry.key(), block.size)).unwrap_or(0);
        entry.value.set(Block { weight, ..block });
    }
    entry.rename(DEPARTED | running);
}

/// Cheap tests, before `weight` bytes are freed. Little is lost by letting small frees pass; and memory rises
/// only with the heap, or now and then unseen, and only through page faults.
#[inline(never)]
fn may_have_risen(view: &View, weight: u64) -> bool {
    let totals = &view.shared.header.counting;
    let step = HIGHEST_BYTES.load(Relaxed) / RISE_DIVISOR;
    let freed_bytes = FREED_BYTES.load(Relaxed).saturating_add(weight);
    let is_due = freed_bytes >= step.max(SMALLEST_STEP_BYTES);
    FREED_BYTES.store(if is_due { 0 } else { freed_bytes }, Relaxed);
    is_due
        && (TESTS.fetch_add(1, Relaxed).is_multiple_of(16)
            || totals.heap_bytes.load(Relaxed) > ATTRIBUTED_BYTES.load(Relaxed) + step)
        && resident::page_faults(libc::RUSAGE_SELF) != FAULTS.load(Relaxed)
}

#[inline(never)]
pub fn update(view: &View) {
    let work = |_: &mut _| {
        let totals = &view.shared.header.counting;
        let (faults, known) =
            (resident::page_faults(libc::RUSAGE_SELF), totals.peak_anonymous_bytes.load(Relaxed));
        let is_new_peak = |bytes| bytes > known.saturating_add(known / RISE_DIVISOR);
        let with_tables = resident::anonymous_bytes(view);
        let bytes = if is_new_peak(with_tables) {
            with_tables.saturating_sub(BLOCKS.resident_bytes() + rows::resident_bytes())
        } else {
            0
        };
        if is_new_peak(bytes) {
            HIGHEST_BYTES.fetch_max(bytes, SeqCst);
            let Ok(before) =
                UPDATES.fetch_update(SeqCst, SeqCst, |count| count.is_multiple_of(2).then_some(count + 1))
            else {
                return;
            };
            share_out(view, before + 1);
            UPDATES.store(before + 2, SeqCst);
        }
        FAULTS.store(faults, Relaxed);
    };
    flags::or_note(workspace::with(work), Shortfall::Room);
}

fn parts() -> impl Iterator<Item = &'static Row> {
    let linked = |link: &AtomicU32| rows::get(link.load(Relaxed).checked_sub(1)?);
    core::iter::successors(linked(&FIRST_PART), move |row| linked(&row.next_in_peak)).take(MAX_ROWS)
}

fn share_out(view: &View, update: u64) {
    parts().for_each(|row| row.peak_resident_bytes.store(0, Relaxed));
    FIRST_PART.store(0, Relaxed);
    let mut attributed_bytes = 0u64;
    let mut credit = |number: u32, bytes: u64| {
        attributed_bytes = attributed_bytes.saturating_add(bytes);
        if let Some(row) = rows::get(number)
            .filter(|row| bytes > 0 && row.peak_resident_bytes.fetch_add(bytes, Relaxed) == 0)
        {
            row.next_in_peak.store(FIRST_PART.swap(number + 1, Relaxed), Relaxed);
        }
    };
    for entry in BLOCKS.entries() {
        let (address, block) = (entry.key(), entry.value.get());
        let Some(row) = block.row else { continue };
        let is_large = address & DEPARTED == 0 && block.size >= EXACT_BYTES;
        let resident = if is_large { resident::bytes(address, block.size) } else { 0 };
        // The key is read again, since the block may have gone while it was being measured.
        match entry.key() {
            key if key >> 62 == 2 => {
                credit(row, if key == DEPARTED | update { entry.value.get().weight } else { 0 });
                entry.remove();
            }
            _ if is_large => fills::share_out(address, block.size, resident, row, &mut credit),
            _ => credit(row, block.weight),
        }
    }
    let anonymous_bytes = HIGHEST_BYTES.load(SeqCst);
    // Pages that were only read, and small blocks that were never touched, are not the process's memory.
    if attributed_bytes > anonymous_bytes {
        for part in parts().map(|row| &row.peak_resident_bytes) {
            let scaled =
                u128::from(part.load(Relaxed)) * u128::from(anonymous_bytes) / u128::from(attributed_bytes);
            part.store(scaled as u64, Relaxed);
        }
    }
    ATTRIBUTED_BYTES.store(attributed_bytes.min(anonymous_bytes), Relaxed);
    let totals = &view.shared.header.counting;
    totals.peak_anonymous_bytes.store(anonymous_bytes, Relaxed);
    totals.peak_time_ns.store(sys::clock_ns(libc::CLOCK_MONOTONIC), Relaxed);
}
