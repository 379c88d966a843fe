//! What allocations still held, stack by stack, as the run went on, in bounded space.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::{ProcessId, StackId};

const MOST_STEPS: u64 = 1024;
/// Beyond three for each row.
const MOST_POINTS: usize = 100_000;
/// Beyond so many, the smaller rows no longer say which process they belong to.
const MOST_ROWS: usize = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holdings {
    /// The length of a step. Step 0 starts when the run does.
    pub step_ns: u64,
    /// What one sample of small blocks stands for. Zero if every block was seen.
    pub sample_bytes: u64,
    pub rows: Vec<Holding>,
}

/// The blocks that one process allocated in exactly this stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holding {
    pub process: Option<ProcessId>,
    pub stack: Option<StackId>,
    /// The bytes that were live at the end of a step, for each step at which that changed, in order. The figure lasts
    /// until the next. A process that ends before the program does goes to zero then.
    pub held: Vec<(u32, u64)>,
    /// The bytes that were still live at the process's end, by the step in which they were allocated, in order. They add
    /// up to the stack's `Metric::Live`.
    pub survivors: Vec<(u32, u64)>,
}

impl Holdings {
    /// Takes in other rows, at the longer of the two steps.
    pub fn append(&mut self, mut other: Self) {
        self.widen_to(other.step_ns);
        other.widen_to(self.step_ns);
        self.sample_bytes = self.sample_bytes.max(other.sample_bytes);
        self.rows.append(&mut other.rows);
    }

    /// Joins the rows of one process and stack, and keeps the rest within bounds: steps double in length, and then small
    /// changes are left out. What a row holds last, and the sum of its survivors, stay exact.
    pub fn shrink(&mut self) {
        let points = self.rows.iter().flat_map(|row| row.held.last().into_iter().chain(row.survivors.last()));
        let steps = points.map(|point| u64::from(point.0) + 1).max().unwrap_or(0);
        self.widen_to(self.step_ns.saturating_mul(steps.div_ceil(MOST_STEPS).next_power_of_two()));
        self.join_rows();
        if self.rows.len() > MOST_ROWS {
            self.rows.sort_by_cached_key(|row| Reverse(row.most()));
            self.rows[MOST_ROWS / 2..].iter_mut().for_each(|row| row.process = None);
            self.join_rows();
        }
        let mut tolerance = 4096u64;
        while self.points() > MOST_POINTS + 3 * self.rows.len() && tolerance < 1 << 63 {
            self.rows.iter_mut().for_each(|row| row.thin(tolerance));
            tolerance *= 2;
        }
    }

    pub fn points(&self) -> usize {
        self.rows.iter().map(|row| row.held.len() + row.survivors.len()).sum()
    }

    /// Makes the steps this long, unless they are longer.
    pub fn widen_to(&mut self, step_ns: u64) {
        let old_ns = self.step_ns;
        if step_ns <= old_ns {
            return;
        }
        self.step_ns = step_ns;
        let last_moment = |step: u32| ((u128::from(step) + 1) * u128::from(old_ns)).saturating_sub(1);
        for row in &mut self.rows {
            for (step, _) in row.held.iter_mut().chain(&mut row.survivors) {
                *step = (last_moment(*step) / u128::from(step_ns)) as u32;
            }
            row.tidy();
        }
    }

    fn join_rows(&mut self) {
        self.rows.sort_by_key(|row| (row.stack, row.process));
        let twins =
            self.rows.chunk_by(|left, right| (left.stack, left.process) == (right.stack, right.process));
        self.rows =
            twins.map(Holding::sum).filter(|row| row.most() > 0 || !row.survivors.is_empty()).collect();
    }
}

impl Holding {
    /// The most that was live at the end of any step.
    pub fn most(&self) -> u64 {
        self.held.iter().map(|point| point.1).max().unwrap_or(0)
    }

    /// Each step at which the live bytes changed, and by how much.
    pub fn changes(&self) -> impl Iterator<Item = (u32, i128)> + '_ {
        let before = [0].into_iter().chain(self.held.iter().map(|point| point.1));
        self.held
            .iter()
            .zip(before)
            .map(|(&(step, now), before)| (step, i128::from(now) - i128::from(before)))
    }

    fn sum(rows: &[Self]) -> Self {
        let mut changes: Vec<_> = rows.iter().flat_map(Self::changes).collect();
        changes.sort_by_key(|change| change.0);
        let held = changes.into_iter().scan(0, |sum, (step, change)| {
            *sum += change;
            Some((step, u64::try_from(*sum).unwrap_or(u64::MAX)))
        });
        let mut survivors: Vec<_> = rows.iter().flat_map(|row| row.survivors.iter().copied()).collect();
        survivors.sort_by_key(|point| point.0);
        let mut sum =
            Self { process: rows[0].process, stack: rows[0].stack, held: held.collect(), survivors };
        sum.tidy();
        sum
    }

    /// Leaves one point for each step, and none that says nothing.
    fn tidy(&mut self) {
        join(&mut self.held, |kept, later| (kept.0 == later.0).then_some(later));
        self.held.dedup_by_key(|point| point.1);
        join(&mut self.survivors, |kept, later| {
            (kept.0 == later.0).then_some((kept.0, kept.1.saturating_add(later.1)))
        });
        self.survivors.retain(|point| point.1 > 0);
    }

    fn thin(&mut self, tolerance: u64) {
        let last = self.held.pop();
        self.held.dedup_by(|later, kept| later.1.abs_diff(kept.1) < tolerance);
        self.held.extend(last);
        join(&mut self.survivors, |kept, later| {
            let step = if later.1 > kept.1 { later.0 } else { kept.0 };
            Some((step, kept.1.saturating_add(later.1))).filter(|joined| joined.1 < tolerance)
        });
    }
}

/// Puts one point in place of two neighbours wherever `joined` gives one.
fn join<T: Copy>(points: &mut Vec<T>, joined: impl Fn(T, T) -> Option<T>) {
    points.dedup_by(|later, kept| joined(*kept, *later).map(|point| *kept = point).is_some());
}
