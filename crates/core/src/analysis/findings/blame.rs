//! Finds the line whose waiting costs the most wall time. That is not the one that waits longest, where threads wait
//! side by side or for each other.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Summary;
use crate::analysis::lines::Line;
use crate::analysis::steps::Steps;
use crate::model::{Blocker, Metric, TrackId, Wait, WaitRole, part};

/// Of those that wait longest.
const MOST_LINES: usize = 12;

pub struct Blamed<'a> {
    pub line: &'a Line,
    /// How much shorter the run would be without its waits.
    pub saved_ns: u64,
    /// It is the user's, and waits for no other thread.
    pub sets_the_pace: bool,
}

/// What a thread's time went to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Use {
    Running,
    Waiting { line: usize, what: Awaited },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Awaited {
    /// Another thread or a child.
    Others,
    /// The other end of a connection, which may be a server in the same recording.
    Peer,
    Outside,
}

/// `ranks` is the number of copies of the program that ran side by side.
pub fn worst<'a>(summary: &'a Summary, ranks: u64) -> Option<Blamed<'a>> {
    let (profile, steps) = (summary.profile, Steps::of(summary.profile));
    let waits = profile.waits_of_activities();
    let mut times = steps.times(&[Metric::Wait], |row| {
        let what = match waits[row] {
            Some(Wait { role: Some(WaitRole::ForOthers), .. }) => Awaited::Others,
            Some(Wait { on: Blocker::Other, .. }) => Awaited::Peer,
            _ => Awaited::Outside,
        };
        let activity = &profile.activities[row];
        Some((activity.track, Use::Waiting { line: summary.line_of(activity.stack)?, what }))
    });
    times
        .extend(steps.times(&[Metric::Cpu, Metric::Queued], |row| {
            Some((profile.activities[row].track, Use::Running))
        }));
    let run = Run { summary, steps, times, ranks };

    let waited_ns = |line: usize| summary.lines[line].cost.exclusive(Metric::Wait);
    let mut lines: Vec<usize> = (0..summary.lines.len()).filter(|&line| waited_ns(line) > 0).collect();
    lines.sort_by_key(|&line| std::cmp::Reverse(waited_ns(line)));
    let judge = |line: usize| {
        let waiters = run.waiters(line);
        let saved_ns = run.saved_ns(line, &waiters);
        // Where others' waits leave nothing to gain, a wait of its own still says more than one for them.
        let own_ns = if waiters.follow { 0 } else { waited_ns(line) / waiters.peers.len().max(1) as u64 / 5 };
        let only_joins = summary.lines[line].waits_for_workers || waiters.follow && waiters.are_first;
        let discount = if run.is_yours(line) { 1 + u64::from(only_joins) } else { 4 };
        ((saved_ns + own_ns) / discount, line, saved_ns)
    };
    let (_, line, saved_ns) = lines.into_iter().take(MOST_LINES).rev().map(judge).max_by_key(|it| it.0)?;
    let sets_the_pace = run.is_yours(line) && !run.waiters(line).follow;
    run.can_be_cured(line, &waits).then(|| Blamed { line: &summary.lines[line], saved_ns, sets_the_pace })
}

/// The threads that wait at one line.
struct Waiters {
    /// With those that share some other wait with them, and so do the same work.
    peers: FxHashSet<TrackId>,
    /// They mostly wait for other threads.
    follow: bool,
    are_first: bool,
    are_in_server: bool,
}

struct Run<'a> {
    summary: &'a Summary<'a>,
    steps: Steps<'a>,
    times: FxHashMap<(TrackId, Use), Vec<u64>>,
    ranks: u64,
}

