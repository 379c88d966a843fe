//! Tells a thread that has nothing to do from one that is blocked on the way to a result. In doubt, it is the latter.

mod cause;
mod lives;
mod shape;
mod standstill;

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use self::cause::{Cause, Frames};
use self::lives::Lives;
use super::commands::{Commands, is_launcher, parents};
use super::context::Contexts;
use super::{graft, ownership, signs};
use crate::model::{
    Activity, Blocker, Cost, FunctionId, Metric, ProcessId, Profile, Series, Stack, StackId, TrackId, Wait,
    WaitRole,
};

/// Gives every waiting stack a row in [`Profile::waits`], with its role. A profile that has them all stays as it is.
pub fn judge(recorded: &mut Profile) {
    let waits = recorded.waits_of_activities();
    let is_open = |(row, wait): (&Activity, &Option<&Wait>)| {
        row.cost[Metric::Wait] > 0 && row.stack.is_some() && wait.is_none_or(|wait| wait.role.is_none())
    };
    if !recorded.activities.iter().zip(&waits).any(is_open) {
        return;
    }
    let commands = Commands::of(recorded);
    let profile = as_written(recorded, &commands);
    let scene = Scene::of(&profile, recorded, &waits);
    let judge = |(spot, role): (&Spot, WaitRole)| Wait {
        track: spot.thread,
        stack: spot.recorded_stack,
        on: spot.on,
        visits: spot.visits,
        role: Some(role),
    };
    let judged: Vec<_> = scene.spots.iter().zip(scene.roles(&commands)).map(judge).collect();
    recorded.waits.retain(|wait| wait.on == Blocker::Tasks);
    recorded.waits.extend(judged);
}

/// Moves the time of the waits that were judged idle to [`Metric::Idle`].
pub fn set_aside(profile: &mut Profile) {
    let is_idle = |wait: Option<&Wait>| wait.and_then(|wait| wait.role).is_some_and(WaitRole::is_idle);
    let rows = profile.activities.iter().zip(profile.waits_of_activities());
    let is_idle: Vec<bool> = rows.map(|(row, wait)| is_idle(wait) && !profile.is_serving(row)).collect();
    for (activity, _) in profile.activities.iter_mut().zip(&is_idle).filter(|(_, is_idle)| **is_idle) {
        let idle = Cost::of(Metric::Idle, activity.cost[Metric::Wait]);
        Metric::WAITING.into_iter().for_each(|metric| activity.cost[metric] = 0);
        activity.cost += idle;
    }
    for piece in profile.slices.iter_mut().flat_map(|slices| &mut slices.pieces) {
        if Metric::WAITING.map(Series::Activity).contains(&piece.series) && is_idle[piece.row as usize] {
            piece.series = Series::Activity(Metric::Idle);
        }
    }
    profile.measured.set([Metric::Idle], profile.measured.has(Metric::Wait));
}

/// The stacks and activities, with only that code as the user's which has jobs to do. Claiming everything with
/// `--own`, or the standard library, changes where a wait is shown and not what it is.
fn as_written(recorded: &Profile, commands: &Commands) -> Profile {
    let mut profile = Profile {
        processes: recorded.processes.clone(),
        tracks: recorded.tracks.clone(),
        functions: recorded.functions.clone(),
        sites: recorded.sites.clone(),
        stacks: recorded.stacks.clone(),
        activities: recorded.activities.clone(),
        ..recorded.figures()
    };
    profile.own.retain(|glob| glob.chars().any(char::is_alphanumeric));
    ownership::decide(&mut profile, commands);
    for (function, saved) in profile.functions.iter_mut().zip(&recorded.functions) {
        if function.is_yours() && signs::is_runtime_library(saved) {
            function.home.clone_from(&saved.home);
        }
    }
    graft::drop_inherited_frames(&mut profile);
    profile
}

/// From the start of either to the end of either. An empty one is nowhere.
fn widen(span: &mut Range<u64>, more: &Range<u64>) {
    if !more.is_empty() {
        *span =
            if span.is_empty() { more.clone() } else { span.start.min(more.start)..span.end.max(more.end) };
    }
}

