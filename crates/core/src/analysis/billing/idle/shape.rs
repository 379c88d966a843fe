//! Tells a worker's wait for its next job from a wait within a job, when both are on a queue or a condition.

use rustc_hash::{FxHashMap, FxHashSet};

use super::cause::Cause;
use super::{Frame, Position, Scene, Spot, positions, widen};
use crate::analysis::steps::Steps;
use crate::analysis::tree;
use crate::model::{Blocker, Metric, Profile, StackId, TrackId, part};

/// Less than this says nothing of where a thread's work is.
const LEAST_WORK_NS: u64 = 20_000_000;
/// Fewer may be the workers' start and end.
const FEWEST_TURNS: u64 = 3;
/// Of the calls with the most waiting, so many are searched for pools.
const MOST_GROUPS: usize = 32;
/// Of the calls at which threads are busy, so many are told apart in the search for those that hold a pool's items.
const MOST_CALLS: usize = 6;
/// By so many threads the looks may be off on average, for a pool of one.
const MISCOUNT: f64 = 0.1;
/// Workers get busy one by one as their first jobs come. Less than this may be a look that came late.
const LEAST_RAMP_NS: f64 = 30e6;

/// Of the waits that may be for a next job, the calls at which they are not.
pub fn within_jobs(scene: &Scene, candidates: &[&Spot]) -> FxHashSet<Option<StackId>> {
    if candidates.is_empty() {
        return FxHashSet::default();
    }
    let paths = working_frames(scene.profile, candidates);
    let (mut groups, mut loops) = (FxHashMap::<_, Vec<&Spot>>::default(), FxHashMap::<_, Vec<_>>::default());
    for (&spot, path) in candidates.iter().zip(&paths) {
        let Some(&(frame, line)) = path.first() else { continue };
        groups.entry((scene.process(spot.thread), spot.call, frame)).or_default().push(spot);
        loops.entry((scene.process(spot.thread), frame)).or_default().push((spot, line));
    }
    // Jobs start from the outermost wait, so one that is further in, or further down in its function, is part of a job.
    // A wait that was over before the other began was only for the signal to start.
    let is_below_another = |(spot, path): &(&&Spot, &Vec<Position>)| {
        path.iter().enumerate().any(|(depth, &(frame, line))| {
            let mut others = loops.get(&(scene.process(spot.thread), frame)).into_iter().flatten();
            others.any(|&(outer, at)| (depth > 0 || at < line) && outer.span.end > spot.span.start)
        })
    };
    let inner = candidates.iter().zip(&paths).filter(is_below_another).map(|(spot, _)| spot.call);
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_cached_key(|(key, group)| (group.iter().map(|spot| spot.time_ns).sum::<u64>(), *key));
    let groups = groups.into_iter().rev().take(MOST_GROUPS).map(|(key, spots)| Group { frame: key.2, spots });
    let groups = Vec::from_iter(groups);

    // Threads that do different things may share one pool, and then ask for it in the same words.
    let mut alike = FxHashMap::<_, Vec<&Group>>::default();
    for group in &groups {
        let spot = group.spots[0];
        let profile = scene.profile;
        let site = profile.frames(Some(spot.stack)).find(|&site| profile.function_of(site).is_yours());
        let Some(words) = site.and_then(|site| profile.sites[site as usize].expression.as_deref()) else {
            continue;
        };
        let others = alike.entry((scene.process(spot.thread), words)).or_default();
        // The stage that sets a pipeline's pace hardly waits.
        if others.first().is_none_or(|longest| group.time_ns() > longest.time_ns() / 10) {
            others.push(group);
        }
    }
    let sets = groups.iter().map(|group| vec![group]).chain(alike.into_values().filter(|set| set.len() > 1));
    let pools = sets.filter(|set| take_turns(scene, set)).flatten();
    inner.chain(pools.map(|group| group.spots[0].call)).collect()
}

/// The waits of one process's threads at one call, and the frame that has their work.
struct Group<'a> {
    frame: Frame,
    spots: Vec<&'a Spot>,
}

impl Group<'_> {
    fn time_ns(&self) -> u64 {
        self.spots.iter().map(|spot| spot.time_ns).sum()
    }
}

