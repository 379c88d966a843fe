//! Samples small allocations and copies by their bytes.

use core::cell::Cell;

pub type AllocationMeter = Meter<{ tare_wire::ledger::SAMPLE_BYTES }>;

/// From this size on each one is counted.
pub const EXACT_BYTES: u64 = 64 << 10;

/// Picks events in proportion to their size, at random distances so that no loop can fall in step with it.
#[repr(C)]
pub struct Meter<const SAMPLE_BYTES: u64> {
    bytes_left: Cell<i64>,
    random: Cell<u64>,
}

impl<const SAMPLE_BYTES: u64> Meter<SAMPLE_BYTES> {
    pub const fn new() -> Self {
        Self { bytes_left: Cell::new(0), random: Cell::new(0) }
    }

    /// It changes with every small event.
    #[inline(always)]
    pub fn reading(&self) -> i64 {
        self.bytes_left.get()
    }

    /// The bytes that this event stands for, which for most small ones is none.
    #[inline(always)]
    pub fn weigh(&self, bytes: u64) -> u64 {
        if bytes >= EXACT_BYTES {
            return bytes;
        }
        if self.is_run_down_by(bytes) { self.rewind() } else { 0 }
    }

    /// Whether a small event is picked, after which the meter must be rewound.
    #[inline(always)]
    pub fn is_run_down_by(&self, bytes: u64) -> bool {
        let left = self.bytes_left.get() - bytes as i64;
        self.bytes_left.set(left);
        left < 0
    }

    /// Returns the picked event's weight.
    #[cold]
    pub fn rewind(&self) -> u64 {
        let mut weight = 0;
        while self.bytes_left.get() < 0 {
            let is_new = self.random.get() == 0;
            let seed = if is_new { crate::sys::clock_ns(libc::CLOCK_MONOTONIC) } else { self.random.get() };
            self.random.set(tare_wire::mix(seed, 1) | 1);
            // The first distance is shorter, as if the thread had started somewhere between two samples.
            let distance =
                (self.random.get() >> 8) % SAMPLE_BYTES + if is_new { 0 } else { SAMPLE_BYTES / 2 };
            self.bytes_left.set(self.bytes_left.get() + distance as i64);
            weight += if is_new { 0 } else { SAMPLE_BYTES };
        }
        weight
    }
}
