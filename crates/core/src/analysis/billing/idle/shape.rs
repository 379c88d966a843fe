//! Tells a worker's wait for its next job from a wait within a job, when both are on a queue or a condition.

use rustc_hash::{FxHashMap, FxHashSet};

use super::cause::Cause;
use super::{Scene, Spot, widen};
use crate::analysis::steps::Steps;
use crate::analysis::tree;
use crate::model::{Blocker, FunctionId, Metric, Profile, StackId, ThreadId, part};

/// Less than this says nothing of where a thread's work is.
const LEAST_WORK_NS: u64 = 20_000_000;
/// Fewer may be the workers' start and end.
const FEWEST_TURNS: u64 = 3;
/// Of the calls with the most waiting, so many are searched for pools.
const MOST_GROUPS: usize = 32;

/// One call of a function, whichever of its lines it is at: its caller's stack, and the function.
type Frame = (Option<StackId>, FunctionId);
/// A frame, and the line that it is at.
type Position = (Frame, Option<u32>);

/// Innermost first.
fn positions(profile: &Profile, stack: Option<StackId>) -> impl Iterator<Item = Position> {
    std::iter::successors(stack, |&id| profile.stacks[id as usize].0).map(|id| {
        let (node, site) =
            (profile.stacks[id as usize], &profile.sites[profile.stacks[id as usize].1 as usize]);
        ((node.0, site.function), site.line)
    })
}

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
    let pools = groups.iter().rev().take(MOST_GROUPS).filter(|(key, group)| take_turns(scene, group, key.2));
    inner.chain(pools.map(|(key, _)| key.1)).collect()
}

/// For each wait, the user's frames from the innermost that has other work too. Those further in only wrap the wait.
fn working_frames(profile: &Profile, candidates: &[&Spot]) -> Vec<Vec<Position>> {
    let stacks: FxHashSet<_> = candidates.iter().map(|spot| Some(spot.stack)).collect();
    let (totals, _) = tree::totals(profile, |row| {
        row.cost[Metric::Cpu] + if stacks.contains(&row.stack) { 0 } else { row.cost[Metric::Wait] }
    });
    let mut work = FxHashMap::<Frame, u64>::default();
    for (id, total) in (0..).zip(totals).filter(|&(_, total)| total > 0) {
        positions(profile, Some(id)).take(1).for_each(|(frame, _)| *work.entry(frame).or_default() += total);
    }
    let path = |spot: &&Spot| {
        let is_yours = |(frame, _): &Position| profile.functions[frame.1 as usize].is_yours();
        let yours: Vec<Position> = positions(profile, Some(spot.stack)).filter(is_yours).collect();
        let work_ns = |(frame, _): &Position| work.get(frame).copied().unwrap_or(0);
        let least_ns = yours.last().map(work_ns).filter(|&all_ns| all_ns >= LEAST_WORK_NS).unwrap_or(0) / 10;
        yours.into_iter().skip_while(|position| work_ns(position) < least_ns).collect()
    };
    candidates.iter().map(path).collect()
}

/// Whether the threads in one frame wake each other, as those that share a pool do: while any waits another is busy, and
/// no other thread stirs often enough to have brought them jobs.
fn take_turns(scene: &Scene, group: &[&Spot], frame: Frame) -> bool {
    let (profile, process, mut span) = (scene.profile, scene.process(group[0].thread), 0..0);
    group.iter().for_each(|spot| widen(&mut span, &spot.span));
    let is_inside = tree::inherit(profile, |caller: Option<bool>, id, _| {
        caller == Some(true) || positions(profile, Some(id)).next().is_some_and(|it| it.0 == frame)
    });
    let rows = profile.activities.iter().filter(|row| scene.process(row.thread) == process);
    let peers: FxHashSet<ThreadId> =
        rows.filter(|row| row.stack.is_some_and(|id| is_inside[id as usize])).map(|row| row.thread).collect();
    if span.is_empty() || peers.len() < 2 {
        return false;
    }
    // By thread, and whether it waits at the call.
    let steps = Steps::over(scene.recorded, span.clone());
    let times = steps.times(&[Metric::Cpu, Metric::Wait, Metric::Queued], |id| {
        let row = &profile.activities[id];
        let is_here = scene.contexts.at(row).is_some_and(|context| context.call == group[0].call);
        peers.contains(&row.thread).then_some((row.thread, is_here))
    });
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
    let went_on = |&thread: &ThreadId| {
        let (waits, work) = (times.get(&(thread, true))?, times.get(&(thread, false))?);
        let first = waits.iter().position(|&time_ns| most_of(time_ns))?;
        (first..steps.count).find(|&step| most_of(work[step]))
    };
    let handovers = peers.iter().filter_map(went_on).collect::<FxHashSet<_>>().len() as u64;
    let visits = group.iter().map(|spot| spot.visits).max().unwrap_or(0);
    // Workers that poll an empty queue also wake often, while the last of them finishes.
    let may_be_polling = group.iter().any(|spot| spot.on == Blocker::TimedFutex) && handovers == 0;
    let turns = if may_be_polling { 0 } else { visits.max(handovers) };

    let may_send = |thread: ThreadId| {
        !peers.contains(&thread) && (scene.process(thread) == process || group[0].cause == Cause::Message)
    };
    let within_span = |count: u64, when: &std::ops::Range<u64>| {
        part(count, when.end.min(span.end).saturating_sub(when.start.max(span.start)), when.end - when.start)
    };
    let samples = (profile.activities.iter().zip(&scene.spans).filter(|(row, _)| may_send(row.thread)))
        .map(|(row, when)| within_span(row.cost[Metric::Samples], when));
    let wakings = (scene.spots.iter().filter(|spot| may_send(spot.thread) && spot.cause != Cause::Join))
        .map(|spot| within_span(spot.visits, &spot.span));
    let stirs = samples.chain(wakings).fold(0, u64::saturating_add);
    // Where visits were not counted, nothing speaks against a pool.
    visits == 0 || turns >= FEWEST_TURNS && turns / 2 > stirs
}
