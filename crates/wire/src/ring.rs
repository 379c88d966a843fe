//! A lock-free ring of words with many writers, which may be signal handlers, and one reader.
//!
//! An entry is a stamp, a length and a body. The stamp is written last and depends on the entry's
//! position, so stale words never pass for an entry and the reader need clear nothing else.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const STAMP: u64 = 0x7a4e_51c3_9d08_e6b5;
const ENTRY_WORDS: u64 = 2;
/// Writers have only this much room for the instant of a rewind.
const REWIND_WORDS: u64 = 16 << 10;

/// Words written and words read since the start.
#[repr(C)]
#[derive(Default)]
pub struct Cursors {
    pub head: AtomicU64,
    pub tail: AtomicU64,
}

impl Cursors {
    /// Whether the reader has taken all that was reserved.
    #[inline]
    pub fn are_level(&self) -> bool {
        self.head.load(Relaxed) == self.tail.load(Acquire)
    }
}

#[derive(Clone, Copy)]
pub struct Ring<'a> {
    cursors: &'a Cursors,
    words: &'a [AtomicU64],
}

impl<'a> Ring<'a> {
    /// The number of words must be a power of two.
    pub fn new(cursors: &'a Cursors, words: &'a [AtomicU64]) -> Self {
        assert!(words.len().is_power_of_two());
        Self { cursors, words }
    }

    #[inline]
    fn at(&self, position: u64) -> &'a AtomicU64 {
        &self.words[position as usize & (self.words.len() - 1)]
    }

    pub fn capacity(&self) -> u64 {
        self.words.len() as u64
    }

    /// Room for a body of `length` words, unless the ring is full.
    pub fn reserve(&self, length: usize) -> Option<Entry<'a>> {
        let needed = ENTRY_WORDS + length as u64;
        let start = self.cursors.head.fetch_update(Relaxed, Relaxed, |head| {
            let used = head.wrapping_sub(self.cursors.tail.load(Acquire));
            (used.checked_add(needed)? <= self.capacity()).then(|| head.wrapping_add(needed))
        });
        let start = start.ok()?;
        self.at(start.wrapping_add(1)).store(length as u64, Relaxed);
        Some(Entry { ring: *self, start, next: start.wrapping_add(ENTRY_WORDS), left: length })
    }
}

/// A reserved entry. Dropping it hands it to the reader.
pub struct Entry<'a> {
    ring: Ring<'a>,
    start: u64,
    next: u64,
    left: usize,
}

impl Entry<'_> {
    /// Words past the reserved length are dropped.
    #[inline]
    pub fn push(&mut self, word: u64) {
        if self.left > 0 {
            self.ring.at(self.next).store(word, Relaxed);
            self.next = self.next.wrapping_add(1);
            self.left -= 1;
        }
    }

    pub fn extend(&mut self, words: &[u64]) {
        let words = &words[..words.len().min(self.left)];
        let (after_wrap, before_wrap) =
            self.ring.words.split_at(self.next as usize & (self.ring.words.len() - 1));
        let (first, second) = words.split_at(words.len().min(before_wrap.len()));
        for (cells, words) in [(before_wrap, first), (after_wrap, second)] {
            cells.iter().zip(words).for_each(|(cell, &word)| cell.store(word, Relaxed));
        }
        (self.next, self.left) = (self.next.wrapping_add(words.len() as u64), self.left - words.len());
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        (0..self.left).for_each(|_| self.push(0));
        self.ring.at(self.start).store(self.start ^ STAMP, Release);
    }
}

/// The reader's own place in a ring, kept where the program cannot change it.
#[derive(Default)]
pub struct Reader {
    tail: u64,
    /// The most words that one round has used.
    reach: u64,
}

impl Reader {
    /// Appends the next entry's body to `body`, and says whether there was one.
    pub fn next(&mut self, ring: &Ring, body: &mut impl Extend<u64>) -> bool {
        let Some(length) = self.finished_length(ring) else { return false };
        let first = self.tail.wrapping_add(ENTRY_WORDS);
        body.extend((0..length).map(|index| ring.at(first.wrapping_add(index)).load(Relaxed)));
        ring.at(self.tail).store(0, Relaxed);
        self.reach = self.reach.max(self.tail % ring.capacity() + ENTRY_WORDS + length);
        self.tail = first.wrapping_add(length);
        ring.cursors.tail.store(self.tail, Release);
        true
    }

    /// Has writers start at the front again if the ring is empty. Each page that they never reach spares them a fault.
    pub fn rewind(&mut self, ring: &Ring) {
        let used = self.tail % ring.capacity();
        let front = self.tail.wrapping_add(ring.capacity() - used);
        if used >= REWIND_WORDS
            && ring.cursors.head.compare_exchange(self.tail, front, Relaxed, Relaxed).is_ok()
        {
            self.tail = front;
            ring.cursors.tail.store(front, Release);
        }
    }

    /// The words that writers have reserved and this reader has not taken.
    pub fn pending(&self, ring: &Ring) -> u64 {
        ring.cursors.head.load(Acquire).wrapping_sub(self.tail)
    }

    /// Whether a writer has reserved words that [`Self::next`] does not return.
    pub fn is_behind(&self, ring: &Ring) -> bool {
        self.pending(ring) != 0
    }

    pub fn has_finished_entry(&self, ring: &Ring) -> bool {
        self.finished_length(ring).is_some()
    }

    /// Gives up on an entry that is damaged or whose writer died, and moves to the next whole one.
    pub fn skip_damage(&mut self, ring: &Ring) {
        let head = ring.cursors.head.load(Relaxed);
        let pending = head.wrapping_sub(self.tail);
        if pending > ring.capacity() {
            self.tail = head;
        }
        while self.tail != head {
            self.tail = self.tail.wrapping_add(1);
            if self.finished_length(ring).is_some() {
                break;
            }
        }
        ring.cursors.tail.store(self.tail, Release);
    }

    /// How much of the ring has been written to, and so is resident in the program.
    pub fn touched_bytes(&self, ring: &Ring) -> u64 {
        8 * self.reach.min(ring.capacity())
    }

    fn finished_length(&self, ring: &Ring) -> Option<u64> {
        if ring.at(self.tail).load(Acquire) != self.tail ^ STAMP {
            return None;
        }
        Some(ring.at(self.tail.wrapping_add(1)).load(Relaxed))
            .filter(|&length| length <= ring.capacity() - ENTRY_WORDS)
    }
}