impl Run<'_> {
    fn is_yours(&self, line: usize) -> bool {
        self.summary.is_users_line(&self.summary.lines[line])
    }

    /// Not if its threads never went on, as in a deadlock, since nothing then says what they would do without the wait. Nor
    /// if it is an event loop's, which is how waits are overlapped.
    fn can_be_cured(&self, line: usize, waits: &[Option<&Wait>]) -> bool {
        let (profile, steps) = (self.summary.profile, &self.steps);
        let is_stuck = |wait: &Wait| {
            let share_of_last = |count: usize| {
                let uses = [Awaited::Others, Awaited::Peer, Awaited::Outside]
                    .map(|what| Use::Waiting { line, what });
                let times = uses.iter().filter_map(|&used| self.times.get(&(wait.track, used)));
                let time_ns: u64 = times.flat_map(|times| times.iter().rev().take(count)).sum();
                time_ns as f64 / (count as f64 * steps.length_ns as f64)
            };
            let is_unfinished =
                profile.was_cut_short() || profile.tracks[wait.track as usize].was_left_running;
            is_unfinished
                && match wait.visits {
                    0 => false,
                    1 => share_of_last(steps.count / 8) > 0.25,
                    // A lock may have been had many times before. A timer or a socket is simply waited for again.
                    _ => wait.on == Blocker::Futex && share_of_last(steps.count / 4) > 0.9,
                }
        };
        let is_beyond_cure = |wait: &Wait| wait.role == Some(WaitRole::ForEvents) || is_stuck(wait);
        let rows = profile.activities.iter().zip(waits).filter(|(row, wait)| {
            self.summary.line_of(row.stack) == Some(line) && wait.is_some_and(is_beyond_cure)
        });
        let lost_ns: u64 = rows.map(|(row, _)| row.cost.exclusive(Metric::Wait)).sum();
        lost_ns <= self.summary.lines[line].cost.exclusive(Metric::Wait) / 2
    }

    fn waiters(&self, line: usize) -> Waiters {
        let profile = self.summary.profile;
        let waits = || {
            self.times.iter().filter_map(|(&(thread, used), times)| match used {
                Use::Waiting { line, what } => Some((thread, line, what, times)),
                Use::Running => None,
            })
        };
        let (mut sums, mut threads) = ([0u64; 2], FxHashSet::default());
        for (thread, _, what, times) in waits().filter(|wait| wait.1 == line) {
            sums[usize::from(what == Awaited::Others)] += times.iter().sum::<u64>();
            threads.insert(thread);
        }
        let (follow, process) = (sums[1] > sums[0], |id: TrackId| profile.process_id(id));
        // The thread that always has a pool's one connection never waits for it.
        let shared = waits().filter(|wait| follow && threads.contains(&wait.0) && self.is_yours(wait.1));
        let shared: FxHashSet<_> = shared.map(|wait| wait.1).collect();
        let servers = profile.waits.iter().filter(|wait| wait.on == Blocker::Listener);
        let servers: FxHashSet<_> = servers.map(|wait| process(wait.track)).collect();
        let are_first = threads.iter().all(|&id| profile.is_first(id));
        let are_in_server = threads.iter().all(|&id| servers.contains(&process(id)));
        threads.extend(waits().filter(|wait| !are_first && shared.contains(&wait.1)).map(|wait| wait.0));
        Waiters { peers: threads, follow, are_first, are_in_server }
    }

    /// In each step the line's threads save its share of their time, but no more than other threads' work and waits leave.
    fn saved_ns(&self, line: usize, waiters: &Waiters) -> u64 {
        let saved = |step: usize| {
            let (mut own_ns, mut peers_ns, mut running_ns, mut others) = (0, 0, 0, FxHashMap::default());
            for (&(thread, used), times) in &self.times {
                let (time_ns, is_peer) = (times[step], waiters.peers.contains(&thread));
                match used {
                    // Nothing waits for it, unless the line does.
                    _ if !is_peer && !waiters.follow && self.summary.profile.is_daemon(thread) => continue,
                    Use::Running => running_ns += time_ns,
                    Use::Waiting { line: at, .. } if at == line => own_ns += time_ns,
                    Use::Waiting { .. } if is_peer => {}
                    // These may well end with the line's.
                    Use::Waiting { what: Awaited::Others, .. } => continue,
                    Use::Waiting { what: Awaited::Peer, .. } if waiters.are_in_server => continue,
                    // What a library or a command waits for, it waits for on behalf of some line.
                    Use::Waiting { line: at, .. } if waiters.follow && !self.is_yours(at) => continue,
                    Use::Waiting { .. } => {}
                }
                *if is_peer { &mut peers_ns } else { others.entry(thread).or_insert(0) } += time_ns;
            }
            let left_ns = others.into_values().max().unwrap_or(0).max(running_ns / self.ranks);
            let length_ns = self.steps.length_ns;
            part(length_ns, own_ns, peers_ns.max(length_ns)).min(length_ns.saturating_sub(left_ns))
        };
        (0..self.steps.count).map(saved).sum()
    }
}
