//! Goes through a process's heap a step at a time, for the blocks in which a greenlet's state may lie.

use std::fs::File;
use std::ops::{Range, RangeInclusive};
use std::os::unix::fs::FileExt;

use procfs::process::{MMPermissions, MMapPath, MemoryMap};
use tare_sys::memory::{Live, Still};
use tare_sys::pages::{PageMap, page_bytes};
use tare_wire::memory::Memory;

/// That of one of pymalloc's pools, whose objects all have one size.
pub const BLOCK_BYTES: u64 = 16 << 10;
/// In a pool's head, the size class and the offset of the last object are each the upper half of a word.
const POOL_CLASS: u64 = 32;
const STEP_BYTES: u64 = 8 << 20;
/// Without the kernel's word on which pages are filled, a larger mapping may be only a reservation.
const MOST_BLIND_BYTES: u64 = 256 << 20;
/// In a page's entry.
const IS_PRESENT: u64 = 1 << 63;
const IS_EXCLUSIVE: u64 = 1 << 56;

pub struct Sweep {
    pid: u32,
    /// The last comes first.
    left: Vec<Range<u64>>,
    pages: Option<PageMap>,
    /// `process_vm_readv` gives a fork its own copy of each page that it shares. This file does not.
    file: Option<File>,
}

pub fn mappings(pid: u32) -> Vec<MemoryMap> {
    procfs::process::Process::new(pid as i32).and_then(|it| it.maps()).map(|maps| maps.0).unwrap_or_default()
}

/// The size of the objects in the pool that has this address, if it is in one.
pub fn pool_class(memory: &mut impl Memory, address: u64) -> Option<u64> {
    let at = address / BLOCK_BYTES * BLOCK_BYTES + POOL_CLASS;
    class_in([memory.word(at)?, memory.word(at + 8)?])
}

fn class_in([class, last]: [u64; 2]) -> Option<u64> {
    Some(16 * ((class >> 32) + 1)).filter(|size| size + (last >> 32) == BLOCK_BYTES)
}

impl Sweep {
    pub fn begin(pid: u32) -> Self {
        let pages = PageMap::open(pid);
        let is_heap = |map: &MemoryMap| {
            map.perms.contains(MMPermissions::READ | MMPermissions::WRITE | MMPermissions::PRIVATE)
                && matches!(map.pathname, MMapPath::Anonymous | MMapPath::Heap | MMapPath::Other(_))
                && (pages.is_some() || map.address.1 - map.address.0 <= MOST_BLIND_BYTES)
        };
        let mut left =
            Vec::from_iter(mappings(pid).into_iter().filter(is_heap).map(|it| it.address.0..it.address.1));
        left.sort_by_key(|range| std::cmp::Reverse(range.end - range.start));
        Self { pid, left, pages, file: File::open(format!("/proc/{pid}/mem")).ok() }
    }

    /// The filled parts of the next stretch, none across the end of a block: with `classes`, only the pools that
    /// have objects of such a size. Nothing at the end.
    pub fn step(&mut self, classes: Option<&RangeInclusive<u64>>) -> Option<Vec<Range<u64>>> {
        let mut stretch = self.left.pop()?;
        let end = (stretch.start + STEP_BYTES) / BLOCK_BYTES * BLOCK_BYTES;
        if end < stretch.end {
            self.left.push(end..std::mem::replace(&mut stretch.end, end));
        }
        let mut entries = Vec::new();
        if let Some(pages) = &self.pages {
            pages.visit(stretch.start, stretch.end - stretch.start, |_, more| entries.extend(more));
        }
        let (page, first) = (page_bytes(), stretch.start / page_bytes());
        let has = |address: u64, flag: u64| {
            entries.get((address / page - first) as usize).is_none_or(|entry: &u64| entry & flag != 0)
        };
        let blocks = (stretch.start / BLOCK_BYTES..stretch.end.div_ceil(BLOCK_BYTES)).map(|block| {
            (block * BLOCK_BYTES).max(stretch.start)..((block + 1) * BLOCK_BYTES).min(stretch.end)
        });
        let Some(classes) = classes else {
            let is_filled =
                |block: &Range<u64>| block.clone().step_by(page as usize).any(|at| has(at, IS_PRESENT));
            return Some(blocks.filter(is_filled).collect());
        };
        let mut pools =
            Vec::from_iter(blocks.filter(|it| it.end - it.start == BLOCK_BYTES && has(it.start, IS_PRESENT)));
        let heads = &mut Still::new(self.pid);
        let exclusive = pools.iter().filter(|pool| has(pool.start, IS_EXCLUSIVE));
        heads.fetch(exclusive.map(|pool| pool.start + POOL_CLASS).collect(), 2);
        pools.retain(|pool| {
            let at = pool.start + POOL_CLASS;
            let class = match has(at, IS_EXCLUSIVE) {
                true => pool_class(heads, at),
                false => self.words(at..at + 16).try_into().ok().and_then(class_in),
            };
            class.is_some_and(|class| classes.contains(&class))
        });
        Some(pools)
    }

    pub fn words(&self, range: Range<u64>) -> Vec<u64> {
        let length = (range.end - range.start) as usize;
        let Some(file) = &self.file else { return Live(self.pid).words(range.start, length / 8) };
        let mut bytes = vec![0; length];
        let read = file.read_at(&mut bytes, range.start).unwrap_or(0);
        bytes[..read].as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect()
    }
}
