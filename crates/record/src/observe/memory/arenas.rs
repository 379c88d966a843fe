//! Watches the arenas of allocators that the hooks cannot see into, and shared memory, fill and empty, a patch at a time.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use tare_wire::ledger::filled_pages;
use tare_wire::record::Segment;

use crate::event::Patch;
use tare_sys::pages::{PageMap, page_bytes};

const PATCH_BYTES: u64 = 256 << 10;
/// Larger ones are a sanitizer's shadow or a runtime's guard, and would take too long to read.
const LARGEST_BYTES: u64 = 64 << 30;
/// Shared memory of less than this is filled too quickly for samples to tell by whom. It goes to the line that mapped it.
const SMALL_SEGMENT_BYTES: u64 = 32 << 20;
/// The kernel's usual limit on a process's mappings.
const MOST_ARENAS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Arena {
    end: u64,
    caller: u64,
    shared: Option<Segment>,
}

#[derive(Default)]
pub struct Arenas {
    by_start: BTreeMap<u64, Arena>,
    /// The resident bytes of each patch that has any.
    patches: BTreeMap<u64, u64>,
    /// Those unmapped since the last reading. What is found in their place is new, even if it is as large.
    unmapped: Vec<u64>,
    /// The files of shared memory that count as this image's.
    pub files: FxHashSet<u64>,
}

impl Arenas {
    pub fn is_empty(&self) -> bool {
        self.by_start.is_empty() && self.patches.is_empty() && !self.has_unmapped()
    }

    pub fn has_unmapped(&self) -> bool {
        !self.unmapped.is_empty()
    }

    pub fn reserve(&mut self, start: u64, size: u64, caller: u64, shared: Option<Segment>) {
        self.unmap(start, size);
        if (1..=LARGEST_BYTES).contains(&size) && self.by_start.len() < MOST_ARENAS {
            self.by_start.insert(start, Arena { end: start.saturating_add(size), caller, shared });
        }
    }

    /// Takes out the whole segment that starts here.
    pub fn detach(&mut self, start: u64) {
        if let Some(&Arena { end, shared: Some(_), .. }) = self.by_start.get(&start) {
            self.unmap(start, end - start);
        }
    }

    pub fn unmap(&mut self, start: u64, size: u64) {
        let end = start.saturating_add(size);
        let overlapping = self.by_start.range(..end).rev().take_while(|(_, arena)| arena.end > start);
        for (first, arena) in overlapping.map(|(&first, &arena)| (first, arena)).collect::<Vec<_>>() {
            self.by_start.remove(&first);
            self.by_start.extend((first < start).then_some((first, Arena { end: start, ..arena })));
            self.by_start.extend((end < arena.end).then_some((end, arena)));
            // A patch that is cut short stays whose it was.
            let from = first.max(start);
            let to = if end < arena.end { end - end % PATCH_BYTES } else { arena.end };
            while let Some((&number, _)) = self.patches.range(from..to.max(from)).next() {
                self.patches.remove(&number);
                self.unmapped.push(number);
            }
        }
    }

    /// The patches that have emptied, and then the other changes by address. `None` once the image is gone.
    /// A file that several images map counts for the first that has pages of it. `taken` are those that count for any.
    pub fn changes(
        &mut self,
        pages: &PageMap,
        has_forked: bool,
        taken: &mut FxHashSet<u64>,
    ) -> Option<Vec<Patch>> {
        let (mut found, mut files) = (BTreeMap::<u64, Patch>::new(), FxHashSet::default());
        for (&start, arena) in &self.by_start {
            let Segment { file, row } = arena.shared.unwrap_or_default();
            if taken.contains(&file) && !self.files.contains(&file) {
                continue;
            }
            let row = row.filter(|_| arena.end - start < SMALL_SEGMENT_BYTES);
            pages.visit(start, arena.end - start, |mut address, mut entries| {
                while !entries.is_empty() {
                    let count =
                        entries.len().min(((PATCH_BYTES - address % PATCH_BYTES) / page_bytes()) as usize);
                    let bytes =
                        page_bytes() * filled_pages(&entries[..count], has_forked || arena.shared.is_some());
                    if bytes > 0 {
                        files.extend((file != 0).then_some(file));
                        // A segment that has a line of its own shares no patch with its neighbour.
                        let number = (address - address % PATCH_BYTES).max(row.map_or(0, |_| start));
                        found
                            .entry(number)
                            .or_insert(Patch { number, bytes: 0, allocator: arena.caller, row })
                            .bytes += bytes;
                    }
                    (address, entries) = (address + count as u64 * page_bytes(), &entries[count..]);
                }
            })?;
        }
        taken.extend(&files);
        self.files = files;
        let mut emptied = std::mem::take(&mut self.unmapped);
        emptied.extend(self.patches.keys().filter(|number| !found.contains_key(number)));
        self.patches.retain(|number, _| found.contains_key(number));
        let mut changes: Vec<_> =
            emptied.into_iter().map(|number| Patch { number, bytes: 0, allocator: 0, row: None }).collect();
        changes.extend(
            found
                .into_values()
                .filter(|patch| self.patches.insert(patch.number, patch.bytes) != Some(patch.bytes)),
        );
        Some(changes)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn each_address_is_in_the_arena_that_was_last_mapped_there(steps in prop::collection::vec((0..50u64, 1..14u64, any::<bool>()), 0..30)) {
            let (mut arenas, mut truth) = (Arenas::default(), [None; 64]);
            for (caller, (start, size, is_reserved)) in (0..).zip(steps) {
                if is_reserved { arenas.reserve(start, size, caller, None) } else { arenas.unmap(start, size) }
                truth[start as usize..][..size as usize].fill(is_reserved.then_some(caller));
            }
            for (address, truth) in (0..).zip(truth) {
                let around = arenas.by_start.range(..=address).filter(|(_, arena)| address < arena.end);
                prop_assert_eq!(around.map(|(_, arena)| arena.caller).collect::<Vec<_>>(), Vec::from_iter(truth));
            }
        }
    }
}
