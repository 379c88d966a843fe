//! Reads a process's ring, and the second one of a counting process, in the order in which they were written.

use tare_wire::ring::{Reader, Ring};

use super::mapping::Mapping;
use crate::clock::monotonic_ns as now_ns;

/// An entry that stays unfinished this long is damaged, or its writer has died.
const STALL_NS: u64 = 2_000_000_000;

#[derive(Default)]
pub struct Rings {
    opening: Reader,
    first: Reader,
    spill: Reader,
    stalled_since_ns: Option<u64>,
    pub damaged_entries: u64,
}

/// Takes the entries that were reserved within `words`, so that a busy writer cannot keep the reader here.
/// Says whether all of them were finished.
fn take(reader: &mut Reader, ring: &Ring, words: u64, each: &mut impl FnMut(Vec<u64>)) -> bool {
    let mut words_left = words.min(ring.capacity());
    while words_left > 0 {
        let mut body = Vec::new();
        if !reader.next(ring, &mut body) {
            return false;
        }
        words_left = words_left.saturating_sub(body.len() as u64 + 2);
        each(body);
    }
    true
}

impl Rings {
    pub fn drain(&mut self, mapping: &Mapping, mut each: impl FnMut(Vec<u64>)) {
        let mut has_moved = false;
        let mut each = |body| {
            has_moved = true;
            each(body);
        };
        // What is in the second ring by now is newer than all that the first will hold a moment later.
        let spill = mapping.spill().map(|ring| (self.spill.pending(&ring), ring));
        let (words, ring) = (self.first.pending(&mapping.view().ring), mapping.view().ring);
        let opening = mapping.view().shared.header.opening();
        let opening_words = self.opening.pending(&opening);
        let is_whole = take(&mut self.opening, &opening, opening_words, &mut each)
            && take(&mut self.first, &ring, words, &mut each)
            && spill.is_none_or(|(words, ring)| take(&mut self.spill, &ring, words, &mut each));
        self.first.rewind(&ring);
        if is_whole || has_moved {
            self.stalled_since_ns = None;
        } else if *self.stalled_since_ns.get_or_insert_with(now_ns) + STALL_NS < now_ns() {
            self.skip_unfinished(mapping);
        }
    }

    /// Gives up on the next entry if that is unfinished. Says whether any are left.
    pub fn skip_unfinished(&mut self, mapping: &Mapping) -> bool {
        let readers = [
            (&mut self.opening, Some(mapping.view().shared.header.opening())),
            (&mut self.first, Some(mapping.view().ring)),
            (&mut self.spill, mapping.spill()),
        ];
        let is_behind =
            |(reader, ring): &(&mut Reader, Option<Ring>)| ring.is_some_and(|ring| reader.is_behind(&ring));
        let Some((reader, Some(ring))) = readers.into_iter().find(is_behind) else { return false };
        if !reader.has_finished_entry(&ring) {
            reader.skip_damage(&ring);
            self.damaged_entries += 1;
        }
        true
    }

    /// How much of the shared memory the records, the rows and the ledger have made resident in the program.
    pub fn touched_bytes(&self, mapping: &Mapping) -> u64 {
        let spill = mapping.spill().map_or(0, |ring| self.spill.touched_bytes(&ring));
        self.first.touched_bytes(&mapping.view().ring)
            + spill
            + (size_of_val(mapping.used_rows()) + size_of_val(mapping.used_slots())) as u64
    }
}
