//! What removing some work could save of the wall time. Work beside a longer path saves none.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::awaits::{self, Kind};
use crate::analysis::billing::SPINNING;
use crate::analysis::requests::own_ns;
use crate::analysis::steps::Steps;
use crate::analysis::{Summary, tree};
use crate::model::{Activity, Cost, Metric, REQUEST, StackId, TrackId, WaitRole};
use crate::wording::units::{percent, times};

/// A smaller gain gets no figure.
pub const LEAST_GAIN: f64 = 1.1;

/// Amdahl's bound for removing this share of the time.
pub fn at_most(share: f64) -> String {
    if share < 0.99 {
        format!("gains at most {}", times(1.0 / (1.0 - share)))
    } else {
        "could gain 100× or more".to_owned()
    }
}

/// `remedy` starts the sentence.
pub fn sentence(summary: &Summary, remedy: &str, saving: f64) -> String {
    match (1.0 - saving) * LEAST_GAIN > 1.0 {
        true if summary.is_serving() => format!("{remedy} would hardly shorten the requests."),
        false if summary.is_serving() => {
            format!("{remedy} could save {} of the requests' time.", percent(saving))
        }
        true => format!("{remedy} would hardly shorten the run."),
        false => format!("{remedy} {}.", at_most(saving)),
    }
}

pub fn of_wall(summary: &Summary, time_s: f64) -> f64 {
    summary.profile.wall_s.filter(|&wall_s| wall_s > 0.0).map_or(0.0, |wall_s| (time_s / wall_s).min(1.0))
}

/// The most that a cost's CPU time can be of the run: all of it may lie on the critical path.
pub fn of_cpu(summary: &Summary, cost: &Cost) -> f64 {
    summary.share(cost).max(of_wall(summary, cost.cpu_s() * crowding(summary)))
}

/// How much longer than its CPU time work took, for want of a core.
fn crowding(summary: &Summary) -> f64 {
    1.0 + summary.tree.all[Metric::Queued] as f64 / summary.tree.all[Metric::Cpu].max(1) as f64
}

/// The share of the wall time that the CPU time of these stacks accounts for.
pub fn saving(summary: &Summary, is_removed: impl Fn(StackId) -> bool) -> f64 {
    without(summary, &[Metric::Cpu], is_removed)
}

pub fn saving_with_waits(summary: &Summary, is_removed: impl Fn(StackId) -> bool) -> f64 {
    without(summary, &[Metric::Cpu, Metric::Wait], is_removed)
}

/// A server runs for as long as it is left to, so what counts is its requests' time. Their waiting for the GIL and the loop
/// shrinks with the work that they wait for.
fn of_requests(summary: &Summary, metrics: &[Metric], is_removed: impl Fn(StackId) -> bool) -> f64 {
    let rows = || summary.profile.by_label(REQUEST).map(|(_, row)| row);
    let removed =
        |row: &Activity| metrics.iter().map(|&metric| row.cost.exclusive(metric) as f64).sum::<f64>();
    let removed_ns: f64 = rows().filter(|row| row.stack.is_some_and(&is_removed)).map(removed).sum();
    removed_ns / rows().map(|row| own_ns(&row.cost) as f64).sum::<f64>().max(1.0)
}

