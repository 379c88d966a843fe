//! How long the entries of Python regions took. The extension writes here, with the GIL held.
//!
//! A long entry is sent whole. A brief one only bumps the counter of its length, so any number of them costs tare nothing.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use crate::ring::{Cursors, Ring};

pub const BRIEF_NS: u64 = 100_000;
/// Eight to each power of two, up to 73 minutes.
pub const CLASSES: usize = 320;
/// The brief entries of further regions are not timed.
const MOST_HISTOGRAMS: usize = 256;

#[repr(C)]
pub struct Durations {
    cursors: Cursors,
    words: [AtomicU64; 1 << 13],
    histograms_used: AtomicU32,
    histograms: [Histogram; MOST_HISTOGRAMS],
}

#[repr(C)]
pub struct Histogram {
    pub region: AtomicU32,
    /// They wrap.
    pub counts: [AtomicU32; CLASSES],
}

/// Times are on the monotonic clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LongEntry {
    pub tid: u32,
    pub region: u32,
    pub end_ns: u64,
    pub duration_ns: u64,
}

impl LongEntry {
    pub fn decode(body: &[u64]) -> Option<Self> {
        let [ids, end_ns, duration_ns] = body.try_into().ok()?;
        Some(Self { tid: (ids >> 32) as u32, region: ids as u32, end_ns, duration_ns })
    }
}

impl Durations {
    pub fn ring(&self) -> Ring<'_> {
        Ring::new(&self.cursors, &self.words)
    }

    /// Says whether there was room.
    pub fn send(&self, LongEntry { tid, region, end_ns, duration_ns }: LongEntry) -> bool {
        let body = [u64::from(tid) << 32 | u64::from(region), end_ns, duration_ns];
        self.ring().reserve(body.len()).map(|mut entry| entry.extend(&body)).is_some()
    }

    /// `known` is the region's own cell for one more than the index of its histogram. `has_gil` spares an atomic step.
    #[inline]
    pub fn count(&self, region: u32, known: &AtomicU32, duration_ns: u64, has_gil: bool) {
        if known.load(Relaxed) == 0 {
            known.store(self.add_histogram(region), Relaxed);
        }
        if let Some(histogram) = self.histograms.get(known.load(Relaxed).wrapping_sub(1) as usize) {
            let count = &histogram.counts[class_of(duration_ns)];
            match has_gil {
                true => count.store(count.load(Relaxed).wrapping_add(1), Relaxed),
                false => _ = count.fetch_add(1, Relaxed),
            }
        }
    }

    /// Threads that race here give the region two.
    #[cold]
    fn add_histogram(&self, region: u32) -> u32 {
        let used = self.histograms_used.fetch_add(1, Release);
        let Some(histogram) = self.histograms.get(used as usize) else { return u32::MAX };
        histogram.region.store(region, Relaxed);
        used + 1
    }

    pub fn histograms(&self) -> &[Histogram] {
        &self.histograms[..MOST_HISTOGRAMS.min(self.histograms_used.load(Acquire) as usize)]
    }
}

#[inline]
fn class_of(duration_ns: u64) -> usize {
    let shift = (duration_ns | 8).ilog2() - 3;
    (8 * shift as usize + (duration_ns >> shift) as usize).min(CLASSES - 1)
}

/// The length in the middle of a class.
pub fn middle_ns(class: usize) -> u64 {
    let shift = (class / 8).saturating_sub(1);
    ((class - 8 * shift) as u64 * 2 + 1) << shift >> 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_middle_of_a_class_is_within_a_sixteenth_of_its_lengths() {
        for length_ns in
            core::iter::successors(Some(1u64), |ns| Some(ns + ns / 37 + 1)).take_while(|&ns| ns < 1 << 42)
        {
            assert!(middle_ns(class_of(length_ns)).abs_diff(length_ns) <= length_ns / 16, "{length_ns}");
        }
    }
}
