//! A cost's mean at each value, and how far sampling and the machine may have moved it.

use crate::model::scale::{Amounts, Run, Scale};

/// What a sample stands for until runs have shown it.
const TICK_S: f64 = 0.004;
/// The relative noise of a run that is assumed before any repeats, and how many repeats that assumption weighs as.
const ASSUMED_NOISE: f64 = 0.2;
const ASSUMED_WEIGHT: f64 = 2.0;
/// Caches and the like bend a cost away from any curve by about this much, however often it is measured.
const BEND: f64 = 0.03;
/// Memory hardly varies between runs, but containers grow in steps.
const MEMORY_BEND: f64 = 0.05;
/// A shorter run may end between two ticks, and its lines then seem cheaper than they are.
const SHORT_S: f64 = 5.0 * TICK_S;
const PAGE_BYTES: u64 = 4096;

/// Where the true cost is `c`, the mean has the variance `grain × c + spread × c²`.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// The value over the largest one.
    pub x: f64,
    pub mean: f64,
    /// What one sample adds to the mean.
    pub grain: f64,
    pub spread: f64,
}

/// The runs at one value.
#[derive(Clone, Copy, Default)]
struct Group {
    runs: f64,
    /// Runs of one round may share a busy moment, so only rounds average the machine's noise out.
    rounds: f64,
    /// The relative variance of the rounds' mean CPU time.
    round_noise: f64,
    /// The relative error that repeats do not lessen.
    bias: f64,
    /// What one sample stands for.
    grain: f64,
}

/// What all lines have in common: the runs, and their noise.
pub struct Design {
    xs: Vec<f64>,
    groups: Vec<Group>,
    value_of_run: Vec<usize>,
    /// From amounts to seconds or bytes.
    unit: f64,
    /// The relative variance of whole runs at one value.
    shared_noise: f64,
}

impl Design {
    pub fn of_time(scale: &Scale, largest: f64) -> Self {
        let at = |value: usize| Vec::from_iter(scale.runs.iter().filter(|run| run.value == value));
        let runs: Vec<Vec<&Run>> = (0..scale.values.len()).map(at).collect();
        let costs_s = runs.iter().map(|runs| runs.iter().map(|run| run.cpu_s).collect());
        let shared_noise = noise(costs_s, ASSUMED_NOISE.powi(2));
        let sum = |runs: &[&Run], figure: fn(&Run) -> f64| runs.iter().map(|run| figure(run)).sum::<f64>();
        let sampled =
            |runs: &Vec<&Run>| sum(runs, |run| run.sampled_s) / sum(runs, |run| run.cpu_s).max(1e-9);
        let most_sampled = runs.iter().map(sampled).fold(0.0, f64::max);
        let group = |runs: &Vec<&Run>| {
            let mean_s = |runs: &[&Run]| sum(runs, |run| run.cpu_s) / runs.len() as f64;
            let rounds_s: Vec<f64> = runs.chunk_by(|run, next| run.round == next.round).map(mean_s).collect();
            let missed =
                if mean_s(runs) < SHORT_S { most_sampled / sampled(runs).max(0.1) - 1.0 } else { 0.0 };
            Group {
                runs: runs.len() as f64,
                rounds: rounds_s.len() as f64,
                round_noise: noise([rounds_s], shared_noise),
                bias: missed.clamp(BEND, 3.0),
                grain: (TICK_S + sum(runs, |run| run.sampled_s))
                    / (1.0 + sum(runs, |run| run.samples as f64)),
            }
        };
        let groups = runs.iter().map(group).collect();
        Self {
            xs: scale.values.iter().map(|value| value / largest).collect(),
            groups,
            value_of_run: scale.runs.iter().map(|run| run.value).collect(),
            unit: 1e-9,
            shared_noise,
        }
    }

    pub fn of_memory(scale: &Scale, largest: f64) -> Self {
        let mut groups = vec![Group::default(); scale.values.len()];
        for run in &scale.memory_runs {
            let runs = groups[run.value].runs + 1.0;
            groups[run.value] = Group {
                runs,
                rounds: runs,
                round_noise: 0.0,
                bias: MEMORY_BEND,
                grain: run.sample_bytes.max(PAGE_BYTES) as f64,
            };
        }
        Self {
            xs: scale.values.iter().map(|value| value / largest).collect(),
            groups,
            value_of_run: scale.memory_runs.iter().map(|run| run.value).collect(),
            unit: 1.0,
            shared_noise: 0.0,
        }
    }

    /// For each value, the mean of a function of the amounts.
    fn average(&self, amounts: &Amounts, of: fn(f64) -> f64) -> Vec<Option<f64>> {
        let mut sums = vec![0.0; self.groups.len()];
        for (&run, &amount) in amounts {
            sums[self.value_of_run[run]] += of(amount as f64 * self.unit);
        }
        sums.iter().zip(&self.groups).map(|(sum, it)| (it.runs > 0.0).then(|| sum / it.runs)).collect()
    }

    /// Missing for a value without a run.
    pub fn means(&self, amounts: &Amounts) -> Vec<Option<f64>> {
        self.average(amounts, |amount| amount)
    }

    /// One for each value that has a run, rising.
    pub fn points(&self, amounts: &Amounts) -> Vec<Point> {
        let (means, squares) = (self.means(amounts), self.average(amounts, |amount| amount * amount));
        // A line may vary more than whole runs do. That shows in what its scatter has beyond sampling's.
        let (mut excess, mut weight) = (0.0, 0.0);
        for ((mean, square), group) in means.iter().zip(squares).zip(&self.groups) {
            let Some((mean, square)) = mean.zip(square) else { continue };
            excess += group.runs * (square - mean * mean) - (group.runs - 1.0) * group.grain * mean;
            weight += (group.runs - 1.0) * (mean + group.grain).powi(2);
        }
        let own_noise = if weight > 0.0 { (excess / weight - self.shared_noise).max(0.0) } else { 0.0 };
        let point = |((mean, group), &x): ((Option<f64>, &Group), &f64)| {
            let spread = (group.round_noise + own_noise) / group.rounds + group.bias.powi(2);
            Some(Point { x, mean: mean?, grain: group.grain / group.runs, spread })
        };
        means.into_iter().zip(&self.groups).zip(&self.xs).filter_map(point).collect()
    }
}

/// The relative variance within sets of like figures, drawn towards an assumed one while the repeats are few.
fn noise(sets: impl IntoIterator<Item = Vec<f64>>, assumed: f64) -> f64 {
    let (mut squares, mut repeats) = (ASSUMED_WEIGHT * assumed, ASSUMED_WEIGHT);
    for figures in sets {
        let mean = figures.iter().sum::<f64>() / figures.len() as f64;
        if mean > 0.0 {
            squares += figures.iter().map(|figure| (figure / mean - 1.0).powi(2)).sum::<f64>();
            repeats += figures.len() as f64 - 1.0;
        }
    }
    squares / repeats
}
