//! Follows blocks from their allocation to their end.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use tare_wire::regions::Regions;
use tare_wire::session::{COUNT_IO, COUNT_MEMORY, EVERY_ALLOCATION};
use tare_wire::shared::View;

use super::live::{self, Block};
use super::reentry::{inside_allocator, is_inside_allocator};
use super::{arenas, cpython, fills, flags, ledger, peak, ranges, resident, rows, stacks};
use crate::arch;
use crate::local::local;
use crate::meter::EXACT_BYTES;
use crate::peek::Sure;
use crate::regions::note_stack_depth;

const LARGE_MAPPING: u64 = 4 << 20;

/// Whether [`allocate`] has nothing more to do for a block of this size, as for most small ones.
#[inline(always)]
pub fn lets_pass(size: usize) -> bool {
    flags::has(flags::IS_PLAIN_MALLOC)
        && local().lane.get().is_none()
        && local().allocation_meter.lets_pass(size as u64)
}

/// `real` returns the new block, or zero.
#[inline(always)]
pub fn allocate(size: usize, real: impl FnOnce() -> usize) -> usize {
    if !flags::has(COUNT_MEMORY) || is_inside_allocator() {
        return real();
    }
    let block = inside_allocator(real);
    if block != 0 {
        allocated(block as u64, size as u64, 0);
    }
    block
}

/// `real` returns the new block, or zero if the old one stays or the size is zero.
#[inline(always)]
pub fn reallocate(old: usize, size: usize, real: impl FnOnce() -> usize) -> usize {
    let Some(view) = flags::counting(COUNT_MEMORY).filter(|_| !is_inside_allocator()) else {
        let block = real();
        local().inner_block.set(block as u64);
        return block;
    };
    let before = live::may_hold(old as u64).then(|| remove(view, old as u64)).flatten();
    let block = inside_allocator(real);
    match before {
        _ if block != 0 => allocated(block as u64, size as u64, before.map_or(0, |before| before.size)),
        Some(before) if size != 0 => insert(view, old as u64, before),
        _ => {}
    }
    block
}

/// Whether [`freeing`] has anything to do. For most blocks it has not.
#[inline(always)]
pub fn may_be_block(address: usize) -> bool {
    live::may_hold(address as u64)
}

/// Must come before the real free, while the block is still resident: a peak ends at a free.
pub fn freeing(block: usize) {
    flags::counting(COUNT_MEMORY).and_then(|view| remove(view, block as u64));
}

pub fn is_block(address: usize) -> bool {
    live::find(address as u64).is_some()
}

pub fn mapped(start: usize, size: usize) {
    if flags::has(COUNT_MEMORY) && !is_inside_allocator() {
        allocated(start as u64, size as u64, 0);
    }
}

/// The pages that the kernel takes a call to mean. It refuses a start that is not a page's.
#[inline(always)]
fn pages(start: usize, size: usize) -> Option<Range<u64>> {
    let end = (start as u64).checked_add(size as u64)?.checked_next_multiple_of(arch::PAGE)?;
    (size > 0 && (start as u64).is_multiple_of(arch::PAGE)).then_some(start as u64..end)
}

pub fn unmapping(start: usize, size: usize) {
    let view = flags::counting(COUNT_MEMORY | COUNT_IO).filter(|_| !is_inside_allocator());
    let Some((view, gone)) = view.zip(pages(start, size)) else { return };
    // It may be a file, whose peak would end here unseen.
    if size as u64 >= LARGE_MAPPING && view.shared.header.is_measuring() {
        resident::note_mapped_files(&view.shared.header.counting);
    }
    let is_small = live::find(gone.start).is_some_and(|entry| entry.value.get().size < EXACT_BYTES);
    let mut found_bytes = if is_small { cut(view, gone.start, &gone) } else { 0 };
    ranges::visit(&gone, |address, size| {
        if ranges::remove(address, size) {
            found_bytes = cut(view, address, &gone).saturating_add(found_bytes);
        }
    });
    if found_bytes < size as u64 {
        arenas::unmapping(gone.start, size as u64);
    }
}

/// Leaves what the block has on either side, and returns the size that it had.
#[inline(always)]
fn cut(view: &View, address: u64, gone: &Range<u64>) -> u64 {
    let Some(block) = remove(view, address) else { return 0 };
    for (start, end) in [(address, gone.start), (gone.end, address.saturating_add(block.size))] {
        if start < end {
            insert(view, start, Block { size: end - start, weight: block.weight.min(end - start), ..block });
        }
    }
    block.size
}

/// `real` gives pages back while their addresses stay, and says whether it did. The blocks that had them are listed anew.
#[inline(always)]
pub fn purge(start: usize, size: usize, real: impl FnOnce() -> bool) {
    let view = flags::counting(COUNT_MEMORY).filter(|_| !is_inside_allocator());
    let (mut is_in_block, found) = (false, view.zip(pages(start, size)));
    if let Some((view, gone)) = &found {
        ranges::visit(gone, |_, _| is_in_block = true);
        if is_in_block {
            peak::before_free(view, size as u64);
        }
    }
    if real()
        && is_in_block
        && let Some((view, gone)) = found
    {
        ranges::visit(&gone, |address, size| {
            if ranges::remove(address, size)
                && let Some(block) = remove(view, address)
            {
                insert(view, address, Block { is_purged: true, ..block });
            }
        });
    }
}

