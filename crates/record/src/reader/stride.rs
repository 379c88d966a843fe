//! Decides how many ticks the agents skip between two samples of a thread.
//!
//! A margin depends on the samples of all threads together, so a program on many cores needs no more than one on few.

use crate::clock::youth;

const TICKS_PER_S: f64 = 250.0;
/// Of the whole program, once the recording has settled.
const SAMPLES_PER_S: f64 = 110.0;
/// Every other tick will do after this much CPU time on each busy core.
const FULL_RATE_NS: f64 = 4e9;
const MOST_SKIPPED: f64 = 7.0;

#[derive(Default)]
pub struct Stride {
    /// All that the program has used.
    pub cpu_ns: u64,
    /// That and the recording's age at the last call.
    earlier: (u64, u64),
    busy_cores: f64,
}

impl Stride {
    /// For a few calls a second.
    pub fn skipped_ticks(&mut self, age_ns: u64) -> u32 {
        let (cpu_ns, then_ns) = std::mem::replace(&mut self.earlier, (self.cpu_ns, age_ns));
        let cores = (self.cpu_ns - cpu_ns) as f64 / (age_ns - then_ns).max(1) as f64;
        self.busy_cores += (cores - self.busy_cores) / 4.0;
        let stride = (TICKS_PER_S * self.busy_cores / (SAMPLES_PER_S * youth(age_ns))).round();
        let least = f64::from(self.cpu_ns as f64 >= FULL_RATE_NS * self.busy_cores.max(1.0));
        (stride - 1.0).clamp(least, MOST_SKIPPED) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(seconds: u64, cores: f64) -> u32 {
        let mut stride = Stride::default();
        let mut quarter = |number| {
            stride.cpu_ns += (cores * 250e6) as u64;
            stride.skipped_ticks(number * 250_000_000)
        };
        (1..=4 * seconds).map(&mut quarter).last().unwrap()
    }

    #[test]
    fn samples_grow_rarer_with_the_age_and_the_busy_cores() {
        assert_eq!([2, 6, 600].map(|seconds| after(seconds, 1.0)), [0, 1, 1]);
        assert_eq!([2, 6, 600].map(|seconds| after(seconds, 2.0)), [0, 1, 4]);
        assert_eq!([after(60, 0.01), after(60, 64.0)], [0, 7]);
    }
}
