//! Finds the line for which a library's thread, or a child process, did its work.
//!
//! That is the line that was inside the same library at the time, or else one that was blocked until others were done.
//! A line that computes for itself has no other process working for it.
//! Several such hosts share the work by their time there. Work without a host stays nobody's.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::commands::{lineage, parents};
use super::context::Contexts;
use super::graft;
use crate::analysis::labels;
use crate::model::{
    Activity, ActivityId, Blocker, Cost, Metric, Piece, ProcessId, Profile, Series, StackId, Wait, part,
};

/// The kernel's usual tick. A sample says nothing finer.
const SHORTEST_STEP_NS: u64 = 4_000_000;
/// Steps get longer, so that all pieces together cover about this many.
const MOST_STEPS: u64 = 2_000_000;
/// A host that makes brief calls, or is queued for a core, is seen inside the library only every so many steps.
const NEARBY_STEPS: u64 = 25;
const MOST_HOSTS: usize = 8;
const CPU: Series = Series::Activity(Metric::Cpu);

type Hosts = Vec<(ActivityId, u64)>;

/// Splits each worker's CPU time among its hosts. Each part gains its host's labels, and `place` makes its stack from
/// the worker's and the host's.
pub fn share_out(
    profile: &mut Profile,
    contexts: &Contexts,
    waits: &[Option<&Wait>],
    mut place: impl FnMut(&mut Profile, Option<StackId>, Option<StackId>) -> Option<StackId>,
) {
    let Some(mut slices) = profile.slices.take() else { return };
    let mut finder = Finder::new(profile, contexts, waits, &slices.pieces, slices.width_ns);
    let (mut rows, mut moved) = (FxHashMap::<(ActivityId, ActivityId), ActivityId>::default(), Vec::new());
    for piece in slices.pieces.iter_mut().filter(|piece| piece.series == CPU) {
        for (host, part) in finder.parts(profile, piece) {
            let row = *rows.entry((piece.row, host)).or_insert_with(|| {
                let [worker, host] = [piece.row, host].map(|row| profile.activities[row as usize].clone());
                let stack = place(profile, worker.stack, host.stack);
                let labels = labels::joined(profile, worker.labels, host.labels);
                let activity = Activity { track: worker.track, stack, labels, cost: Cost::default() };
                graft::add(&mut profile.activities, activity)
            });
            let cost = take(&mut profile.activities[piece.row as usize].cost, part.amount);
            profile.activities[row as usize].cost += cost;
            piece.amount -= part.amount;
            moved.push(Piece { row, ..part });
        }
    }
    slices.pieces.retain(|piece| piece.amount > 0);
    slices.pieces.extend(moved);
    slices.pieces.sort_by_key(|piece| piece.start_ns);
    profile.slices = Some(slices);
}

/// Takes CPU time out of a cost, with its part of the samples.
fn take(from: &mut Cost, cpu_ns: u64) -> Cost {
    let cpu_ns = cpu_ns.min(from[Metric::Cpu]);
    let taken = Metric::WITH_CPU.into_iter().fold(Cost::of(Metric::Cpu, cpu_ns), |taken, metric| {
        taken.with(metric, part(2 * from[metric], cpu_ns, from[Metric::Cpu]).div_ceil(2))
    });
    taken.iter().for_each(|(metric, amount)| from[metric] -= amount);
    taken
}

/// All that the choice of hosts depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Worker {
    process: ProcessId,
    libraries: u128,
    is_first_thread: bool,
    is_polling: bool,
    runs_yours: bool,
}

#[derive(Clone, Copy)]
struct Presence {
    activity: ActivityId,
    time_ns: u64,
    libraries: u128,
    /// What it is blocked on, unless it runs.
    blocked: Option<Blocker>,
    /// An extension's own futex is woken by its own threads.
    may_await_process: bool,
}

struct Finder<'a> {
    contexts: &'a Contexts,
    step_ns: u64,
    parents: Vec<Option<ProcessId>>,
    /// The user's lines in each process and step.
    present: FxHashMap<(ProcessId, u64), Vec<Presence>>,
    found: FxHashMap<(Worker, u64), Hosts>,
}

