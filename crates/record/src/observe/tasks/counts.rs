//! Counts how many tasks are at each place, without reading them all.
//!
//! Tasks are grouped by where they were last seen, and a few of each group are drawn at random to stand for it. The groups
//! are fixed before the draw, so the count is right on average, and ten handlers are not lost among 10,000 idle tasks.

use std::hash::BuildHasher;
use std::ops::Range;

use rand::Rng;
use rand::seq::SliceRandom;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tare_core::model::{Blocker, Cost, Metric, TASKS, TrackKind};
use tare_wire::python::Frame;

use super::chains::{Chain, Waiter};
use crate::event::{ImageEvent, Sample, Stack, Track};
use crate::observe::requests::Tags;

/// In one reading: of the tasks that were never read, of all others together, and of one group at the least.
const MOST_NEW: usize = 16_384;
const MOST_KNOWN: usize = 192;
const FEWEST_OF_A_GROUP: usize = 4;
/// The places of a task that was not suspended. At its first reading it may just not have begun, so it is read once more.
const NOWHERE: u64 = 0;
const NOT_BEGUN: u64 = 1;
/// Awaiting is sent in pieces of about this length.
const PIECE_NS: u64 = 100_000_000;

/// Where a task was when it was last read.
#[derive(Clone, Copy)]
struct Seen {
    place: u64,
    /// Another task may take over its address.
    name: u64,
    since_ns: u64,
}

#[derive(Clone, Copy, Default)]
struct Count {
    tasks: f64,
    /// Those that nothing waits for, and that have been there for half of the time in which the process has had tasks.
    unmoved: f64,
    for_tasks: f64,
    /// These are not among the others.
    ready: f64,
}

#[derive(Default)]
pub struct TaskCounts {
    /// The task that a server's loop runs for only keeps it going.
    pub is_server: bool,
    /// How many tasks were in a request at the last reading.
    pub serving: f64,
    seen: FxHashMap<u64, Seen>,
    first_ns: Option<u64>,
    /// The tasks that threads work for, as of the next reading.
    pub served: FxHashSet<u64>,
    counts: FxHashMap<(Vec<Frame>, Tags), Count>,
    /// In nanoseconds.
    unsent: FxHashMap<(Vec<Frame>, Tags), Count>,
    unsent_span: Range<u64>,
}

impl TaskCounts {
    /// `read` adds the task that waits for the one that it is given to those that are served.
    pub fn take(
        &mut self,
        tasks: &[u64],
        now_ns: u64,
        random: &mut impl Rng,
        mut read: impl FnMut(u64, &mut FxHashSet<u64>) -> Option<Chain>,
    ) {
        self.counts.clear();
        self.serving = 0.0;
        let mut groups = FxHashMap::<Option<u64>, Vec<u64>>::default();
        for &task in tasks {
            let place = self.seen.get(&task).map(|seen| seen.place).filter(|&place| place != NOT_BEGUN);
            groups.entry(place).or_default().push(task);
        }
        if self.seen.len() > 2 * tasks.len() + MOST_KNOWN {
            self.seen = tasks.iter().filter_map(|task| Some((*task, *self.seen.get(task)?))).collect();
        }
        let share = (MOST_KNOWN / groups.len().max(1)).max(FEWEST_OF_A_GROUP);
        let (mut chains, mut served) = (Vec::new(), std::mem::take(&mut self.served));
        for (place, mut group) in groups {
            let size = group.len();
            let (drawn, _) = group.partial_shuffle(random, if place.is_some() { share } else { MOST_NEW });
            let weight = size as f64 / drawn.len() as f64;
            chains.extend(drawn.iter().map(|&task| (task, weight, read(task, &mut served))));
        }
        for (task, weight, chain) in chains {
            let nowhere = if self.seen.contains_key(&task) { NOWHERE } else { NOT_BEGUN };
            let (place, name) = chain.as_ref().map_or((nowhere, 0), |chain| {
                (FxBuildHasher.hash_one(&chain.frames), FxBuildHasher.hash_one((&chain.name, chain.errand)))
            });
            let now = Seen { place, name, since_ns: now_ns };
            let seen = self.seen.entry(task).or_insert(now);
            if (seen.place, seen.name) != (place, name) {
                *seen = now;
            }
            let Some(mut chain) = chain else { continue };
            // A request's time is where its work is done, and not also where that is waited for.
            let is_serving = chain.tags.request.is_some();
            self.serving += if is_serving { weight } else { 0.0 };
            let has_own_work = chain.tags.statement.or(chain.tags.peer).is_some();
            if !has_own_work && (chain.awaits_tasks && !chain.is_ready || served.contains(&task)) {
                chain.tags = Tags::default();
            }
            let first_ns = *self.first_ns.get_or_insert(now_ns);
            let count = self.counts.entry((chain.frames, chain.tags)).or_default();
            if chain.is_ready {
                (count.ready, seen.since_ns) = (count.ready + weight, now_ns);
                continue;
            }
            count.tasks += weight;
            let is_wanted =
                is_serving || chain.waiter == Waiter::Task || chain.waiter == Waiter::Loop && !self.is_server;
            let is_unmoved = !is_wanted && 2 * (now_ns - seen.since_ns) >= now_ns - first_ns;
            count.unmoved += if is_unmoved { weight } else { 0.0 };
            count.for_tasks += if chain.awaits_tasks { weight } else { 0.0 };
        }
    }

