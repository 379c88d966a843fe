//! Notices Python code or regions in step with the kernel's tick, even in a program that never sleeps: what the reader
//! sees at its random polls then depends on the time since the last tick.

use rustc_hash::FxHashMap;

const PHASES: usize = 8;
/// Chance passes this once in a million, with seven degrees of freedom.
const CHI_SQUARED_LIMIT: f64 = 40.5;
/// As a share of the running time.
const SMALLEST_ERROR: f64 = 0.05;
const MOST_ACTIVITIES: usize = 1024;
/// Rounds are compared only with their neighbours, since both the program and the load on the machine change.
const WINDOW_ROUNDS: f64 = 64.0;

type ByPhase = [f64; PHASES];

#[derive(Default)]
pub struct Aliasing {
    window_rounds: ByPhase,
    /// The window's rounds in which some thread was seen at each activity.
    window: FxHashMap<u64, ByPhase>,
    activities: FxHashMap<u64, Evidence>,
}

#[derive(Default)]
struct Evidence {
    observations: f64,
    /// Observations beyond those to be expected if the phase did not matter, and the variance of that.
    excess: ByPhase,
    variance: ByPhase,
}

impl Aliasing {
    /// `phase` is the share of the tick that has passed. An activity is any number for what a thread runs.
    pub fn add_round(&mut self, phase: f64, activities: &mut Vec<u64>) {
        let phase = (phase * PHASES as f64) as usize % PHASES;
        self.window_rounds[phase] += 1.0;
        activities.sort_unstable();
        activities.dedup();
        activities.iter().for_each(|&activity| self.window.entry(activity).or_default()[phase] += 1.0);
        if self.window_rounds.iter().sum::<f64>() >= WINDOW_ROUNDS {
            self.close_window();
        }
    }

    fn close_window(&mut self) {
        let rounds = std::mem::take(&mut self.window_rounds);
        for (activity, seen) in self.window.drain() {
            if self.activities.len() < MOST_ACTIVITIES || self.activities.contains_key(&activity) {
                let evidence = self.activities.entry(activity).or_default();
                let share = seen.iter().sum::<f64>() / WINDOW_ROUNDS;
                evidence.observations += share * WINDOW_ROUNDS;
                for phase in 0..PHASES {
                    evidence.excess[phase] += seen[phase] - share * rounds[phase];
                    evidence.variance[phase] += share * (1.0 - share) * rounds[phase];
                }
            }
        }
    }

    pub fn is_detected(&self) -> bool {
        // The test holds only where a phase expects a few observations, and a few rounds without.
        const SMALLEST_VARIANCE: f64 = 4.0;
        let observations: f64 = self.activities.values().map(|evidence| evidence.observations).sum();
        self.activities.values().any(|Evidence { excess, variance, .. }| {
            let phases =
                || excess.iter().zip(variance).filter(|&(_, &variance)| variance >= SMALLEST_VARIANCE);
            let chi_squared: f64 = phases().map(|(excess, variance)| excess * excess / variance).sum();
            let error = (PHASES as f64 * phases().map(|(excess, _)| excess * excess).sum::<f64>()).sqrt()
                / observations;
            chi_squared > CHI_SQUARED_LIMIT && error > SMALLEST_ERROR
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
    fn a_busy_spell_that_holds_the_reader_to_the_tick_is_not_reported() {
        let (mut random, mut aliasing) = (SmallRng::seed_from_u64(1), Aliasing::default());
        for round in 0..4000 {
            let (phase, activity) = if round < 2000 { (0.01, 1) } else { (random.random(), 2) };
            aliasing.add_round(phase, &mut vec![activity]);
        }
        assert!(!aliasing.is_detected());
    }

    #[test]
    fn only_a_loop_in_step_with_the_tick_is_reported() {
        for seed in 0..20 {
            assert!(is_detected(20.0, seed));
            assert!(!is_detected(20.7, seed));
        }
    }
}