impl<'a> Finder<'a> {
    fn new(
        profile: &Profile,
        contexts: &'a Contexts,
        waits: &[Option<&Wait>],
        pieces: &[Piece],
        width_ns: u64,
    ) -> Self {
        let is_time = |piece: &&Piece| [CPU, Series::Activity(Metric::Wait)].contains(&piece.series);
        let covered = pieces.iter().filter(is_time).map(|piece| (piece.end_ns - piece.start_ns) / MOST_STEPS);
        let step_ns =
            covered.fold(0, u64::saturating_add).clamp(SHORTEST_STEP_NS, 1 << 61).next_multiple_of(width_ns);
        let mut finder = Self {
            contexts,
            step_ns,
            parents: parents(profile),
            present: FxHashMap::default(),
            found: FxHashMap::default(),
        };
        // A line's stacks within one call are one host.
        let mut hosts = FxHashMap::default();
        for piece in pieces.iter().filter(is_time) {
            let activity = &profile.activities[piece.row as usize];
            let Some(context) = contexts.at(activity).filter(|context| context.call.is_some()) else {
                continue;
            };
            let on = waits[piece.row as usize].map(|wait| wait.on).unwrap_or_default();
            // A line that a library called is one of its workers, and not the one that it works for.
            let (libraries, blocked) =
                (context.inside & !context.called_by, (piece.series != CPU).then_some(on));
            if libraries == 0 && blocked.is_none() {
                continue;
            }
            let may_await_process = blocked.is_some_and(|on| !(on.is_futex() && context.is_in_extension));
            let process = profile.process_id(activity.track);
            let activity = *hosts.entry((context.call, activity.labels)).or_insert(piece.row);
            for (step, when) in finder.steps(piece) {
                let time_ns = piece.within(&when);
                let presence = Presence { activity, time_ns, libraries, blocked, may_await_process };
                finder.present.entry((process, step)).or_default().push(presence);
            }
        }
        finder
    }

    fn steps(&self, piece: &Piece) -> impl Iterator<Item = (u64, Range<u64>)> + use<> {
        let step_ns = self.step_ns;
        (piece.start_ns / step_ns..piece.end_ns.div_ceil(step_ns))
            .map(move |step| (step, step * step_ns..(step + 1) * step_ns))
    }

    /// The parts of a piece that have a host.
    fn parts(&mut self, profile: &Profile, piece: &Piece) -> BTreeMap<ActivityId, Piece> {
        let (activity, mut parts) = (&profile.activities[piece.row as usize], BTreeMap::<_, Piece>::new());
        // A thread that serves a request works for that, whoever else is in the same library.
        let is_free = !profile.is_serving(activity);
        let Some(context) = self.contexts.at(activity).filter(|context| context.call.is_none() && is_free)
        else {
            return parts;
        };
        let worker = Worker {
            process: profile.process_id(activity.track),
            libraries: context.inside,
            is_first_thread: profile.is_first(activity.track),
            is_polling: context.is_polling,
            runs_yours: self.contexts.runs_yours(activity.track),
        };
        for (step, when) in self.steps(piece) {
            let hosts = self.found.remove(&(worker, step)).unwrap_or_else(|| self.hosts(worker, step));
            let (mut left_ns, mut weights) =
                (piece.within(&when), hosts.iter().map(|host| host.1).sum::<u64>());
            let (start_ns, end_ns) = (piece.start_ns.max(when.start), piece.end_ns.min(when.end));
            for &(host, weight) in &hosts {
                let amount = part(left_ns, weight, weights);
                (left_ns, weights) = (left_ns - amount, weights - weight);
                let so_far = parts.entry(host).or_insert(Piece { start_ns, amount: 0, ..*piece });
                (so_far.end_ns, so_far.amount) = (end_ns, so_far.amount + amount);
            }
            self.found.insert((worker, step), hosts);
        }
        parts
    }

    fn hosts(&self, worker: Worker, step: u64) -> Hosts {
        // A process's first thread works for no other thread of that process.
        let processes = || lineage(&self.parents, worker.process).skip(usize::from(worker.is_first_thread));
        let is_inside = |host: &Presence| host.libraries & worker.libraries != 0;
        if worker.is_polling {
            // Polling is part of a call only while the call computes.
            return self
                .present(worker.process, step, |host| is_inside(host) && host.blocked.is_none())
                .unwrap_or_default();
        }
        let nearby =
            || (0..=NEARBY_STEPS).flat_map(|distance| [step.saturating_sub(distance), step + distance]);
        let may_host = |process, host: &Presence| process == worker.process || host.may_await_process;
        let inside = |step| {
            processes().find_map(|id| self.present(id, step, |host| may_host(id, host) && is_inside(host)))
        };
        let blocked = |process, step, is_awaited: fn(Blocker) -> bool| {
            self.present(process, step, |host| {
                may_host(process, host) && host.blocked.is_some_and(is_awaited)
            })
        };
        let waits_for_it = |process| match process == worker.process {
            true => blocked(process, step, Blocker::is_futex),
            false => nearby().find_map(|step| blocked(process, step, |on| on != Blocker::Timer)),
        };
        (nearby().filter(|_| worker.libraries != 0).find_map(inside))
            .or_else(|| processes().filter(|_| !worker.runs_yours).find_map(waits_for_it))
            .unwrap_or_default()
    }

    /// Nothing unless there is one.
    fn present(&self, process: ProcessId, step: u64, fits: impl Fn(&Presence) -> bool) -> Option<Hosts> {
        let mut times = BTreeMap::<ActivityId, u64>::new();
        for host in self.present.get(&(process, step))?.iter().filter(|host| host.time_ns > 0 && fits(host)) {
            *times.entry(host.activity).or_default() += host.time_ns;
        }
        let mut hosts = Vec::from_iter(times);
        hosts.sort_by_key(|host| std::cmp::Reverse(host.1));
        hosts.truncate(MOST_HOSTS);
        (!hosts.is_empty()).then_some(hosts)
    }
}
