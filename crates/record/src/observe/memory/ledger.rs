//! Reads one image's ledger of blocks.

use std::sync::atomic::Ordering::Relaxed;

use tare_wire::ledger::{CLOCK_SHIFT, Listing};

use crate::event::Block;
use crate::source::agent::Mapping;
use tare_sys::pages::PageMap;

/// No block is this large, and reading the page map of one would take too long.
const LARGEST_BYTES: u64 = 1 << 40;

pub struct Ledger {
    began_ns: u64,
    /// For each slot, the serial and the bytes of the block that the sink knows there.
    reported: Vec<Option<(u32, u64)>>,
    /// For each slot, a serial, and the most that was found resident of that block.
    filled: Vec<(u32, u64)>,
}

impl Ledger {
    pub fn new(began_ns: u64) -> Self {
        Self { began_ns, reported: Vec::new(), filled: Vec::new() }
    }

    fn block(&self, listing: &Listing, bytes: u64) -> Block {
        // The ledger's clock stands at zero until the reader has met the image.
        let born_ns = (u64::from(listing.born) << CLOCK_SHIFT).max(self.began_ns);
        Block { serial: listing.serial(), row: listing.row, born_ns, bytes }
    }

    /// The slots that hold another block than the last time, or none, or a purged one that has filled again.
    pub fn changes(&mut self, mapping: &Mapping, pages: Option<&PageMap>) -> Vec<(u32, Option<Block>)> {
        let (slots, last_fork) = (mapping.used_slots(), mapping.totals().last_fork.load(Relaxed));
        self.reported.resize(slots.len().max(self.reported.len()), None);
        let mut changes = Vec::new();
        for (index, slot) in slots.iter().enumerate() {
            let listing = slot.listing().filter(|listing| listing.is_held() && listing.bytes < LARGEST_BYTES);
            let held_bytes = |listing: &Listing| {
                if !listing.is_purged() {
                    return listing.bytes;
                }
                // It can only fill, since each purge lists it anew.
                let before =
                    self.reported[index].filter(|known| known.0 == listing.serial()).map(|known| known.1);
                let pages = pages.filter(|_| listing.is_alive());
                let now =
                    pages.and_then(|pages| pages.filled_bytes(listing.address, listing.bytes, last_fork > 0));
                now.max(before).unwrap_or(0).max(listing.filled_bytes).min(listing.bytes)
            };
            let block = listing.map(|listing| self.block(&listing, held_bytes(&listing)));
            let known = block.map(|block| (block.serial, block.bytes));
            if std::mem::replace(&mut self.reported[index], known) != known {
                changes.push((index as u32, block));
            }
        }
        changes
    }

    /// What each block had resident at the peak that the agent caught last.
    pub fn at_own_peak(&self, mapping: &Mapping) -> Vec<(u32, Block)> {
        let peak = mapping.totals().peak_pages.load(Relaxed);
        let blocks = listings(mapping).filter(|(_, listing)| listing.is_in_peak(peak));
        blocks
            .map(|(slot, listing)| (slot, self.block(&listing, listing.filled_bytes.min(listing.bytes))))
            .collect()
    }

    /// What each block has resident now. One that cannot be measured counts as it was last found, or else in full.
    pub fn now(&mut self, mapping: &Mapping, pages: Option<&PageMap>) -> Vec<(u32, Block)> {
        let last_fork = mapping.totals().last_fork.load(Relaxed);
        let mut blocks = Vec::new();
        for (slot, listing) in listings(mapping).filter(|(_, listing)| listing.takes_memory()) {
            let mut bytes = listing.filled_bytes.min(listing.bytes);
            if bytes < listing.bytes {
                self.filled.resize(self.filled.len().max(slot as usize + 1), (u32::MAX, 0));
                let (serial, before) = self.filled[slot as usize];
                let before = (serial == listing.serial()).then_some(before);
                let unfinished = pages.filter(|_| before != Some(listing.bytes));
                let found = unfinished.and_then(|pages| {
                    pages.filled_bytes(listing.address, listing.bytes, last_fork > listing.born)
                });
                bytes = bytes.max(found.max(before).unwrap_or(listing.bytes));
                self.filled[slot as usize] = (listing.serial(), bytes);
            }
            blocks.push((slot, self.block(&listing, bytes)));
        }
        blocks
    }
}

fn listings(mapping: &Mapping) -> impl Iterator<Item = (u32, Listing)> {
    let listings = (0..).zip(mapping.used_slots()).filter_map(|(index, slot)| Some((index, slot.listing()?)));
    listings.filter(|(_, listing)| listing.bytes < LARGEST_BYTES)
}