/// In each step the run shrinks by what is removed, but to no less than what any one thread has left to do.
fn without(summary: &Summary, metrics: &[Metric], is_removed: impl Fn(StackId) -> bool) -> f64 {
    if summary.is_serving() {
        return of_requests(summary, metrics, is_removed);
    }
    let profile = summary.profile;
    let (waits, spins) =
        (profile.waits_of_activities(), tree::under(profile, |function| function.name == SPINNING));
    let key = |metric: Metric, row: usize| {
        let activity = &profile.activities[row];
        let is_removed = metrics.contains(&metric) && activity.stack.is_some_and(&is_removed);
        let line = summary.line_of(activity.stack).map(|line| &summary.lines[line]);
        // These end as soon as the rest does.
        let follows = match metric {
            Metric::Cpu => activity.stack.is_some_and(|stack| spins[stack as usize]),
            _ => {
                waits[row].is_some_and(|wait| wait.role == Some(WaitRole::ForOthers))
                    || line.is_some_and(|line| line.waits_for_workers)
            }
        };
        (is_removed || !follows && !profile.is_daemon(activity.track)).then_some((activity.track, is_removed))
    };
    let steps = Steps::of(profile);
    let (mut removed, mut left) = (vec![0.0; steps.count], FxHashMap::<TrackId, Vec<f64>>::default());
    let by_track = |metric| steps.times(&[metric], |row| Some(profile.activities[row].track));
    let (ran, queued) = (by_track(Metric::Cpu), by_track(Metric::Queued));
    for metric in [Metric::Cpu, Metric::Wait] {
        for ((track, is_removed), times) in steps.times(&[metric], |row| key(metric, row)) {
            let sums = if is_removed {
                &mut removed
            } else {
                left.entry(track).or_insert_with(|| vec![0.0; steps.count])
            };
            let crowding = ran.get(&track).zip(queued.get(&track)).filter(|_| metric == Metric::Cpu);
            for (step, (sum, time_ns)) in sums.iter_mut().zip(times).enumerate() {
                let stretch =
                    crowding.map_or(0.0, |(ran, queued)| queued[step] as f64 / ran[step].max(1) as f64);
                *sum += time_ns as f64 * (1.0 + stretch);
            }
        }
    }
    let working: FxHashSet<_> = (profile.activities.iter())
        .filter(|row| row.stack.is_some_and(&is_removed))
        .map(|row| profile.process_id(row.track))
        .collect();
    for (track, times) in
        sleeping_loops(summary, &steps).filter(|it| !working.contains(&profile.process_id(it.0)))
    {
        let sums = left.entry(track).or_insert_with(|| vec![0.0; steps.count]);
        sums.iter_mut().zip(times).for_each(|(sum, time_ns)| *sum += time_ns as f64);
    }
    let (removed_ns, length_ns) = (removed.iter().sum::<f64>(), steps.length_ns as f64);
    // Without the other threads or a clock, all that is known is the share of the time that there is.
    if profile.wall_s.is_none() || profile.slices.is_none() || profile.selected.lacks_tracks() {
        return removed_ns / (removed_ns + left.values().flatten().sum::<f64>()).max(1.0);
    }
    // The times of a lone thread's step may not add up to its length, but their errors cancel over the run.
    let is_lone = ran.len() == 1 && left.keys().all(|track| ran.contains_key(track));
    let saved = |(step, removed_ns): (usize, f64)| {
        let left_ns = left.values().map(|times| times[step]).fold(0.0, f64::max);
        if is_lone { removed_ns } else { removed_ns.min(length_ns - left_ns).max(0.0) }
    };
    of_wall(summary, removed.into_iter().enumerate().map(saved).sum::<f64>() / 1e9)
}

/// For the first thread of each process with tasks, the time in which those that have work only await a timer. No other
/// process can shorten that.
fn sleeping_loops(summary: &Summary, steps: &Steps) -> impl Iterator<Item = (TrackId, Vec<u64>)> {
    let profile = summary.profile;
    let results: FxHashSet<_> =
        awaits::ranked(summary).into_iter().filter(|it| it.kind == Kind::Result).map(|it| it.line).collect();
    let sleeps =
        tree::under(profile, |function| function.name == "sleep" && function.is_in("/asyncio/tasks.py"));
    let times = steps.times(&[Metric::Await], |row| {
        let activity = &profile.activities[row];
        summary.line_of(activity.stack).filter(|line| results.contains(line))?;
        Some((profile.process_id(activity.track), sleeps[activity.stack? as usize]))
    });
    (0..profile.tracks.len() as TrackId).filter(|&track| profile.is_first(track)).filter_map(move |track| {
        let process = profile.process_id(track);
        let others = |step: usize| times.get(&(process, false)).map_or(0, |times| times[step]);
        let slept = times.get(&(process, true))?.iter().enumerate();
        Some((track, slept.map(|(step, &ns)| ns.min(steps.length_ns).saturating_sub(others(step))).collect()))
    })
}