/// For each wait, the user's frames from the innermost that has other work too. Those further in only wrap the wait.
fn working_frames(profile: &Profile, candidates: &[&Spot]) -> Vec<Vec<Position>> {
    let stacks: FxHashSet<_> = candidates.iter().map(|spot| Some(spot.stack)).collect();
    let (totals, _) = tree::totals(profile, |row| {
        row.cost[Metric::Cpu] + if stacks.contains(&row.stack) { 0 } else { row.cost[Metric::Wait] }
    });
    let mut work = FxHashMap::<Frame, u64>::default();
    for (id, total) in (0..).zip(totals).filter(|&(_, total)| total > 0) {
        positions(profile, id).take(1).for_each(|(frame, _)| *work.entry(frame).or_default() += total);
    }
    let path = |spot: &&Spot| {
        let is_yours = |(frame, _): &Position| profile.functions[frame.1 as usize].is_yours();
        let yours: Vec<Position> = positions(profile, spot.stack).filter(is_yours).collect();
        let work_ns = |(frame, _): &Position| work.get(frame).copied().unwrap_or(0);
        let least_ns = yours.last().map(work_ns).filter(|&all_ns| all_ns >= LEAST_WORK_NS).unwrap_or(0) / 10;
        yours.into_iter().skip_while(|position| work_ns(position) < least_ns).collect()
    };
    candidates.iter().map(path).collect()
}

/// Whether the threads in these frames may wake each other, as those that share a pool do. While any waits another is
/// busy, and either no other thread stirs often enough to have brought them jobs, or always the same number are busy.
fn take_turns(scene: &Scene, set: &[&Group]) -> bool {
    let group = Vec::from_iter(set.iter().flat_map(|group| &group.spots));
    let is_own_frame = |position: Position| set.iter().any(|group| group.frame == position.0);
    let (profile, process, mut span) = (scene.profile, scene.process(group[0].thread), 0..0);
    group.iter().for_each(|spot| widen(&mut span, &spot.span));
    let is_inside = tree::inherit(profile, |caller: Option<bool>, id, _| {
        caller == Some(true) || positions(profile, id).next().is_some_and(is_own_frame)
    });
    let rows = profile.activities.iter().filter(|row| scene.process(row.track) == process);
    let peers: FxHashSet<TrackId> =
        rows.filter(|row| row.stack.is_some_and(|id| is_inside[id as usize])).map(|row| row.track).collect();
    if span.is_empty() || peers.len() < 2 {
        return false;
    }
    // By thread, and whether it waits at the call. One that waits for the GIL there has been woken.
    let steps = Steps::over(scene.recorded, span.clone());
    let call = |id: usize| scene.contexts.at(&profile.activities[id]).and_then(|context| context.call);
    let is_here = |id: usize| set.iter().any(|group| group.spots[0].call == call(id));
    let peer = |id: usize| Some(profile.activities[id].track).filter(|thread| peers.contains(thread));
    let waits = steps.times(&[Metric::Wait], |id| peer(id).filter(|_| is_here(id)));
    let running = steps.times(&[Metric::Cpu, Metric::GilWait, Metric::Queued], |id| {
        Some((peer(id)?, call(id).filter(|_| !is_here(id))))
    });
    let blocked = steps.times(&[Metric::Wait], |id| Some((peer(id).filter(|_| !is_here(id))?, call(id))));
    let mut times =
        FxHashMap::from_iter(waits.iter().map(|(&thread, times)| ((thread, true), times.clone())));
    let mut by_call = FxHashMap::default();
    for (&(thread, call), more) in running.iter().chain(&blocked) {
        add(times.entry((thread, false)).or_default(), more);
        add(by_call.entry(call).or_default(), more);
    }
    let presence_ns = |step: usize, is_here: bool| {
        let times = times.iter().filter(|(key, _)| key.1 == is_here);
        times.map(|(_, times)| times[step]).sum::<u64>().min(steps.length_ns)
    };
    let (waited_ns, covered_ns) = (0..steps.count).fold((0, 0), |(waited_ns, covered_ns), step| {
        let here_ns = presence_ns(step, true);
        (waited_ns + here_ns, covered_ns + here_ns.min(presence_ns(step, false)))
    });
    if covered_ns < waited_ns / 5 * 4 {
        return false;
    }
    // The steps in which some thread went on from a wait to work.
    let most_of = |time_ns: u64| time_ns > steps.length_ns / 2;
    let went_on = |&thread: &TrackId| {
        let (waits, work) = (times.get(&(thread, true))?, times.get(&(thread, false))?);
        let first = waits.iter().position(|&time_ns| most_of(time_ns))?;
        (first..steps.count).find(|&step| most_of(work[step]))
    };
    let handovers = peers.iter().filter_map(went_on).collect::<FxHashSet<_>>().len() as u64;
    let visits = group.iter().map(|spot| spot.visits).max().unwrap_or(0);
    // Workers that poll an empty queue also wake often, while the last of them finishes.
    let may_be_polling = group.iter().any(|spot| spot.on == Blocker::TimedFutex) && handovers == 0;
    let turns = if may_be_polling { 0 } else { visits.max(handovers) };

    // Where visits were not counted, nothing speaks against a pool.
    if visits > 0 && turns < FEWEST_TURNS {
        return false;
    }
    let longest_wait = |step: usize| waits.values().map(|times| times[step]).max().unwrap_or(0);
    let exhausted = Vec::from_iter((0..steps.count).map(longest_wait));
    // Workers that are fed evenly have a fixed size too.
    if !group.iter().all(|spot| spot.is_in_open_loop) && has_fixed_size(by_call, &exhausted, steps.length_ns)
    {
        return true;
    }

    let may_send = |thread: TrackId| {
        !peers.contains(&thread) && (scene.process(thread) == process || group[0].cause == Cause::Message)
    };
    let within_span = |count: u64, when: &std::ops::Range<u64>| {
        part(count, when.end.min(span.end).saturating_sub(when.start.max(span.start)), when.end - when.start)
    };
    let samples = (profile.activities.iter().zip(&scene.spans).filter(|(row, _)| may_send(row.track)))
        .map(|(row, when)| within_span(row.cost[Metric::Samples], when));
    let wakings = (scene.spots.iter().filter(|spot| may_send(spot.thread) && spot.cause != Cause::Join))
        .map(|spot| within_span(spot.visits, &spot.span));
    let stirs = samples.chain(wakings).fold(0, u64::saturating_add);
    // Among unlike threads, the one that brings the jobs may be one of them.
    set.len() == 1 && (visits == 0 || turns / 2 > stirs)
}

