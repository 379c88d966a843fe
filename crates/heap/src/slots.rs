//! Gives each address that holds an object a 32-bit number, at one bit for each word of the memory around it.

use rustc_hash::FxHashMap;

use crate::tables::warm;

const CHUNK_BYTES: u64 = 1 << 16;
pub const CHUNK_SLOTS: u32 = (CHUNK_BYTES / 8) as u32;
pub const CHUNK_MASKS: usize = CHUNK_SLOTS as usize / 64;
const MOST_CHUNKS: usize = (u32::MAX / CHUNK_SLOTS) as usize;
const RECENT: usize = 1 << 14;

/// Slots of one chunk are in the order of their addresses.
pub type Slot = u32;

pub struct Slots {
    numbers: FxHashMap<u64, u32>,
    recent: Vec<(u64, u32)>,
    starts: Vec<u64>,
    taken: Vec<u64>,
    /// The objects are spread over more memory than the numbers cover.
    pub is_full: bool,
}

impl Slots {
    pub fn new() -> Self {
        let (numbers, starts, taken) = Default::default();
        Self { numbers, recent: vec![(u64::MAX, 0); RECENT], starts, taken, is_full: false }
    }

    #[inline]
    fn find(&mut self, address: u64) -> Option<Slot> {
        let chunk = address / CHUNK_BYTES;
        let recent = &mut self.recent[chunk as usize % RECENT];
        if recent.0 != chunk {
            *recent = (chunk, *self.numbers.get(&chunk)?);
        }
        Some(recent.1 * CHUNK_SLOTS + (address % CHUNK_BYTES / 8) as u32)
    }

    #[inline]
    pub fn is_taken(&mut self, address: u64) -> bool {
        self.find(address).is_some_and(|slot| self.taken[slot as usize / 64] >> (slot % 64) & 1 == 1)
    }

    #[inline]
    pub fn of(&mut self, address: u64) -> Option<Slot> {
        self.find(address).or_else(|| self.add_chunk(address))
    }

    /// Says whether it was free.
    #[inline]
    pub fn take(&mut self, slot: Slot) -> bool {
        let (mask, bit) = (&mut self.taken[slot as usize / 64], 1 << (slot % 64));
        std::mem::replace(mask, *mask | bit) & bit == 0
    }

    /// Keeps those that were free. It has no branch that would wait for a load.
    pub fn take_all(&mut self, slots: &mut Vec<Slot>) {
        warm(slots.iter().map(|&slot| self.taken[slot as usize / 64] as u32));
        let mut count = 0;
        for at in 0..slots.len() {
            slots[count] = slots[at];
            count += usize::from(self.take(slots[at]));
        }
        slots.truncate(count);
    }

    #[cold]
    fn add_chunk(&mut self, address: u64) -> Option<Slot> {
        self.is_full = self.starts.len() == MOST_CHUNKS;
        (!self.is_full).then_some(())?;
        self.numbers.insert(address / CHUNK_BYTES, self.starts.len() as u32);
        self.starts.push(address - address % CHUNK_BYTES);
        self.taken.extend([0; CHUNK_MASKS]);
        self.find(address)
    }

    #[inline]
    pub fn address(&self, slot: Slot) -> u64 {
        self.starts[(slot / CHUNK_SLOTS) as usize] + u64::from(slot % CHUNK_SLOTS) * 8
    }

    /// Numbers the taken slots from zero, without gaps.
    pub fn into_ranks(self) -> impl Fn(Slot) -> usize {
        let add = |sum: &mut u32, mask: &u64| Some(std::mem::replace(sum, *sum + mask.count_ones()));
        let before: Vec<u32> = self.taken.iter().scan(0, add).collect();
        let taken = self.taken;
        move |slot| {
            let at = slot as usize / 64;
            (before[at] + (taken[at] & ((1 << (slot % 64)) - 1)).count_ones()) as usize
        }
    }
}
