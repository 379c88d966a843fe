//! Folds processes that have ended into one row for each kind, so that a program may start any number of them.
//!
//! A kind is an executable in one role, under one parent. The first process, that of each rank and the
//! busiest keep their own rows.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::billing::parents;
use crate::model::{Metric, Process, ProcessId, Profile, Track, TrackId};

/// Of ended processes, this many keep their rows, or as many as have run at once.
const FEWEST_KEPT: usize = 128;
/// Further kinds share one row.
const MOST_KINDS: usize = 128;
const OTHER_PROGRAMS: &str = "[other programs]";
pub const OTHER_THREADS: &str = "other threads";

#[derive(Default)]
pub struct Folding {
    most_alive: usize,
    rows_left: usize,
    keeps_none: bool,
}

/// The new id of each process and of each track.
pub struct Renumbering {
    pub processes: Vec<ProcessId>,
    pub tracks: Vec<TrackId>,
}

/// The parent's new row, the rank, the role and the executable.
type Kind = (Option<ProcessId>, Option<u32>, Option<String>, Option<String>);

impl Folding {
    pub fn note_alive(&mut self, alive: usize) {
        self.most_alive = self.most_alive.max(alive);
    }

    /// From now on, not even the busiest keep their rows.
    pub fn keep_none(&mut self) {
        self.keeps_none = true;
    }

    fn kept(&self) -> usize {
        self.most_alive.max(FEWEST_KEPT)
    }

    /// Each folding goes through the whole profile, so it waits until there is enough to do.
    pub fn is_due(&self, profile: &Profile) -> bool {
        profile.processes.len() > self.rows_left.max(self.kept()) + self.kept()
    }

    /// Replaces the tables of processes and tracks, and no others. `cpu_ns` is by process.
    pub fn fold(&mut self, profile: &mut Profile, is_alive: &[bool], cpu_ns: Vec<u64>) -> Renumbering {
        let is_folded = self.choose(profile, is_alive, cpu_ns);
        let parents = parents(profile);
        let old = std::mem::take(&mut profile.processes);
        let (rows, mut kinds) = (&mut profile.processes, FxHashMap::<Kind, ProcessId>::default());
        let mut processes: Vec<ProcessId> = Vec::with_capacity(old.len());
        for ((process, parent), is_folded) in old.iter().zip(parents).zip(is_folded) {
            let parent = parent.map(|parent| processes[parent as usize]);
            let parent_pid = parent.map_or(process.parent_pid, |parent| rows[parent as usize].pid);
            let mut process = Process { parent_pid, ..process.clone() };
            let mut id = rows.len() as ProcessId;
            if is_folded {
                let mut kind = (parent, process.rank, process.role.clone(), process.command.first().cloned());
                if kinds.len() >= MOST_KINDS && !kinds.contains_key(&kind) {
                    kind = (None, None, None, Some(OTHER_PROGRAMS.to_owned()));
                    let command = vec![OTHER_PROGRAMS.to_owned()];
                    process = Process { parent_pid: None, rank: None, role: None, command, ..process };
                }
                id = *kinds.entry(kind).or_insert(id);
            }
            match rows.get_mut(id as usize) {
                Some(row) => absorb(row, &process),
                None => rows.push(process),
            }
            processes.push(id);
        }
        self.rows_left = rows.len();
        let tracks = fold_tracks(profile, &old, &processes);
        Renumbering { processes, tracks }
    }

    fn choose(&self, profile: &Profile, is_alive: &[bool], mut times_ns: Vec<u64>) -> Vec<bool> {
        for activity in &profile.activities {
            let time_ns = &mut times_ns[profile.tracks[activity.track as usize].process as usize];
            *time_ns = time_ns.saturating_add(activity.cost[Metric::Wait]);
        }
        let all = &profile.processes;
        // A rank's children inherit its number.
        let mut ranks = FxHashSet::default();
        let mut is_folded: Vec<bool> =
            (0..all.len()).map(|id| !ranks.insert(all[id].rank) && !is_alive[id]).collect();
        let mut single: Vec<usize> =
            (0..all.len()).filter(|&id| is_folded[id] && all[id].count.is_none()).collect();
        single.sort_by_key(|&id| Reverse(times_ns[id]));
        single
            .into_iter()
            .take(if self.keeps_none { 0 } else { self.kept() })
            .for_each(|id| is_folded[id] = false);
        is_folded
    }
}

fn absorb(row: &mut Process, more: &Process) {
    row.count = Some(row.count() + more.count());
    let alike = row.command.iter().zip(&more.command).take_while(|(one, other)| one == other).count();
    row.command.truncate(alike);
    row.cores = row.cores.max(more.cores);
}

/// A folded process has a row for its members' first threads, one for their other threads, and one for each named track.
fn fold_tracks(profile: &mut Profile, old: &[Process], processes: &[ProcessId]) -> Vec<TrackId> {
    let mut shared = FxHashMap::default();
    let rows = std::mem::take(&mut profile.tracks);
    let fold = |mut thread: Track| {
        let is_first = thread.tid == old[thread.process as usize].pid;
        thread.process = processes[thread.process as usize];
        let (process, mut id) = (&profile.processes[thread.process as usize], profile.tracks.len());
        if process.count.is_some() {
            if thread.tid.is_some() && !is_first {
                thread.name = OTHER_THREADS.to_owned();
            }
            thread.tid = process.pid.filter(|_| is_first);
            id = *shared.entry((thread.process, (!is_first).then(|| thread.name.clone()))).or_insert(id);
        }
        match profile.tracks.get_mut(id) {
            Some(row) => row.was_left_running &= thread.was_left_running,
            None => profile.tracks.push(thread),
        }
        id as TrackId
    };
    rows.into_iter().map(fold).collect()
}