/// One call of a function, whichever of its lines it is at: its caller's stack, and the function.
type Frame = (Option<StackId>, FunctionId);
/// A frame, and the line that it is at.
type Position = (Frame, Option<u32>);

/// Innermost first.
fn positions(profile: &Profile, stack: StackId) -> impl Iterator<Item = Position> {
    profile.callers(Some(stack)).map(|id| {
        let Stack(caller, site) = profile.stacks[id as usize];
        ((caller, profile.function_id(site)), profile.sites[site as usize].line)
    })
}

/// Where one thread waited.
struct Spot {
    thread: TrackId,
    recorded_stack: StackId,
    stack: StackId,
    /// As in its [`Context`](super::context::Context).
    call: Option<StackId>,
    /// The user's innermost line, under its callers.
    line: Option<Position>,
    on: Blocker,
    cause: Cause,
    is_dispatched: bool,
    is_in_job: bool,
    may_take_jobs: bool,
    is_in_open_loop: bool,
    visits: u64,
    time_ns: u64,
    span: Range<u64>,
}

struct Scene<'a> {
    profile: &'a Profile,
    /// It has the same activities, and their times.
    recorded: &'a Profile,
    contexts: Contexts,
    /// For each activity, from its first moment to its last. They are empty in a profile without times.
    spans: Vec<Range<u64>>,
    spots: Vec<Spot>,
}

impl<'a> Scene<'a> {
    fn of(profile: &'a Profile, recorded: &'a Profile, waits: &[Option<&Wait>]) -> Self {
        let (contexts, mut spans) = (Contexts::of(profile, &[]), vec![0..0; profile.activities.len()]);
        for piece in recorded.slices.iter().flat_map(|slices| &slices.pieces) {
            if matches!(piece.series, Series::Activity(_)) {
                widen(&mut spans[piece.row as usize], &(piece.start_ns..piece.end_ns));
            }
        }
        let process = |row: &Activity| profile.process_id(row.track);
        let with_tasks: FxHashSet<_> =
            profile.activities.iter().filter(|row| row.cost[Metric::Await] > 0).map(process).collect();
        let is_yours = |((_, function), _): &Position| profile.functions[*function as usize].is_yours();
        let (mut spots, mut places) = (Vec::new(), FxHashMap::default());
        for (id, row) in profile.activities.iter().enumerate().filter(|(_, row)| row.cost[Metric::Wait] > 0) {
            let Some((stack, recorded_stack)) = row.stack.zip(recorded.activities[id].stack) else {
                continue;
            };
            let at = *places.entry((row.track, recorded_stack)).or_insert(spots.len());
            if at == spots.len() {
                let frames = Frames::of(profile, &recorded.functions, stack);
                let on = waits[id].map_or_else(|| frames.likely_blocker(), |wait| wait.on);
                let is_gil = row.cost.exclusive(Metric::Wait) == 0;
                spots.push(Spot {
                    thread: row.track,
                    recorded_stack,
                    stack,
                    call: contexts.get(stack).and_then(|context| context.call),
                    line: positions(profile, stack).find(is_yours),
                    on,
                    cause: if is_gil {
                        Cause::Gil
                    } else {
                        frames.cause(on, with_tasks.contains(&process(row)))
                    },
                    is_dispatched: frames.is_dispatched(),
                    is_in_job: frames.is_in_job(),
                    may_take_jobs: frames.may_take_jobs(),
                    is_in_open_loop: frames.is_in_open_loop(),
                    visits: waits[id].map_or(0, |wait| wait.visits),
                    time_ns: 0,
                    span: 0..0,
                });
            }
            spots[at].time_ns += row.cost[Metric::Wait];
            widen(&mut spots[at].span, &spans[id]);
        }
        Self { profile, recorded, contexts, spans, spots }
    }

    fn process(&self, thread: TrackId) -> ProcessId {
        self.profile.process_id(thread)
    }

