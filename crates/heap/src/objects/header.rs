//! Tells a living object from other words, by its header.

use tare_wire::memory::Memory;
use tare_wire::python::layout::OBJECT_TYPE;

use super::Walk;

/// In a free-threaded header's second word: the collector tracks the object; frames do not count their references to it.
pub const IS_TRACKED: u64 = 1 << 24;
const IS_DEFERRED: u64 = 1 << 30;
/// What the shared count of such an object has in addition.
const DEFERRED_COUNT: i64 = i64::MAX / 8;

impl Walk<'_> {
    /// The index of its type, and its reference count.
    #[inline]
    pub(super) fn header(&mut self, object: u64) -> Option<(usize, u32)> {
        let count = self.reference_count(object)?;
        let kind = self.field(object, OBJECT_TYPE)?;
        Some((self.type_at(kind)?, count))
    }

    /// Of an object, by the offset that it has in a build with the GIL.
    #[inline]
    pub(super) fn field(&mut self, object: u64, offset: u16) -> Option<u64> {
        self.memory.field(self.python.shifted(object), offset)
    }

    /// A freed object has none, or a link of its allocator in its place.
    #[inline]
    pub(super) fn reference_count(&mut self, object: u64) -> Option<u32> {
        if !self.is_free_threaded {
            return self.memory.word(object).and_then(|word| self.count_in(word));
        }
        let (bits, shared) = (self.memory.field(object, 8)?, self.memory.field(object, 16)? as i64 >> 2);
        let is_deferred = bits & IS_DEFERRED != 0 && shared > DEFERRED_COUNT / 2;
        let count = (bits >> 32) as i64 + shared - if is_deferred { DEFERRED_COUNT } else { 0 };
        match u32::try_from(count) {
            _ if bits >> 32 == u64::from(u32::MAX) => Some(u32::MAX),
            Ok(count @ 1..) => Some(count),
            _ => is_deferred.then_some(0),
        }
    }

    /// Of the first word of an object, with the GIL. From 3.14 on, its top bits are flags.
    #[inline]
    pub(super) fn count_in(&self, word: u64) -> Option<u32> {
        let high = if self.minor >= 14 { word >> 32 & 0xffff } else { word >> 32 };
        (high == 0 && word as u32 != 0).then_some(word as u32)
    }
}