/// Counts allocations in the thread's region and those around it, and returns that region.
#[inline(always)]
pub fn count_in_region(regions: &Regions, allocations: u64) -> u32 {
    #[inline(never)]
    fn count(regions: &Regions, lane: &tare_wire::regions::Lane, allocations: u64) -> u32 {
        // The lane may point into a thread state that is gone, which is not so for the one that is current.
        let chain = cpython::this_threads_state().zip(crate::python::interpreter());
        let is_current = chain.is_some_and(|(state, python)| {
            python.generator_chain(state) == lane.generator_chain.load(Relaxed)
        });
        let region = if is_current {
            // SAFETY: the interpreter keeps this thread's chain of running generators true between two calls.
            regions.open_region(lane, &mut unsafe { Sure::new() })
        } else {
            lane.current.load(Relaxed)
        };
        regions.node(region).into_iter().for_each(note_stack_depth);
        regions.ancestry(region).for_each(|(_, node)| _ = node.allocations.fetch_add(allocations, Relaxed));
        region
    }
    local().lane.get().map_or(0, |lane| count(regions, lane, allocations))
}

/// Only `size` less `kept` counts as allocated: the rest was there before a resize.
#[inline(always)]
fn allocated(address: u64, size: u64, kept: u64) {
    #[cold]
    #[inline(never)]
    fn count(address: u64, size: u64, kept: u64, weight: u64) {
        let Some(view) = flags::measuring(COUNT_MEMORY) else { return };
        let region = count_in_region(&view.shared.regions, 1);
        if weight != 0 || region != 0 {
            add(view, address, Block::new(size, weight, region), size.saturating_sub(kept));
        }
    }
    let weight = if flags::has(EVERY_ALLOCATION) { size } else { local().allocation_meter.weigh(size) };
    if weight != 0 || local().lane.get().is_some() {
        count(address, size, kept, weight);
    }
}

#[inline(never)]
pub fn add(view: &View, address: u64, mut block: Block, new_bytes: u64) {
    if block.weight != 0 {
        block.row = stacks::row();
        // A weight is the size itself, or else both are small.
        let amount = if block.weight == block.size {
            new_bytes
        } else {
            block.weight.saturating_mul(new_bytes) / block.size.max(1)
        };
        block.row.and_then(rows::get).into_iter().for_each(|row| _ = row.amount.fetch_add(amount, Relaxed));
    }
    insert(view, address, block);
}

#[inline(never)]
fn insert(view: &View, address: u64, mut block: Block) {
    let totals = &view.shared.header.counting;
    // A block that was freed unseen is still listed.
    if let Some(stale) = live::find(address) {
        let block = stale.value.get();
        stale.remove();
        discount(view, address, block);
    }
    // A comparison wants only the heap's peak, and may have far more blocks than the ledger holds.
    block.slot = if flags::has(EVERY_ALLOCATION) { None } else { ledger::open(totals, address, &block) };
    if live::insert(address, block).is_none() {
        return;
    }
    ranges::add(address, block.size);
    block.slot.into_iter().for_each(|slot| fills::watch(slot, block.size));
    let raise = |now: &core::sync::atomic::AtomicU64, peak: &core::sync::atomic::AtomicU64, more: u64| {
        let bytes = now.fetch_add(more, Relaxed).wrapping_add(more);
        if bytes > peak.load(Relaxed) {
            peak.fetch_max(bytes, Relaxed);
        }
    };
    raise(&totals.heap_bytes, &totals.peak_heap_bytes, block.weight);
    view.shared
        .regions
        .ancestry(block.region)
        .for_each(|(_, node)| raise(&node.heap_bytes, &node.peak_heap_bytes, block.size));
}

#[inline(never)]
fn remove(view: &View, address: u64) -> Option<Block> {
    let entry = live::find(address)?;
    let block = entry.value.get();
    if let Some(slot) = block.slot {
        peak::before_free(view, block.weight);
        if block.is_purged && cpython::is_shutting_down() {
            peak::measure_purged(&view.shared.header.counting, slot);
        }
    }
    entry.remove();
    discount(view, address, block);
    Some(block)
}

fn discount(view: &View, address: u64, block: Block) {
    live::discount(address);
    ranges::remove(address, block.size);
    if let Some(slot) = block.slot {
        fills::unwatch(slot, block.size);
        ledger::close(&view.shared.header.counting, slot);
    }
    view.shared.header.counting.heap_bytes.fetch_sub(block.weight, Relaxed);
    view.shared
        .regions
        .ancestry(block.region)
        .for_each(|(_, node)| _ = node.heap_bytes.fetch_sub(block.size, Relaxed));
}