fn add(sums: &mut Vec<u64>, more: &[u64]) {
    sums.resize(more.len(), 0);
    sums.iter_mut().zip(more).for_each(|(sum, time_ns)| *sum = sum.saturating_add(*time_ns));
}

/// Whether some of the calls can be those that hold a pool's items: there are never more threads in them than it has,
/// and no fewer while it is `exhausted`. How many workers are busy depends on when their jobs come.
fn has_fixed_size(
    mut by_call: FxHashMap<Option<StackId>, Vec<u64>>,
    exhausted: &[u64],
    step_ns: u64,
) -> bool {
    // Time that has no call, as in the queue for a core, may be a holder's or not.
    let mut unplaced = by_call.remove(&None).unwrap_or_default();
    unplaced.resize(exhausted.len(), 0);
    let mut calls = Vec::from_iter(by_call.into_values());
    calls.sort_by_cached_key(|times| std::cmp::Reverse((times.iter().sum::<u64>(), times.clone())));
    for rare in calls.split_off(MOST_CALLS.min(calls.len())) {
        add(&mut calls[MOST_CALLS - 1], &rare);
    }
    let threads = |times: &[u64], step: usize| times[step] as f64 / step_ns as f64;
    let steps = || 0..exhausted.len();
    let all: f64 = steps().map(|step| threads(exhausted, step)).sum();
    let mean = |times: &[u64]| {
        steps().map(|step| threads(times, step) * threads(exhausted, step)).sum::<f64>() / all
    };
    (1..1u32 << calls.len()).any(|chosen| {
        let mut held = Vec::new();
        (0..calls.len()).filter(|at| chosen >> at & 1 == 1).for_each(|at| add(&mut held, &calls[at]));
        let fits = |size: f64| {
            let lack =
                |step| size * threads(exhausted, step) - threads(&held, step) - threads(&unplaced, step);
            let off: f64 = steps().map(|step| lack(step).max(threads(&held, step) - size).max(0.0)).sum();
            let ramp: f64 = steps().map(lack).take_while(|&lack| lack > 3.0 * MISCOUNT).sum();
            off < MISCOUNT * size.sqrt() * all && ramp * (step_ns as f64) < LEAST_RAMP_NS
        };
        // Calls that hardly any thread is in do not make a pool.
        let size = mean(&held).round();
        size >= 1.0 && (fits(size) || fits((mean(&held) + mean(&unplaced)).round()))
    })
}