    /// The tasks were where they were last counted.
    pub fn bill(&mut self, when: Range<u64>, send: &mut impl FnMut(ImageEvent)) {
        let start_ns = if self.unsent.is_empty() { when.start } else { self.unsent_span.start };
        self.unsent_span = start_ns..when.end;
        for (place, count) in &self.counts {
            let (sum, length_ns) =
                (self.unsent.entry(place.clone()).or_default(), (when.end - when.start) as f64);
            sum.tasks += count.tasks * length_ns;
            sum.unmoved += count.unmoved * length_ns;
            sum.for_tasks += count.for_tasks * length_ns;
            sum.ready += count.ready * length_ns;
        }
        if when.end - start_ns >= PIECE_NS {
            self.flush(send);
        }
    }

    pub fn flush(&mut self, send: &mut impl FnMut(ImageEvent)) {
        for ((frames, tags), sum) in self.unsent.drain().filter(|(_, sum)| sum.tasks + sum.ready >= 1.0) {
            let track = Track::Named(TrackKind::Tasks, TASKS.into());
            if 2.0 * sum.for_tasks > sum.tasks {
                let stack = Stack::Frames(frames.clone());
                send(ImageEvent::Blocked { track: track.clone(), stack, on: Blocker::Tasks });
            }
            let cost = Cost::of(Metric::Await, (sum.tasks as u64).saturating_sub(sum.unmoved as u64))
                .with(Metric::Unmoved, sum.unmoved as u64)
                .with(Metric::Ready, sum.ready as u64);
            let sample = Sample::new(track, Stack::Frames(frames), self.unsent_span.clone(), cost);
            send(ImageEvent::Sample(Sample {
                labels: tags.labels().collect(),
                serial: tags.serial,
                ..sample
            }));
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::SmallRng};

    use super::*;

    /// The mean number of tasks at each of three places, and how many tasks each reading read.
    fn means(tasks: u64, seed: u64, place: impl Fn(u64, u64) -> u64) -> ([f64; 3], u64) {
        const READINGS: u64 = 200;
        let (mut counts, mut random) = (TaskCounts::default(), SmallRng::seed_from_u64(seed));
        let (mut means, mut reads) = ([0.0; 3], 0);
        for reading in 0..READINGS {
            counts.take(&Vec::from_iter(0..tasks), reading * PIECE_NS, &mut random, |task, _| {
                reads += 1;
                let frames = vec![Frame::Code { key: place(task, reading), offset: 0 }];
                Some(Chain { frames, ..Chain::default() })
            });
            counts.bill(reading * PIECE_NS..(reading + 1) * PIECE_NS, &mut |event| {
                if let ImageEvent::Sample(Sample { stack: Stack::Frames(frames), cost, .. }) = event
                    && let [Frame::Code { key, .. }] = frames[..]
                {
                    means[key as usize] += cost[Metric::Await] as f64 / (READINGS * PIECE_NS) as f64;
                }
            });
        }
        (means, reads / READINGS)
    }

    fn three_to_one(task: u64, reading: u64) -> u64 {
        u64::from((task + reading).is_multiple_of(4))
    }

    #[test]
    fn a_few_handlers_are_counted_among_many_idle_tasks() {
        for seed in 0..5 {
            let ([query, cache, idle], reads) =
                means(10_012, seed, |task, reading| if task < 12 { three_to_one(task, reading) } else { 2 });
            assert!((query - 9.0).abs() < 0.3 && (cache - 3.0).abs() < 0.2, "{query} {cache}");
            assert!((idle - 10_000.0).abs() < 1.0 && reads < 200, "{idle} {reads}");
        }
    }

    #[test]
    fn tasks_that_had_not_begun_are_all_read_again() {
        let (mut counts, mut random) = (TaskCounts::default(), SmallRng::seed_from_u64(0));
        let (tasks, mut reads) = (Vec::from_iter(0..10_000), [0; 3]);
        for reads in &mut reads {
            counts.take(&tasks, 0, &mut random, |_, _| {
                *reads += 1;
                None
            });
        }
        assert_eq!(reads, [10_000, 10_000, MOST_KNOWN]);
    }

    #[test]
    fn many_tasks_that_all_move_are_counted_without_bias() {
        let ([query, cache, _], reads) = means(10_000, 1, three_to_one);
        assert!((query - 7500.0).abs() < 100.0 && (cache - 2500.0).abs() < 100.0, "{query} {cache}");
        assert!(reads < 300);
    }
}