    /// For each spot.
    fn roles(&self, commands: &Commands) -> Vec<WaitRole> {
        let (lives, parents) = (Lives::of(self), parents(self.profile));
        let may_be_for_job = |spot: &&Spot| {
            let (is_first, is_child) =
                (self.profile.is_first(spot.thread), parents[self.process(spot.thread) as usize].is_some());
            let is_for_item = match spot.cause {
                Cause::NextItem => !is_first && spot.may_take_jobs,
                _ if spot.is_dispatched => false,
                Cause::Message => !is_first || is_child,
                Cause::Flag => !is_first && spot.on == Blocker::Futex && spot.visits > 1,
                Cause::Epoll => !is_first && lives.is_server(spot),
                _ => false,
            };
            is_for_item && spot.call.is_some()
        };
        let candidates = Vec::from_iter(self.spots.iter().filter(may_be_for_job));
        let (within_jobs, stuck) =
            (shape::within_jobs(self, &candidates), standstill::stuck(self, &candidates));
        let is_for_job = |spot: &Spot| {
            may_be_for_job(&spot)
                && !within_jobs.contains(&spot.call)
                && !stuck.contains(&(spot.thread, spot.recorded_stack))
        };
        let has_yours: FxHashSet<_> = (0..self.profile.tracks.len() as TrackId)
            .filter(|&thread| self.contexts.runs_yours(thread))
            .map(|thread| self.process(thread))
            .collect();
        let is_idle = |spot: &Spot| match spot.cause {
            Cause::Request => true,
            // Code that was called for a job has started a runtime to get a result.
            Cause::UnseenTasks(_) => !spot.is_dispatched,
            _ if spot.call.is_none() => !self.is_library_at_work(spot, &has_yours, commands),
            _ if is_for_job(spot) => true,
            _ if self.profile.is_first(spot.thread) => lives.keeps_alive(spot),
            _ => !spot.is_dispatched && lives.is_heartbeat(spot),
        };
        let is_idle: Vec<bool> = self.spots.iter().map(is_idle).collect();

        // Waking takes the GIL, and workers may share one end of a channel under a lock.
        let idle_spots =
            self.spots.iter().zip(&is_idle).filter(|(spot, is_idle)| **is_idle && spot.line.is_some());
        let idle_lines: FxHashSet<_> =
            idle_spots.map(|(spot, _)| (spot.line, spot.cause == Cause::NextItem)).collect();
        let role = |(spot, is_idle): (&Spot, bool)| match spot.cause {
            Cause::UnseenTasks(runtime) if is_idle && self.contexts.runs_yours(spot.thread) => {
                WaitRole::UnseenAwaits(runtime)
            }
            _ if is_idle => WaitRole::Idle,
            Cause::Gil | Cause::Lock if idle_lines.contains(&(spot.line, true)) => WaitRole::Idle,
            Cause::Gil if idle_lines.contains(&(spot.line, false)) => WaitRole::Idle,
            Cause::Epoll => WaitRole::ForEvents,
            Cause::Timer | Cause::Transfer | Cause::Other => WaitRole::ForOutside,
            Cause::Flag if spot.on == Blocker::TimedFutex && spot.visits > 1 => WaitRole::ForOutside,
            _ => WaitRole::ForOthers,
        };
        self.spots.iter().zip(is_idle).map(role).collect()
    }

    /// For a stack with no line of the user's.
    fn is_library_at_work(&self, spot: &Spot, has_yours: &FxHashSet<ProcessId>, commands: &Commands) -> bool {
        let (id, is_first) = (self.process(spot.thread), self.profile.is_first(spot.thread));
        let Some(context) = self.contexts.get(spot.stack) else { return true };
        if spot.cause == Cause::Transfer || spot.is_in_job {
            return true;
        }
        if context.has_python {
            // A module of the standard library is then the program.
            return is_first && id == 0 && has_yours.is_empty();
        }
        let is_sleep = spot.cause == Cause::Timer;
        let only_waits_for_others =
            spot.on == Blocker::Child || is_launcher(&self.profile.processes[id as usize]);
        let is_step = commands.are_several && has_yours.is_empty() && !only_waits_for_others;
        // Unwinding may have lost the user's frames, but the first thread of their program is always in `main`.
        self.contexts.runs_yours(spot.thread) && (is_sleep || context.is_cut && !spot.on.is_futex())
            || is_first && (has_yours.contains(&id) || is_sleep || is_step)
    }
}
