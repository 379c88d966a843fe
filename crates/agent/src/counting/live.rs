//! The blocks that are live: every large one, and a sample of the small ones.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use super::table::{Entry, Table};
use crate::space::Pages;

#[derive(Clone, Copy)]
pub struct Block {
    pub size: u64,
    /// The bytes that it stands for among the heap's. Zero if it is kept only for its region's sake.
    pub weight: u64,
    pub row: Option<u32>,
    pub region: u32,
    /// Its place in the ledger.
    pub slot: Option<u32>,
    /// Some of its pages were given back.
    pub is_purged: bool,
}

impl Block {
    pub fn new(size: u64, weight: u64, region: u32) -> Self {
        Self { size, weight, row: None, region, slot: None, is_purged: false }
    }
}

pub struct Stored {
    size: AtomicU64,
    weight: AtomicU64,
    row: AtomicU32,
    region: AtomicU32,
    slot: AtomicU32,
    is_purged: AtomicBool,
}

impl Stored {
    pub fn get(&self) -> Block {
        let (size, weight) = (self.size.load(Relaxed), self.weight.load(Relaxed));
        let [row, slot] = [&self.row, &self.slot].map(|field| field.load(Relaxed).checked_sub(1));
        Block {
            size,
            weight,
            row,
            region: self.region.load(Relaxed),
            slot,
            is_purged: self.is_purged.load(Relaxed),
        }
    }

    fn set(&self, block: Block) {
        self.size.store(block.size, Relaxed);
        self.weight.store(block.weight, Relaxed);
        self.row.store(block.row.map_or(0, |row| row + 1), Relaxed);
        self.region.store(block.region, Relaxed);
        self.slot.store(block.slot.map_or(0, |slot| slot + 1), Relaxed);
        self.is_purged.store(block.is_purged, Relaxed);
    }
}

static BLOCKS: Table<Stored> = Table::new();

/// How many live blocks start in each stretch of 256 bytes, so that freeing any other block needs no search. Neighbours
/// stay together, which spares the cache and leaves most pages untouched. A count that has reached its limit stays there.
#[unsafe(link_section = ".bss.tables")]
static FILTER: Pages<[AtomicU8; 1 << 19]> = Pages([const { AtomicU8::new(0) }; 1 << 19]);

#[inline(always)]
fn filter(address: u64) -> &'static AtomicU8 {
    // The high bits keep the threads' heaps apart, whose starts are far-apart powers of two.
    &FILTER.0[((address >> 8) + (address >> 27 << 9)) as usize % FILTER.0.len()]
}

pub fn resident_bytes() -> u64 {
    BLOCKS.resident_bytes()
}

pub fn forget() {
    BLOCKS.wipe();
    FILTER.wipe();
}

#[inline(always)]
pub fn may_hold(address: u64) -> bool {
    filter(address).load(Relaxed) != 0
}

#[inline]
pub fn find(address: u64) -> Option<Entry<Stored>> {
    (address != 0 && may_hold(address)).then(|| BLOCKS.find(address))?
}

pub fn insert(address: u64, block: Block) -> Option<()> {
    _ = filter(address).fetch_update(Relaxed, Relaxed, |count| count.checked_add(1));
    BLOCKS.insert(address, |stored| stored.set(block))
}

/// For a block whose entry has been removed.
pub fn discount(address: u64) {
    _ = filter(address)
        .fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1).filter(|_| count < u8::MAX));
}
