//! The memory that one agent shares with tare.

use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::{MmapOptions, MmapRaw};
use tare_wire::ledger::Slot;
use tare_wire::regions::Lane;
use tare_wire::ring::Ring;
use tare_wire::shared::{CountingTotals, Plan, Row, View};

pub struct Mapping {
    map: MmapRaw,
    plan: Plan,
    pub inherited_bytes: u64,
}

impl Mapping {
    /// The file must be sealed against shrinking, and as long as the plan says.
    pub(super) fn of(file: &OwnedFd, plan: Plan, inherited_bytes: u64) -> Option<Self> {
        Some(Self { map: MmapOptions::new().len(plan.end).map_raw(file).ok()?, plan, inherited_bytes })
    }

    pub fn view(&self) -> View<'_> {
        // SAFETY: `map` has the size that `plan` asks for, and its file is sealed against shrinking.
        unsafe { View::new(self.map.as_ptr(), &self.plan) }
    }

    /// Each lane that has been used, with the thread that holds it now, or zero.
    pub fn used_lanes(&self) -> impl Iterator<Item = (u32, &Lane)> {
        // SAFETY: the part holds lanes.
        self.view().shared.regions.owners().zip(unsafe { self.part(self.plan.lanes, self.plan.rows) })
    }

    pub fn used_rows(&self) -> &[Row] {
        // SAFETY: the part holds rows.
        let rows = unsafe { self.part(self.plan.rows, self.plan.slots) };
        &rows[..rows.len().min(self.totals().rows_used.load(Relaxed) as usize)]
    }

    pub fn used_slots(&self) -> &[Slot] {
        // SAFETY: the part holds slots.
        let slots = unsafe { self.part(self.plan.slots, self.plan.spill) };
        &slots[..slots.len().min(self.totals().slots_used.load(Relaxed) as usize)]
    }

    pub fn totals(&self) -> &CountingTotals {
        &self.view().shared.header.counting
    }

    /// Where a counting process goes on when the ring is full.
    pub fn spill(&self) -> Option<Ring<'_>> {
        // SAFETY: the part holds the ring's words.
        let words = unsafe { self.part(self.plan.spill, self.plan.end) };
        (!words.is_empty()).then(|| Ring::new(&self.view().shared.header.spill_cursors, words))
    }

    /// # Safety
    /// The offsets must be neighbours in the plan, and `T` must consist of atomic integers.
    unsafe fn part<T>(&self, start: usize, end: usize) -> &[T] {
        // SAFETY: as for `view`. Each part starts on a page.
        unsafe {
            std::slice::from_raw_parts(self.map.as_ptr().add(start).cast(), (end - start) / size_of::<T>())
        }
    }
}
