//! The blocks that objects keep their data in.

use tare_wire::memory::Memory;
use tare_wire::python::layout::OBJECT_SIZE;

use super::{HIGHEST, Walk};
use crate::graph::Label;
use crate::source::PAGE;

/// From this size on, a buffer's end is checked, it is not searched for objects, and its pages may be untouched.
pub const LARGE_BYTES: u64 = 128 << 10;
pub const LARGEST_BYTES: u64 = 1 << 42;
const BYTE_ARRAY_CAPACITY: u16 = 24;
const BYTE_ARRAY_DATA: u16 = 32;
/// From 3.15 on.
const BYTE_ARRAY_BYTES: u16 = 56;
const ARRAY_DATA: u16 = 24;
const ARRAY_CAPACITY: u16 = 32;
const ARRAY_DESCRIPTION: u16 = 40;
const NUMPY_DATA: u16 = 16;
const NUMPY_RANK: u16 = 24;
const NUMPY_SHAPE: u16 = 32;
const NUMPY_STRIDES: u16 = 40;
const NUMPY_DTYPE: u16 = 56;
const NUMPY_FLAGS: u16 = 64;
const NUMPY_DTYPE_KIND: u16 = 24;
const NUMPY_OWNS_DATA: u64 = 4;
const NUMPY_MOST_DIMENSIONS: u32 = 64;
/// Smaller ones are not checked for a second owner.
const SMALLEST_SHARED: u64 = 512;

impl Walk<'_> {
    /// A size that a torn read gave would outweigh all others, so a large one must end in memory that is there.
    #[inline]
    pub(super) fn checked_size(&mut self, start: u64, bytes: u64) -> Option<u64> {
        if bytes < LARGE_BYTES {
            return Some(bytes);
        }
        let last = (start < HIGHEST && bytes < LARGEST_BYTES).then(|| start + bytes - 1)?;
        if !self.memory.source.is_data(last) {
            self.memory.source.refresh();
        }
        self.memory.source.is_data(last).then_some(bytes)
    }

    /// For data that has passed that check.
    #[inline]
    pub(super) fn note_large(&mut self, start: u64, bytes: u64) {
        if bytes >= LARGE_BYTES && start < HIGHEST {
            self.large_buffers.push(start.next_multiple_of(PAGE)..(start + bytes) / PAGE * PAGE);
        }
    }

    /// Its size, unless another object has counted it, or it is not in the process's private memory.
    pub(super) fn buffer(&mut self, start: u64, bytes: u64) -> u64 {
        let is_counted = start != 0
            && self.checked_size(start, bytes).is_some()
            && (bytes < SMALLEST_SHARED || self.buffers.insert(start));
        if is_counted {
            self.note_large(start, bytes);
        }
        if is_counted { bytes } else { 0 }
    }

    /// What was reserved and never written to, as by `np.empty`.
    pub(super) fn untouched_bytes(&mut self) -> u64 {
        let untouched = self.large_buffers.iter().map(|buffer| {
            let resident = self.memory.source.resident(buffer.clone());
            (buffer.end - buffer.start).saturating_sub(resident.iter().map(|run| run.end - run.start).sum())
        });
        untouched.fold(0, u64::saturating_add)
    }

    pub(super) fn byte_array(&mut self, object: u64) -> Option<u64> {
        if self.minor >= 15 {
            return self.link_field(object, BYTE_ARRAY_BYTES, Label::UNNAMED).map(|()| 0);
        }
        let (start, bytes) = (self.field(object, BYTE_ARRAY_DATA)?, self.field(object, BYTE_ARRAY_CAPACITY)?);
        Some(self.buffer(start, bytes))
    }

    pub(super) fn array(&mut self, object: u64) -> Option<u64> {
        let (start, capacity) = (self.field(object, ARRAY_DATA)?, self.field(object, ARRAY_CAPACITY)?);
        let description = self.field(object, ARRAY_DESCRIPTION)?;
        // The item's size follows its code, which is a letter or, in later versions, a pointer to a text.
        let mut sizes = [4, 8].into_iter().filter_map(|offset| self.memory.narrow_field(description, offset));
        let item_bytes = sizes.find(|size| size.is_power_of_two() && *size <= 16)?;
        (self.field(object, OBJECT_SIZE)? <= capacity).then_some(())?;
        Some(self.buffer(start, capacity.checked_mul(item_bytes.into())?))
    }

    /// A view owns nothing, and refers to its base.
    pub(super) fn numpy_array(&mut self, object: u64) -> Option<u64> {
        let rank = Some(self.field(object, NUMPY_RANK)? as u32).filter(|&it| it <= NUMPY_MOST_DIMENSIONS)?;
        let (shape, strides) = (self.field(object, NUMPY_SHAPE)?, self.field(object, NUMPY_STRIDES)?);
        let (mut extent, mut items) = (0, 1u64);
        for offset in (0..rank as u16).map(|axis| 8 * axis) {
            let (length, stride) = (self.memory.field(shape, offset)?, self.memory.field(strides, offset)?);
            items = items.saturating_mul(length);
            // An array that owns its data has no gaps, so its outermost axis spans all of it.
            extent = extent.max(length.saturating_mul((stride as i64).unsigned_abs()));
        }
        let own = 16 * u64::from(rank);
        if self.field(object, NUMPY_FLAGS)? & NUMPY_OWNS_DATA == 0 || items == 0 {
            return Some(own);
        }
        let (start, dtype) = (self.field(object, NUMPY_DATA)?, self.field(object, NUMPY_DTYPE)?);
        let bytes = self.buffer(start, extent);
        if self.field(dtype, NUMPY_DTYPE_KIND)? as u8 == b'O' {
            self.items(object, start, items.min(extent / 8))?;
        }
        Some(own + bytes)
    }
}
