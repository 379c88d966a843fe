//! What one thread did lately, so that an entry of a region or a step of a loop can be explained once it has ended.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tare_core::model::{LabelSetId, StackId};

/// The past is kept to about this part of its age, so its size grows with the logarithm of the run's length.
const RESOLUTION: u64 = 64;
const FEWEST_KEPT: usize = 512;
const MOST_STACKS: usize = 48;

#[derive(Clone, Copy)]
struct Stretch<T> {
    start_ns: u64,
    end_ns: u64,
    amount_ns: u64,
    what: T,
}

struct Past<T> {
    /// Nearly in the order of their ends: a wait is reported after the samples that follow it.
    stretches: Vec<Stretch<T>>,
    thinned: usize,
}

impl<T> Default for Past<T> {
    fn default() -> Self {
        Self { stretches: Vec::new(), thinned: 0 }
    }
}

impl<T: Copy> Past<T> {
    fn add(&mut self, when: Range<u64>, amount_ns: u64, what: T) {
        let at = self.stretches.iter().rposition(|stretch| stretch.end_ns <= when.end).map_or(0, |at| at + 1);
        self.stretches.insert(at, Stretch { start_ns: when.start, end_ns: when.end, amount_ns, what });
        if self.stretches.len() < 2 * self.thinned.max(FEWEST_KEPT) {
            return;
        }
        self.stretches.dedup_by(|later, kept| {
            let joins = later.end_ns.saturating_sub(kept.start_ns)
                <= when.end.saturating_sub(later.end_ns) / RESOLUTION;
            if joins {
                let amount_ns = kept.amount_ns + later.amount_ns;
                // Either stands for both, by a chance in proportion to its time.
                let is_later =
                    tare_wire::mix(kept.start_ns, later.end_ns) % amount_ns.max(1) < later.amount_ns;
                let what = if is_later { later.what } else { kept.what };
                *kept = Stretch { start_ns: kept.start_ns, end_ns: later.end_ns, amount_ns, what };
            }
            joins
        });
        self.thinned = self.stretches.len();
    }

    fn touching(&self, when: &Range<u64>) -> impl Iterator<Item = &Stretch<T>> {
        let first = self.stretches.partition_point(|stretch| stretch.end_ns <= when.start);
        self.stretches[first..].iter().filter(move |stretch| stretch.start_ns < when.end)
    }
}

#[derive(Default)]
pub struct History {
    places: Past<(StackId, Option<LabelSetId>)>,
    queueing: Past<()>,
}

/// How long an entry was queued for a core: at least and at most.
#[derive(Debug, PartialEq, Eq)]
pub struct Queued {
    pub least_ns: u64,
    pub most_ns: u64,
}

impl History {
    pub fn spend(&mut self, when: Range<u64>, stack: StackId, labels: Option<LabelSetId>) {
        self.places.add(when.clone(), when.end - when.start, (stack, labels));
    }

    /// The kernel adds a spell in the queue to its count when the spell ends, which was within `seen`.
    pub fn queue(&mut self, seen: Range<u64>, queued_ns: u64) {
        self.queueing.add(seen, queued_ns, ());
    }

    /// A thread runs at both ends of an entry, so a spell is wholly inside it or wholly outside.
    pub fn queued(&self, entry: &Range<u64>) -> Queued {
        let mut sum = Queued { least_ns: 0, most_ns: 0 };
        for spells in self.queueing.touching(entry) {
            let most_ns = spells.amount_ns.min(spells.end_ns.min(entry.end).saturating_sub(entry.start));
            let room_after_ns = spells.end_ns.saturating_sub(entry.end);
            let is_all_later = spells.start_ns >= entry.start;
            sum.least_ns +=
                if is_all_later { spells.amount_ns.saturating_sub(room_after_ns).min(most_ns) } else { 0 };
            sum.most_ns += most_ns;
        }
        sum
    }

    /// Where the thread was during an entry, with the labels that belong to it.
    pub fn spent(
        &self,
        entry: &Range<u64>,
        belongs: impl Fn(Option<LabelSetId>) -> bool,
    ) -> Vec<(StackId, u64)> {
        fewer(self.places.touching(entry).filter(|stretch| belongs(stretch.what.1)).map(|stretch| {
            let inside_ns = stretch.end_ns.min(entry.end).saturating_sub(stretch.start_ns.max(entry.start));
            (
                stretch.what.0,
                tare_core::model::part(stretch.amount_ns, inside_ns, stretch.end_ns - stretch.start_ns),
            )
        }))
    }

    pub fn stacks(&self) -> impl Iterator<Item = StackId> {
        self.places.stretches.iter().map(|stretch| stretch.what.0)
    }

    pub fn renumber(&mut self, stacks: &[StackId]) {
        self.places.stretches.iter_mut().for_each(|stretch| stretch.what.0 = stacks[stretch.what.0 as usize]);
    }
}

/// The time of each stack, of which only so many are kept.
pub fn fewer(times: impl IntoIterator<Item = (StackId, u64)>) -> Vec<(StackId, u64)> {
    let mut stacks = FxHashMap::<StackId, u64>::default();
    times.into_iter().for_each(|(stack, time_ns)| *stacks.entry(stack).or_default() += time_ns);
    let mut spent: Vec<_> = stacks.into_iter().filter(|&(_, time_ns)| time_ns > 0).collect();
    spent.sort_unstable();
    if spent.len() > MOST_STACKS { resampled(&spent) } else { spent }
}

/// Fewer stacks with the same total, in which every line keeps about its share.
fn resampled(spent: &[(StackId, u64)]) -> Vec<(StackId, u64)> {
    let step_ns = spent.iter().map(|spent| spent.1).sum::<u64>().div_ceil(MOST_STACKS as u64);
    let mut reached_ns = step_ns / 2;
    let steps = |&(stack, time_ns): &(StackId, u64)| {
        let steps = (reached_ns + time_ns) / step_ns - reached_ns / step_ns;
        reached_ns += time_ns;
        (steps > 0).then_some((stack, steps * step_ns))
    };
    spent.iter().filter_map(steps).collect()
}
