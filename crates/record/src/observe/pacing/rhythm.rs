//! Notices events that keep step with the kernel's tick: some number of them always takes a whole number of ticks.

use std::f32::consts::TAU;
use std::sync::LazyLock;

/// A slower rhythm shows in its overtones, and one with more beats meets the tick at many places.
const MOST_TICKS: u64 = 32;
const MOST_BEATS: u64 = 6;
/// The past fades over about this many events.
const MEMORY: f32 = 256.0;
/// Chance passes this once in a million, for each rhythm.
const RAYLEIGH_LIMIT: f32 = 14.0;
/// Of 1, for events that all come at the same place in the rhythm.
const LEAST_COHERENCE: f32 = 0.35;

/// So many beats in so many ticks, in lowest terms.
static RHYTHMS: LazyLock<Vec<(u64, u64)>> = LazyLock::new(|| {
    let all = (1..=MOST_TICKS).flat_map(|ticks| (1..=MOST_BEATS).map(move |beats| (beats, ticks)));
    all.filter(|&(beats, ticks)| (2..=beats).all(|factor| beats % factor + ticks % factor > 0)).collect()
});

#[derive(Default)]
pub struct Rhythm {
    /// For each rhythm, the sum of the events as arrows that turn with it.
    sums: Vec<(f32, f32)>,
    weights: f32,
    squares: f32,
    pub is_in_step: bool,
}

impl Rhythm {
    /// Weights may be negative. `tick_ns` must not change.
    pub fn add(&mut self, time_ns: u64, weight: f32, tick_ns: u64) {
        const KEPT: f32 = 1.0 - 1.0 / MEMORY;
        self.sums.resize(RHYTHMS.len(), (0.0, 0.0));
        self.weights = KEPT * self.weights + weight.abs();
        self.squares = KEPT * KEPT * self.squares + weight * weight;
        let mut strongest = 0f32;
        for (&(beats, ticks), (x, y)) in RHYTHMS.iter().zip(&mut self.sums) {
            let whole_ns = ticks * tick_ns;
            let (sine, cosine) = (TAU * (time_ns % whole_ns * beats) as f32 / whole_ns as f32).sin_cos();
            (*x, *y) = (KEPT * *x + weight * cosine, KEPT * *y + weight * sine);
            strongest = strongest.max(*x * *x + *y * *y);
        }
        self.is_in_step =
            strongest > RAYLEIGH_LIMIT * self.squares && strongest.sqrt() > LEAST_COHERENCE * self.weights;
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    /// For each of a thousand events, which are seen up to a millisecond late.
    fn verdicts(seed: u64, mut gap_s: impl FnMut(&mut SmallRng) -> f64) -> Vec<bool> {
        let (mut random, mut rhythm, mut now_s) = (SmallRng::seed_from_u64(seed), Rhythm::default(), 1e6);
        let next = |_| {
            now_s += gap_s(&mut random);
            rhythm.add(((now_s + random.random_range(0.0..0.001)) * 1e9) as u64, 1.0, 4_000_000);
            rhythm.is_in_step
        };
        (0..1000).map(next).collect()
    }

    #[test]
    fn usual_rates_are_noticed_within_twenty_periods() {
        for hertz in [1, 10, 20, 25, 30, 50, 60, 100, 125, 200, 250] {
            assert!(!verdicts(hertz, |_| 1.0 / hertz as f64)[20..].contains(&false), "{hertz} Hz");
        }
    }

    #[test]
    fn a_loop_that_drifts_is_let_go() {
        assert!(!verdicts(1, |_| 0.0201)[500..].contains(&true));
    }

    #[test]
    fn random_events_are_not_in_step() {
        for seed in 0..20 {
            assert!(!verdicts(seed, |random| random.random_range(0.001..0.05)).contains(&true));
        }
    }
}
