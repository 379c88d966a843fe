//! Finds the samples that stand for what threads ran after their last one, or without any.
//!
//! On average a thread's tail is as long as its first sample falls short of a tick, so topping up first samples keeps
//! short threads from being undercounted. On a crowded machine they miss far more ticks than that.

use rustc_hash::FxHashMap;
use tare_core::model::{ActivityId, ProcessId, Profile, part};

/// One sample may stand for this many times as much again, and each of `n` alike for `n` times that. So a stray one
/// never takes the time of a crowd.
const STRETCH: u64 = 3;
/// A thread with fewer ticks of CPU time can miss them all by chance.
const SHORT_TICKS: u64 = 4;

/// Threads whose samples can stand for each other: their process, the function that they began in, and whether they were short.
type Kind = (ProcessId, u64, bool);

#[derive(Default)]
pub struct Tails {
    pub tick_ns: u64,
    live: FxHashMap<ProcessId, FxHashMap<u32, Sampled>>,
    ended: FxHashMap<Kind, Ended>,
    /// How far the first samples fell short, of the threads whose end was not reported.
    deficits: FxHashMap<ActivityId, u64>,
    /// The tails that go to their own thread's last sample.
    own: FxHashMap<ActivityId, u64>,
    missed_ns: u64,
}

struct Sampled {
    /// Each with the time that it stands for.
    first: (ActivityId, u64),
    last: (ActivityId, u64),
    all_ns: u64,
}

#[derive(Default)]
struct Ended {
    tails_ns: u64,
    /// How many first samples, and how far they fell short.
    firsts: FxHashMap<ActivityId, [u64; 2]>,
}

impl Ended {
    fn add_firsts(&mut self, activity: ActivityId, [count, deficit_ns]: [u64; 2]) {
        let sums = self.firsts.entry(activity).or_default();
        *sums = [sums[0] + count, sums[1] + deficit_ns];
    }
}

pub struct Shares {
    pub amounts: FxHashMap<ActivityId, u64>,
    /// What threads are known to have run, with no sample to stand for it.
    pub missed_ns: u64,
}

impl Tails {
    pub fn sample(&mut self, (process, tid): (ProcessId, u32), sample: (ActivityId, u64), is_first: bool) {
        let threads = self.live.entry(process).or_default();
        if is_first {
            let earlier = threads.insert(tid, Sampled { first: sample, last: sample, all_ns: sample.1 });
            earlier.into_iter().for_each(|earlier| self.first_only(earlier.first));
        } else if let Some(thread) = threads.get_mut(&tid) {
            (thread.last, thread.all_ns) = (sample, thread.all_ns + sample.1);
        }
    }

    /// For a thread whose end will not be reported.
    pub fn first_only(&mut self, (activity, cpu_ns): (ActivityId, u64)) {
        *self.deficits.entry(activity).or_default() += self.tick_ns.saturating_sub(cpu_ns);
    }

    pub fn end_thread(&mut self, (process, tid): (ProcessId, u32), function: u64, tail_ns: u64) {
        let thread = self.live.get_mut(&process).and_then(|threads| threads.remove(&tid));
        let is_short = thread.as_ref().map_or(0, |it| it.all_ns) + tail_ns < SHORT_TICKS * self.tick_ns;
        let shared_ns = if is_short { tail_ns } else { tail_ns.min(self.tick_ns) };
        let ended = self.ended.entry((process, function, is_short)).or_default();
        ended.tails_ns += shared_ns;
        let mut rest_ns = tail_ns - shared_ns;
        if let Some(Sampled { first, last, .. }) = thread {
            ended.add_firsts(first.0, [1, self.tick_ns.saturating_sub(first.1)]);
            let own_ns = rest_ns.min(STRETCH * last.1.max(self.tick_ns));
            *self.own.entry(last.0).or_default() += own_ns;
            rest_ns -= own_ns;
        }
        self.missed_ns += rest_ns;
    }

    pub fn start_over(&mut self) {
        *self = Self { tick_ns: self.tick_ns, ..Self::default() };
    }

    pub fn end_image(&mut self, process: ProcessId) {
        self.live.remove(&process).into_iter().flatten().for_each(|(_, it)| self.first_only(it.first));
    }

    pub fn renumber(&mut self, activities: &[ActivityId]) {
        let new = |old: ActivityId| activities[old as usize];
        for thread in self.live.values_mut().flat_map(|threads| threads.values_mut()) {
            (thread.first.0, thread.last.0) = (new(thread.first.0), new(thread.last.0));
        }
        for amounts in [&mut self.deficits, &mut self.own] {
            for (old, amount) in std::mem::take(amounts) {
                *amounts.entry(new(old)).or_default() += amount;
            }
        }
        for ended in self.ended.values_mut() {
            std::mem::take(&mut ended.firsts)
                .into_iter()
                .for_each(|(old, sums)| ended.add_firsts(new(old), sums));
        }
    }

    /// The addresses of functions mean nothing across processes, so those that are folded together have one kind.
    pub fn fold(&mut self, processes: &[ProcessId], profile: &Profile) {
        let live = std::mem::take(&mut self.live).into_iter();
        self.live = live.map(|(process, threads)| (processes[process as usize], threads)).collect();
        for ((process, function, is_short), more) in std::mem::take(&mut self.ended) {
            let process = processes[process as usize];
            let function = if profile.processes[process as usize].count.is_some() { 0 } else { function };
            let ended = self.ended.entry((process, function, is_short)).or_default();
            ended.tails_ns += more.tails_ns;
            more.firsts.into_iter().for_each(|(activity, sums)| ended.add_firsts(activity, sums));
        }
    }

    /// Hands out at most `unsampled_ns`: first what threads reported, and then what is only right on average.
    pub fn share(&self, unsampled_ns: u64) -> Shares {
        let (mut known, mut missed_ns) = (Vec::from_iter(self.own.clone()), self.missed_ns);
        for Ended { tails_ns, firsts } in self.ended.values() {
            let [count, deficit_ns] = [0, 1].map(|at| firsts.values().map(|sums| sums[at]).sum::<u64>());
            let placed_ns = (STRETCH * self.tick_ns).saturating_mul(count * count).min(*tails_ns);
            let filled_ns = placed_ns.min(deficit_ns);
            known.extend(firsts.iter().map(|(&activity, sums)| {
                (activity, part(filled_ns, sums[1], deficit_ns) + part(placed_ns - filled_ns, sums[0], count))
            }));
            missed_ns += tails_ns - placed_ns;
        }
        let live = self.live.values().flat_map(|threads| threads.values());
        let live = live.map(|thread| (thread.first.0, self.tick_ns.saturating_sub(thread.first.1)));
        let likely = Vec::from_iter(live.chain(self.deficits.clone()));

        let (mut amounts, mut left_ns) = (FxHashMap::default(), unsampled_ns);
        let mut hand_out = |wanted: Vec<(ActivityId, u64)>, left_ns: u64| {
            let wanted_ns = wanted.iter().map(|it| it.1).sum::<u64>();
            let given_ns = wanted_ns.min(left_ns);
            for (activity, time_ns) in wanted {
                *amounts.entry(activity).or_default() += part(given_ns, time_ns, wanted_ns) / 1000 * 1000;
            }
            given_ns
        };
        left_ns -= hand_out(known, left_ns);
        missed_ns = missed_ns.min(left_ns);
        hand_out(likely, left_ns - missed_ns);
        Shares { amounts, missed_ns }
    }
}
