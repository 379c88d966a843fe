//! Samples small allocations and copies by their bytes.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use tare_wire::session::COUNT_COPIES;

use crate::connection;

pub type AllocationMeter = Meter<{ tare_wire::ledger::SAMPLE_BYTES }>;

/// From this size on each one is counted.
pub const EXACT_BYTES: u64 = 64 << 10;

/// In a run for leaks alone, which must be light, the distances double when this many picks come within `HURRIED`
/// units of the ledger's clock. They are short again once that takes four times as long.
const PICKS: u16 = 256;
const HURRIED: u32 = 32;
const MOST_DOUBLINGS: u16 = 2;

/// Picks events in proportion to their size, at random distances so that no loop can fall in step with it.
#[repr(C)]
pub struct Meter<const SAMPLE_BYTES: u64> {
    bytes_left: Cell<i64>,
    random: Cell<u64>,
    doublings: Cell<u16>,
    picks: Cell<u16>,
    first_pick: Cell<u32>,
}

impl<const SAMPLE_BYTES: u64> Meter<SAMPLE_BYTES> {
    pub const fn new() -> Self {
        Self {
            bytes_left: Cell::new(0),
            random: Cell::new(0),
            doublings: Cell::new(0),
            picks: Cell::new(0),
            first_pick: Cell::new(0),
        }
    }

    /// It changes with every small event.
    #[inline(always)]
    pub fn reading(&self) -> i64 {
        self.bytes_left.get()
    }

    /// Takes back the events that passed since a reading.
    pub fn turn_back_to(&self, reading: i64) {
        self.bytes_left.set(reading);
    }

    /// Takes a small event that is not picked, and says so. Any other has yet to be weighed.
    #[inline(always)]
    pub fn lets_pass(&self, bytes: u64) -> bool {
        let left = self.bytes_left.get().wrapping_sub(bytes as i64);
        let passes = bytes < EXACT_BYTES && left >= 0;
        if passes {
            self.bytes_left.set(left);
        }
        passes
    }

    /// The bytes that this event stands for, which for most small ones is none.
    #[inline(always)]
    pub fn weigh(&self, bytes: u64) -> u64 {
        match bytes {
            EXACT_BYTES.. => bytes,
            _ if self.lets_pass(bytes) => 0,
            _ => self.pick(bytes),
        }
    }

    #[cold]
    fn pick(&self, bytes: u64) -> u64 {
        let (mut left, mut weight) = (self.bytes_left.get() - bytes as i64, 0);
        while left < 0 {
            let is_new = self.random.get() == 0;
            let seed = if is_new { crate::sys::clock_ns(libc::CLOCK_MONOTONIC) } else { self.random.get() };
            self.random.set(tare_wire::mix(seed, 1) | 1);
            weight += if is_new { 0 } else { SAMPLE_BYTES << self.doublings.get() };
            self.adjust_interval();
            // The first distance is shorter, as if the thread had started somewhere between two samples.
            let distance =
                (self.random.get() >> 8) % SAMPLE_BYTES + if is_new { 0 } else { SAMPLE_BYTES / 2 };
            left += (distance << self.doublings.get()) as i64;
        }
        self.bytes_left.set(left);
        weight
    }

    #[inline(always)]
    fn adjust_interval(&self) {
        let Some(view) = connection::view().filter(|_| !connection::session().has(COUNT_COPIES)) else {
            return;
        };
        let totals = &view.shared.header.counting;
        let now = totals.now.load(Relaxed);
        let doublings = match (now.wrapping_sub(self.first_pick.get()), self.picks.get()) {
            (elapsed, _) if elapsed > 4 * HURRIED => 0,
            (_, picks @ ..PICKS) => return self.picks.set(picks + 1),
            (..HURRIED, _) => MOST_DOUBLINGS.min(self.doublings.get() + 1),
            _ => self.doublings.get(),
        };
        totals.sample_doublings.fetch_max(doublings.into(), Relaxed);
        self.doublings.set(doublings);
        self.picks.set(0);
        self.first_pick.set(now);
    }
}

#[cfg(test)]
mod tests {
    use super::{AllocationMeter, EXACT_BYTES};

    fn seeded(seed: u64) -> AllocationMeter {
        let meter = AllocationMeter::new();
        meter.random.set(seed);
        meter
    }

    /// The loops' lengths divide the mean distance, so fixed distances would always pick the same event.
    #[test]
    fn each_event_of_a_loop_gets_its_own_bytes() {
        for (seed, sizes) in [(101, [1024, 3072]), (202, [2048, 30720]), (303, [16384, 49152])] {
            let (meter, turns, mut weights) = (seeded(seed), 200_000, [0; 2]);
            for _ in 0..turns {
                weights = [0, 1].map(|event| weights[event] + meter.weigh(sizes[event]));
            }
            for (weight, size) in weights.into_iter().zip(sizes) {
                let share = weight as f64 / (size * turns) as f64;
                assert!((0.95..1.05).contains(&share), "{share} of the events of {size} bytes");
            }
        }
    }

    #[test]
    fn large_events_are_exact_and_leave_the_sampling_alone() {
        let meter = seeded(101);
        meter.turn_back_to(3 * EXACT_BYTES as i64);
        assert!(!meter.lets_pass(EXACT_BYTES));
        assert_eq!([EXACT_BYTES, 1_000_003].map(|bytes| meter.weigh(bytes)), [EXACT_BYTES, 1_000_003]);
        assert_eq!(meter.reading(), 3 * EXACT_BYTES as i64);
    }
}
