//! The blocks of C types whose layout is not known. Their sizes come from the allocator's own records.

use tare_wire::memory::Memory;

use super::buffers::{LARGE_BYTES, LARGEST_BYTES};
use super::{ALIGNMENT, Walk, is_pointer};
use crate::graph::Label;
use crate::source::PAGE;

/// In the word before a block of glibc's: the block before it is in use; it is a mapping of its own.
const FOLLOWS_USED: u64 = 1;
const IS_MAPPING: u64 = 2;
/// Python's own allocator keeps the blocks up to this size in pools. A pool's header gives the last offset at which one fits.
const SMALL_BYTES: u64 = 512;
const POOL_BYTES: u64 = 16 << 10;
const POOL_HEADER_BYTES: u64 = 48;
const POOL_SIZE_CLASS: u16 = 36;
const POOL_LAST_OFFSET: u16 = 44;

/// mimalloc, the allocator of a free-threaded Python, divides segments into slices. Each segment begins with their records.
const SEGMENT_BYTES: u64 = 32 << 20;
const SLICE_BYTES: u64 = 64 << 10;
/// Its own address, mixed with a secret of the process.
const SEGMENT_COOKIE: u16 = 216;
const SEGMENT_SLICES: u64 = 264;
const SLICE_RECORD_BYTES: u64 = 96;
/// In a slice's record: how far back that of its page's first slice is, and in that one the size of the page's blocks.
const SLICE_DISTANCE: u16 = 4;
const SLICE_BLOCK_SIZE: u16 = 28;

impl Walk<'_> {
    fn segment_secret(&mut self, address: u64) -> Option<u64> {
        let segment = Some(address & !(SEGMENT_BYTES - 1)).filter(|&it| self.memory.source.is_data(it))?;
        Some(self.memory.field(segment, SEGMENT_COOKIE)? ^ segment)
    }

    /// The size of the block of mimalloc that begins here.
    fn mimalloc_bytes(&mut self, start: u64) -> Option<u64> {
        // The first object is a module, and so is in a segment.
        let known = self.slots.address(*self.slot_of.get(1)?);
        (self.segment_secret(start)? == self.segment_secret(known)?).then_some(())?;
        let (segment, offset) = (start & !(SEGMENT_BYTES - 1), start % SEGMENT_BYTES);
        let record = |slice: u64| segment + SEGMENT_SLICES + slice * SLICE_RECORD_BYTES;
        let distance = self.memory.narrow_field(record(offset / SLICE_BYTES), SLICE_DISTANCE)?;
        let first = (offset / SLICE_BYTES).checked_sub(u64::from(distance) / SLICE_RECORD_BYTES)?;
        let size = u64::from(self.memory.narrow_field(record(first), SLICE_BLOCK_SIZE)?);
        ((offset - first * SLICE_BYTES).checked_rem(size)? == 0).then_some(size)
    }

    /// The usable size of the block of glibc's allocator that begins here, if the words around it say that one does.
    pub(super) fn allocated_bytes(&mut self, start: u64) -> Option<u64> {
        (is_pointer(start) && start.is_multiple_of(ALIGNMENT) && self.memory.source.is_data(start - 8))
            .then_some(())?;
        let word = self.memory.word(start - 8)?;
        let size =
            Some(word & !7).filter(|size| (32..LARGEST_BYTES).contains(size) && size % ALIGNMENT == 0)?;
        self.memory.source.is_data(start + size - 24).then_some(())?;
        if word & IS_MAPPING != 0 {
            return (start % PAGE == 16 && size % PAGE == 0 && self.memory.word(start - 16)? == 0)
                .then_some(size - 16);
        }
        let next = self.memory.word(start + size - 8)?;
        (next & FOLLOWS_USED != 0 && next & 8 == 0 && (16..1 << 32).contains(&next)).then_some(size - 8)
    }

    /// The size of the block in one of Python's pools that begins here.
    fn pooled_bytes(&mut self, start: u64) -> Option<u64> {
        let pool = Some(start & !(POOL_BYTES - 1)).filter(|&it| self.memory.source.is_data(it))?;
        let size = (u64::from(self.memory.narrow_field(pool, POOL_SIZE_CLASS)?) + 1) * ALIGNMENT;
        let last = u64::from(self.memory.narrow_field(pool, POOL_LAST_OFFSET)?);
        let offset = (start - pool).checked_sub(POOL_HEADER_BYTES)?;
        (size <= SMALL_BYTES && last + size == POOL_BYTES && offset.is_multiple_of(size)).then_some(size)
    }

    /// For a word of a C type that leads to no object. If the type takes part in collections, its block may refer to some,
    /// and a small one may be a structure that leads on, so many `levels` deep.
    pub(super) fn unknown_block(&mut self, word: u64, levels: u8) -> Option<u64> {
        (is_pointer(word) && word.is_multiple_of(ALIGNMENT) && self.memory.source.is_data(word))
            .then_some(())?;
        let pooled = if self.is_free_threaded { self.mimalloc_bytes(word) } else { self.pooled_bytes(word) };
        let bytes = pooled.or_else(|| self.allocated_bytes(word).filter(|&bytes| bytes > SMALL_BYTES))?;
        if bytes <= SMALL_BYTES {
            (levels > 0 && self.buffers.insert(word)).then_some(())?;
            let further = |address: u64| {
                let word =
                    self.memory.word(address).filter(|&word| !self.link_if_object(word, Label::UNKNOWN))?;
                self.unknown_block(word, levels - 1)
            };
            return Some(bytes + (word..word + bytes).step_by(8).filter_map(further).sum::<u64>());
        }
        let bytes = Some(self.buffer(word, bytes)).filter(|&bytes| bytes > 0)?;
        if levels > 0 {
            // Pages that were never written hold no references, and reading would map them.
            let all = word..word + bytes;
            let runs = if bytes < LARGE_BYTES { vec![all] } else { self.memory.source.resident(all) };
            runs.into_iter().for_each(|run| self.link_objects_in(run.start, (run.end - run.start) / 8));
        }
        Some(bytes)
    }

    pub(super) fn link_objects_in(&mut self, start: u64, words: u64) {
        for address in (0..words).map(|index| start + 8 * index) {
            let Some(word) = self.memory.word(address) else { break };
            self.link_if_object(word, Label::UNKNOWN);
        }
    }
}
