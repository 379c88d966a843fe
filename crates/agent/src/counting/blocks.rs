//! The blocks that are live: every large one, and a sample of the small ones.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use tare_wire::regions::Regions;
use tare_wire::session::EVERY_ALLOCATION;
use tare_wire::shared::View;

use super::peak::PeakWatch;
use super::{FLAGS, Map, fills, reset, rows};
use crate::local::local;
use crate::regions::note_stack_depth;
use crate::sys::Lock;

#[derive(Clone, Copy)]
pub struct Block {
    pub size: u64,
    /// The bytes that it stands for among the heap's. Zero if it is kept only for its region's sake.
    pub weight: u64,
    pub row: Option<u32>,
    pub region: u32,
}

struct Blocks {
    live: Map<u64, Block>,
    heap_bytes: u64,
    peak: PeakWatch,
}

const fn empty() -> Blocks {
    Blocks { live: Map::with_hasher(rustc_hash::FxBuildHasher), heap_bytes: 0, peak: PeakWatch::new() }
}

static BLOCKS: Lock<Blocks> = Lock::new(empty());

/// How many live blocks have addresses with each hash, so that freeing any other block takes no lock.
/// It is small, to stay in the cache. A count that has reached its limit stays there.
static FILTER: [AtomicU8; 1 << 14] = [const { AtomicU8::new(0) }; 1 << 14];

#[inline(always)]
fn filter(address: u64) -> &'static AtomicU8 {
    &FILTER[(address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 50) as usize]
}

#[inline(always)]
pub fn may_be_live(address: u64) -> bool {
    filter(address).load(Relaxed) != 0
}

pub fn forget() {
    reset(&BLOCKS, empty());
    FILTER.iter().filter(|count| count.load(Relaxed) != 0).for_each(|count| count.store(0, Relaxed));
}

/// Counts an allocation in the thread's region and those around it, and returns that region.
#[inline(always)]
pub fn count_in_region(regions: &Regions) -> u32 {
    let Some(lane) = local().lane.get() else { return 0 };
    let region = regions.open_region(lane, &mut &rows::PAGES);
    regions.node(region).into_iter().for_each(note_stack_depth);
    regions.ancestry(region).for_each(|(_, node)| _ = node.allocations.fetch_add(1, Relaxed));
    region
}

/// Notes a new block. Only `size` less `kept` counts as allocated: the rest was there before a resize.
#[inline(always)]
pub fn allocated(view: &View, address: u64, size: u64, kept: u64) {
    if !view.shared.header.is_measuring() {
        return;
    }
    let weight = if FLAGS.load(Relaxed) & EVERY_ALLOCATION != 0 {
        size
    } else {
        local().counting.allocation_meter.weigh(size)
    };
    let region = count_in_region(&view.shared.regions);
    if weight != 0 || region != 0 {
        add(view, address, Block { size, weight, row: None, region }, size.saturating_sub(kept));
    }
}

#[inline(never)]
pub fn add(view: &View, address: u64, mut block: Block, new_bytes: u64) {
    if block.weight != 0 {
        block.row = rows::of_this_stack(view);
        let amount = u128::from(block.weight) * u128::from(new_bytes) / u128::from(block.size.max(1));
        rows::get(view, block.row)
            .into_iter()
            .for_each(|row| _ = row.amount.fetch_add(amount as u64, Relaxed));
    }
    insert(view, address, block);
}

pub fn insert(view: &View, address: u64, block: Block) {
    let mut blocks = BLOCKS.lock();
    // A block that was freed unseen, as inside another hook, is still listed.
    blocks.take(view, address);
    if blocks.live.try_reserve(1).is_err() {
        return;
    }
    blocks.live.insert(address, block);
    filter(address).store(filter(address).load(Relaxed).saturating_add(1), Relaxed);
    fills::watch(address, block.size);
    blocks.heap_bytes += block.weight;
    view.shared.header.counting.peak_heap_bytes.fetch_max(blocks.heap_bytes, Relaxed);
    for (_, node) in view.shared.regions.ancestry(block.region) {
        let bytes = node.heap_bytes.fetch_add(block.size, Relaxed).wrapping_add(block.size);
        node.peak_heap_bytes.fetch_max(bytes, Relaxed);
    }
}

/// Must come before the real free, while the block is still resident: a peak ends at a free.
#[inline(never)]
pub fn remove(view: &View, address: u64) -> Option<Block> {
    let mut blocks = BLOCKS.lock();
    let Blocks { live, heap_bytes, peak } = &mut *blocks;
    let weight = live.get(&address)?.weight;
    if view.shared.header.is_measuring() && peak.may_have_risen(*heap_bytes, weight) {
        peak.update(view, live);
    }
    blocks.take(view, address)
}

pub fn settle(view: &View) {
    let Blocks { live, peak, .. } = &mut *BLOCKS.lock();
    peak.update(view, live);
}

impl Blocks {
    fn take(&mut self, view: &View, address: u64) -> Option<Block> {
        let block = self.live.remove(&address)?;
        let count = filter(address).load(Relaxed);
        filter(address).store(count - u8::from(count < u8::MAX), Relaxed);
        fills::unwatch(address, block.size);
        self.heap_bytes -= block.weight;
        view.shared
            .regions
            .ancestry(block.region)
            .for_each(|(_, node)| _ = node.heap_bytes.fetch_sub(block.size, Relaxed));
        Some(block)
    }
}
