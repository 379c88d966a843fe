//! The objects that are known and not yet read, and which chunk of them to read next.
//!
//! Reading a page costs as much as reading dozens of objects in it. So a chunk that fills quickly is read at once,
//! while its referrers are fresh, and any other waits in line for more.

use std::collections::VecDeque;

use crate::slots::{CHUNK_MASKS, CHUNK_SLOTS, Slot};

/// A chunk is ripe if it gets so many objects while so few are read.
const RIPE: u32 = 256;
const QUICKLY: u64 = 1 << 14;
const NOT_IN_LINE: u64 = u64::MAX;
/// After so many other objects, the line goes first, or its objects would be read too long after their referrers.
const PATIENCE: u64 = 1 << 18;

#[derive(Default)]
pub struct Waiting {
    /// A bit for each slot.
    masks: Vec<u64>,
    /// By chunk.
    counts: Vec<u32>,
    /// When each chunk joined the line, as a count of objects that were handed out.
    since: Vec<u64>,
    ripe: Vec<u32>,
    line: VecDeque<(u32, u64)>,
    added: u64,
    handed_out: u64,
}

impl Waiting {
    pub fn count(&self) -> usize {
        (self.added - self.handed_out) as usize
    }

    /// The slot must not be waiting already.
    #[inline]
    pub fn add(&mut self, slot: Slot) {
        let chunk = (slot / CHUNK_SLOTS) as usize;
        if self.counts.get(chunk).is_none_or(|&count| count == 0) {
            self.join_line(chunk);
        }
        self.masks[slot as usize / 64] |= 1 << (slot % 64);
        self.counts[chunk] += 1;
        self.added += 1;
        if self.counts[chunk] == RIPE && self.handed_out - self.since[chunk] < QUICKLY {
            self.since[chunk] = NOT_IN_LINE;
            self.ripe.push(chunk as u32);
        }
    }

    #[cold]
    fn join_line(&mut self, chunk: usize) {
        let chunks = self.counts.len().max(chunk + 1);
        self.masks.resize(chunks * CHUNK_MASKS, 0);
        self.counts.resize(chunks, 0);
        self.since.resize(chunks, 0);
        self.since[chunk] = self.handed_out;
        self.line.push_back((chunk as u32, self.handed_out));
    }

    fn next_chunk(&mut self) -> Option<u32> {
        while let Some(&(chunk, since)) = self.line.front() {
            let is_in_line = self.since[chunk as usize] == since && self.counts[chunk as usize] > 0;
            if is_in_line && !self.ripe.is_empty() && self.handed_out - since < PATIENCE {
                break;
            }
            self.line.pop_front();
            if is_in_line {
                return Some(chunk);
            }
        }
        self.ripe.pop()
    }

    /// Fills the batch with the slots of one chunk, in order. Says whether there were any.
    pub fn next_batch(&mut self, batch: &mut Vec<Slot>) -> bool {
        batch.clear();
        let Some(chunk) = self.next_chunk() else { return false };
        let masks = &mut self.masks[chunk as usize * CHUNK_MASKS..][..CHUNK_MASKS];
        for (first, mask) in (chunk * CHUNK_SLOTS..).step_by(64).zip(masks) {
            let mut left = std::mem::take(mask);
            while left != 0 {
                batch.push(first + left.trailing_zeros());
                left &= left - 1;
            }
        }
        self.counts[chunk as usize] = 0;
        self.handed_out += batch.len() as u64;
        true
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::seq::SliceRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn each_slot_is_handed_out_once() {
        let random = &mut SmallRng::seed_from_u64(1);
        let all: Vec<Slot> =
            (0..200 * CHUNK_SLOTS).filter(|it| it % (1 + it / CHUNK_SLOTS % 9) == 0).collect();
        let (mut left, mut waiting, mut batch, mut seen) = (all.clone(), Waiting::default(), vec![], vec![]);
        left[all.len() / 2..].shuffle(random);
        while waiting.next_batch(&mut batch) || !left.is_empty() {
            assert!(batch.is_sorted());
            seen.extend_from_slice(&batch);
            let kept = left.len().saturating_sub(random.random_range(0..2000));
            left.drain(kept..).for_each(|slot| waiting.add(slot));
        }
        seen.sort_unstable();
        assert!(seen == all && waiting.count() == 0);
    }
}
