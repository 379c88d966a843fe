//! Notices a program that runs in step with the kernel's tick.
//!
//! CPU samples are taken on the tick, so they always catch such a program at the same few places. The reader
//! looks at random moments. If what it sees depends on the time since the last tick, the samples mislead.

use rustc_hash::FxHashMap;

const PHASES: usize = 8;
/// Chance passes this once in a million, with seven degrees of freedom.
const CHI_SQUARED_LIMIT: f64 = 40.5;
/// As a share of the running time.
const SMALLEST_ERROR: f64 = 0.05;
const MOST_ACTIVITIES: usize = 1024;

#[derive(Default)]
pub struct Aliasing {
    rounds: [u64; PHASES],
    /// The rounds in which some thread was seen at each activity.
    activities: FxHashMap<u64, [u64; PHASES]>,
}

impl Aliasing {
    /// `phase` is the share of the tick that has passed. An activity is any number for what a thread runs.
    pub fn add_round(&mut self, phase: f64, activities: &mut Vec<u64>) {
        let phase = (phase * PHASES as f64) as usize % PHASES;
        self.rounds[phase] += 1;
        activities.sort_unstable();
        activities.dedup();
        for activity in activities.drain(..) {
            if self.activities.len() < MOST_ACTIVITIES || self.activities.contains_key(&activity) {
                self.activities.entry(activity).or_default()[phase] += 1;
            }
        }
    }

    pub fn is_detected(&self) -> bool {
        let rounds = self.rounds.iter().sum::<u64>() as f64;
        let busy = self.activities.values().flatten().sum::<u64>() as f64 / rounds;
        self.activities.values().any(|seen| {
            let share = seen.iter().sum::<u64>() as f64 / rounds;
            let phases = seen.iter().zip(self.rounds).filter(|&(_, rounds)| rounds > 0);
            let squares: f64 = phases
                .map(|(&seen, rounds)| (seen as f64 / rounds as f64 - share).powi(2) * rounds as f64)
                .sum();
            // The test holds only where each phase expects a few sightings, and a few rounds without.
            let variance = share * (1.0 - share);
            variance * rounds > 4.0 * PHASES as f64
                && squares / variance > CHI_SQUARED_LIMIT
                && (squares / rounds).sqrt() > SMALLEST_ERROR * busy
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    /// Two stages of 3 ms in each period, seen for three seconds under a tick of 4 ms.
    fn is_detected(period_ms: f64, seed: u64) -> bool {
        let (mut random, mut aliasing, mut now) = (SmallRng::seed_from_u64(seed), Aliasing::default(), 0.0);
        while now < 3000.0 {
            now += random.random_range(0.5..1.5);
            let stage = (now % period_ms / 3.0) as u64;
            aliasing.add_round(now % 4.0 / 4.0, &mut Vec::from_iter((stage < 2).then_some(stage)));
        }
        aliasing.is_detected()
    }

    #[test]
    fn only_a_loop_in_step_with_the_tick_is_reported() {
        for seed in 0..20 {
            assert!(is_detected(20.0, seed));
            assert!(!is_detected(20.7, seed));
        }
    }
}
