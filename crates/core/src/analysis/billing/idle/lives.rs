//! Finds the waits that only fill the life of a thread that nothing waits for.

use rustc_hash::{FxHashMap, FxHashSet};

use super::cause::Cause;
use super::{Scene, Spot};
use crate::analysis::threads::by_thread;
use crate::model::{Blocker, Metric, StackId, TrackId};

/// A few of the reader's looks.
const MARGIN_NS: u64 = 30_000_000;

#[derive(Clone, Copy, Default)]
struct Ending {
    /// When the process's first thread was last in the user's code.
    done_ns: u64,
    /// When it last waited for a thread: there, and at the exit.
    joined_ns: [u64; 2],
    /// How long it waited for whichever thread serves a queue.
    at_queues_ns: u64,
    is_server: bool,
}

pub struct Lives<'a> {
    scene: &'a Scene<'a>,
    /// For each thread: its running and waiting, and when that ended.
    lives: Vec<(u64, u64)>,
    /// For each process.
    endings: Vec<Ending>,
    waited_ns: FxHashMap<(TrackId, Option<StackId>), u64>,
    /// The threads that were seen waiting for a job.
    workers: FxHashSet<TrackId>,
}

impl<'a> Lives<'a> {
    pub fn of(scene: &'a Scene) -> Self {
        let Scene { profile, contexts, .. } = scene;
        let mut lives: Vec<_> =
            by_thread(profile).iter().map(|cost| (cost[Metric::Wait] + cost[Metric::Cpu], 0)).collect();
        let (mut endings, mut waited_ns) =
            (vec![Ending::default(); profile.processes.len()], FxHashMap::default());
        for (row, span) in profile.activities.iter().zip(&scene.spans) {
            let end_ns = &mut lives[row.track as usize].1;
            *end_ns = span.end.max(*end_ns);
            if profile.is_first(row.track) && contexts.at(row).is_some_and(|context| context.call.is_some()) {
                let done_ns = &mut endings[scene.process(row.track) as usize].done_ns;
                *done_ns = span.end.max(*done_ns);
            }
        }
        for spot in &scene.spots {
            let ending = &mut endings[scene.process(spot.thread) as usize];
            ending.is_server |= spot.on == Blocker::Listener;
            if profile.is_first(spot.thread) && spot.on.is_futex() && spot.cause != Cause::Gil {
                let joined_ns = &mut ending.joined_ns[usize::from(spot.call.is_none())];
                *joined_ns = spot.span.end.max(*joined_ns);
            }
            if profile.is_first(spot.thread) && matches!(spot.cause, Cause::NextItem | Cause::Backlog) {
                ending.at_queues_ns += spot.time_ns;
            }
            *waited_ns.entry((spot.thread, spot.call)).or_default() += spot.time_ns;
        }
        let is_for_job =
            |spot: &&Spot| matches!(spot.cause, Cause::NextItem | Cause::Message | Cause::Request);
        let workers = scene.spots.iter().filter(is_for_job).map(|spot| spot.thread).collect();
        Self { scene, lives, endings, waited_ns, workers }
    }

    pub fn is_server(&self, spot: &Spot) -> bool {
        self.ending(spot).is_server
    }

    fn ending(&self, spot: &Spot) -> Ending {
        self.endings[self.scene.process(spot.thread) as usize]
    }

    fn fills_life(&self, spot: &Spot, tenths: u64) -> bool {
        self.waited_ns[&(spot.thread, spot.call)] >= self.lives[spot.thread as usize].0 / 10 * tenths
    }

    /// It sleeps in one place, lasted until the first thread of its process was done, and was not waited for.
    pub fn is_heartbeat(&self, spot: &Spot) -> bool {
        let Ending { done_ns, joined_ns: [joined_ns, exit_ns], at_queues_ns, is_server } = self.ending(spot);
        // A brief wait at the exit is for some pool's idle threads.
        let joined_ns = if exit_ns > done_ns + 5 * MARGIN_NS { exit_ns } else { joined_ns };
        let (profile, (life_ns, end_ns)) = (self.scene.profile, self.lives[spot.thread as usize]);
        // Leaving a program says nothing of which threads it will wait for.
        let was_left = profile.tracks[spot.thread as usize].was_left_running
            && (is_server || !profile.was_left_running());
        // Python ends a daemon that wakes during the exit, so not every one is left running.
        let is_abandoned = (done_ns > 0 || is_server)
            && end_ns + MARGIN_NS > done_ns
            && (was_left || end_ns > joined_ns + MARGIN_NS);
        let may_have_jobs = self.workers.contains(&spot.thread) || at_queues_ns > life_ns / 2;
        // One look shows no life.
        let is_its_life = profile.wall_s.is_some() && self.fills_life(spot, 9);
        matches!(spot.cause, Cause::Timer | Cause::Flag) && is_abandoned && is_its_life && !may_have_jobs
    }

    /// A first thread that only keeps a server's process from ending.
    pub fn keeps_alive(&self, spot: &Spot) -> bool {
        let Ending { done_ns, is_server, .. } = self.ending(spot);
        let is_endless = spot.cause == Cause::Flag
            || matches!(spot.cause, Cause::Timer | Cause::Join) && self.scene.profile.was_cut_short();
        is_server && is_endless && spot.span.end >= done_ns / 10 * 9 && self.fills_life(spot, 5)
    }
}
