//! Watches the arenas of allocators that the hooks cannot see into fill and empty, a patch at a time.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tare_wire::ledger::filled_pages;

use super::pages::{PageMap, page_bytes};
use crate::event::Patch;

const PATCH_BYTES: u64 = 256 << 10;
/// Larger ones are a sanitizer's shadow or a runtime's guard, and would take too long to read.
const LARGEST_BYTES: u64 = 64 << 30;
/// The kernel's usual limit on a process's mappings.
const MOST_ARENAS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Arena {
    end: u64,
    caller: u64,
    is_shared: bool,
}

#[derive(Default)]
pub struct Arenas {
    by_start: BTreeMap<u64, Arena>,
    /// The resident bytes of each patch that has any.
    patches: FxHashMap<u64, u64>,
}

impl Arenas {
    pub fn is_empty(&self) -> bool {
        self.by_start.is_empty() && self.patches.is_empty()
    }

    pub fn reserve(&mut self, start: u64, size: u64, caller: u64, is_shared: bool) {
        self.unmap(start, size);
        if (1..=LARGEST_BYTES).contains(&size) && self.by_start.len() < MOST_ARENAS {
            self.by_start.insert(start, Arena { end: start.saturating_add(size), caller, is_shared });
        }
    }

    pub fn unmap(&mut self, start: u64, size: u64) {
        let end = start.saturating_add(size);
        let overlapping = self.by_start.range(..end).rev().take_while(|(_, arena)| arena.end > start);
        for (first, arena) in overlapping.map(|(&first, &arena)| (first, arena)).collect::<Vec<_>>() {
            self.by_start.remove(&first);
            self.by_start.extend((first < start).then_some((first, Arena { end: start, ..arena })));
            self.by_start.extend((end < arena.end).then_some((end, arena)));
        }
    }

    /// The patches that have changed, in the order of their addresses. `None` once the image is gone.
    pub fn changes(&mut self, pages: &PageMap, has_forked: bool) -> Option<Vec<Patch>> {
        let mut found = BTreeMap::<u64, Patch>::new();
        for (&start, arena) in &self.by_start {
            pages.visit(start, arena.end - start, |mut address, mut entries| {
                while !entries.is_empty() {
                    let count =
                        entries.len().min(((PATCH_BYTES - address % PATCH_BYTES) / page_bytes()) as usize);
                    let bytes = page_bytes() * filled_pages(&entries[..count], has_forked || arena.is_shared);
                    if bytes > 0 {
                        let number = address / PATCH_BYTES;
                        found
                            .entry(number)
                            .or_insert(Patch { number, bytes: 0, allocator: arena.caller })
                            .bytes += bytes;
                    }
                    (address, entries) = (address + count as u64 * page_bytes(), &entries[count..]);
                }
            })?;
        }
        let emptied = self.patches.extract_if(|number, _| !found.contains_key(number));
        let mut changes: Vec<_> =
            emptied.map(|(number, _)| Patch { number, bytes: 0, allocator: 0 }).collect();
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
                if is_reserved { arenas.reserve(start, size, caller, false) } else { arenas.unmap(start, size) }
                truth[start as usize..][..size as usize].fill(is_reserved.then_some(caller));
            }
            for (address, truth) in (0..).zip(truth) {
                let around = arenas.by_start.range(..=address).filter(|(_, arena)| address < arena.end);
                prop_assert_eq!(around.map(|(_, arena)| arena.caller).collect::<Vec<_>>(), Vec::from_iter(truth));
            }
        }
    }
}
