//! The ledger: the blocks that a process holds, where tare can read them at any time and after any end.
//!
//! A process's peaks only rise, so each is named by its height. A block notes the last peak before its birth and the last
//! before its death, and is part of those in between. So no thread needs to see all blocks at one moment.

use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicU32, AtomicU64};

pub const MAX_SLOTS: usize = 1 << 22;
/// What one sample of small blocks stands for, at least.
pub const SAMPLE_BYTES: u64 = 32 << 10;
/// The ledger's clock counts in units of two to this power of nanoseconds.
pub const CLOCK_SHIFT: u32 = 20;

/// The slot describes a block.
pub const USED: u32 = 1;
/// The block was freed, and is listed only for the sake of the last peak, or as [`SHED`].
pub const FREED: u32 = 1 << 1;
/// It was freed by the interpreter's shutdown, and so still counts as held at the end.
pub const SHED: u32 = 1 << 2;
/// It was allocated during that shutdown.
pub const LATE: u32 = 1 << 3;
/// Some of its pages were given back with `madvise`, so it holds only those that are resident.
pub const PURGED: u32 = 1 << 4;
/// Above the flags, a state counts the blocks that have had the slot.
pub const SERIAL: u32 = 1 << 5;

#[repr(C)]
pub struct Slot {
    /// Set last.
    pub state: AtomicU32,
    pub row: AtomicU32,
    pub born: AtomicU32,
    pub peak_at_birth: AtomicU32,
    pub peak_at_death: AtomicU32,
    /// For the agent: one more than the next unused slot.
    pub next_unused: AtomicU32,
    /// Zero for a sample of small blocks.
    pub address: AtomicU64,
    pub bytes: AtomicU64,
    /// How much of it was resident at the last peak.
    pub filled_bytes: AtomicU64,
}

/// A copy of a used [`Slot`].
#[derive(Clone, Copy)]
pub struct Listing {
    pub state: u32,
    pub row: u32,
    pub born: u32,
    pub peak_at_birth: u32,
    pub peak_at_death: u32,
    pub address: u64,
    pub bytes: u64,
    pub filled_bytes: u64,
}

impl Slot {
    /// `None` if it is unused, or went to another block while it was read.
    #[inline]
    pub fn listing(&self) -> Option<Listing> {
        let state = Some(self.state.load(Acquire)).filter(|state| state & USED != 0)?;
        let listing = Listing {
            state,
            row: self.row.load(Acquire),
            born: self.born.load(Acquire),
            peak_at_birth: self.peak_at_birth.load(Acquire),
            peak_at_death: self.peak_at_death.load(Acquire),
            address: self.address.load(Acquire),
            bytes: self.bytes.load(Acquire),
            filled_bytes: self.filled_bytes.load(Acquire),
        };
        (self.state.load(Relaxed) / SERIAL == listing.serial()).then_some(listing)
    }
}

impl Listing {
    pub fn serial(&self) -> u32 {
        self.state / SERIAL
    }

    pub fn is_alive(&self) -> bool {
        self.state & FREED == 0
    }

    pub fn is_purged(&self) -> bool {
        self.state & PURGED != 0
    }

    /// Whether it counts as held, which shutting the interpreter down does not change.
    pub fn is_held(&self) -> bool {
        self.state & LATE == 0 && self.takes_memory()
    }

    /// What the shutdown frees mostly stays resident, while the shutdown itself may take a little more.
    pub fn takes_memory(&self) -> bool {
        self.is_alive() || self.state & SHED != 0
    }

    pub fn is_in_peak(&self, peak: u32) -> bool {
        self.peak_at_birth < peak && (self.takes_memory() || self.peak_at_death >= peak)
    }
}

/// How many of these entries of `/proc/PID/pagemap` are memory that the process filled.
///
/// A page that was only read is the kernel's one page of zeros. That is told from the others by being mapped more than
/// once, which cannot be done where they `may_be_shared` too.
pub fn filled_pages(entries: &[u64], may_be_shared: bool) -> u64 {
    const PRESENT: u64 = 1 << 63;
    const EXCLUSIVE: u64 = 1 << 56;
    let wanted = if may_be_shared { PRESENT } else { PRESENT | EXCLUSIVE };
    entries.iter().filter(|&entry| entry & wanted == wanted).count() as u64
}
