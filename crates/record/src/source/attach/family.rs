//! Finds the descendants of a process as they come.

use procfs::process::Stat;
use rustc_hash::{FxHashMap, FxHashSet};
use tare_sys::proc::{ProcFile, processes, stat};

use crate::clock::aged;

/// Where the last id cannot be trusted, as under lxcfs, searches are still this frequent: at first, and at last.
const LONGEST_PAUSES_NS: [u64; 2] = [500_000_000, 2_000_000_000];
/// The reader rests this many times as long as a search took: at first, and at last.
const REST_FACTORS: [u64; 2] = [100, 1000];

#[derive(Default)]
pub struct Family {
    root: u32,
    members: FxHashSet<u32>,
    /// All processes of the last search, each with the process group in which it was first seen.
    known: FxHashMap<u32, i32>,
    /// The other processes in the members' groups, each with the page faults of the children that it has waited for.
    neighbours: FxHashMap<u32, (i32, u64)>,
    /// Orphans that may as well be a neighbour's.
    pub unfollowed: u64,
    /// Of the whole machine, at the last look for births.
    pub ready_threads: usize,
    load: Option<ProcFile>,
    last_id: Option<u64>,
    checked_ns: u64,
    is_stale: bool,
    rested_ns: u64,
}

impl Family {
    pub fn new(root: u32) -> Self {
        Self { root, load: ProcFile::open("/proc/loadavg".into()).ok(), is_stale: true, ..Self::default() }
    }

    /// Whether the machine may have a new thread or process since the last call.
    pub fn has_births(&mut self, now_ns: u64) -> bool {
        let line = &mut [0; 128];
        let line = self.load.as_ref().and_then(|load| str::from_utf8(load.read(line).ok()?).ok());
        // Three averages, the ready threads of all, and the last id.
        let field = |index| line?.split([' ', '/', '\n']).nth(index)?.parse::<u64>().ok();
        let last_id = field(5);
        self.ready_threads = field(3).unwrap_or(0) as usize;
        let has_births = std::mem::replace(&mut self.last_id, last_id) != last_id
            || now_ns >= self.checked_ns + aged(LONGEST_PAUSES_NS, now_ns);
        self.checked_ns = if has_births { now_ns } else { self.checked_ns };
        self.is_stale |= has_births;
        has_births
    }

    /// The new members, parents first. The first is the root.
    pub fn search(&mut self, now_ns: u64) -> Vec<u32> {
        if !self.is_stale || now_ns < self.rested_ns {
            return Vec::new();
        }
        let (before_ns, is_first) = (crate::clock::thread_cpu_ns(), self.known.is_empty());
        let all: FxHashSet<u32> = processes().collect();
        self.members.retain(|pid| all.contains(pid));
        self.known.retain(|pid, _| all.contains(pid));
        // tare may itself be a descendant, as of the user's shell.
        let new = all.iter().filter(|&pid| !self.known.contains_key(pid) && *pid != std::process::id());
        let mut parents = Vec::new();
        for (pid, stat) in new.map(|&pid| (pid, stat(pid))).collect::<Vec<_>>() {
            self.known.insert(pid, stat.as_ref().map_or(0, |stat| stat.pgrp));
            parents.extend(stat.map(|stat| (pid, stat.ppid as u32)));
        }
        parents.sort_unstable();
        let mut found = Vec::from_iter(is_first.then_some(self.root));
        self.add_descendants(&mut found, &mut parents);
        let orphans = self.orphans(if is_first { &[] } else { &parents });
        parents.retain(|(pid, _)| !orphans.contains(pid));
        found.extend(orphans);
        self.add_descendants(&mut found, &mut parents);
        self.neighbours.retain(|pid, _| !self.members.contains(pid));
        let cost_ns = if is_first { 0 } else { crate::clock::thread_cpu_ns().saturating_sub(before_ns) };
        (self.is_stale, self.rested_ns) = (false, now_ns + aged(REST_FACTORS, now_ns) * cost_ns);
        found
    }

    /// `parents` has those of the processes that are new and no members.
    fn add_descendants(&mut self, found: &mut Vec<u32>, parents: &mut Vec<(u32, u32)>) {
        loop {
            self.members.extend(&*found);
            let before = found.len();
            let children = parents.extract_if(.., |(_, parent)| self.members.contains(parent));
            found.extend(children.map(|(pid, _)| pid));
            if found.len() == before {
                break;
            }
        }
    }

    /// A shell ends at once after `job &`, and the job keeps only its process group. It is a member's if no one else in that
    /// group has had a child come or go since the last search.
    fn orphans(&mut self, parents: &[(u32, u32)]) -> Vec<u32> {
        let group = |pid: &u32| self.known.get(pid).copied().filter(|&group| group != 0);
        let groups: FxHashSet<i32> = self.members.iter().filter_map(group).collect();
        let is_near = |pid: &u32| {
            !self.members.contains(pid) && group(pid).is_some_and(|group| groups.contains(&group))
        };
        let has_left = |pid: u32, parent: u32| {
            parent != std::process::id()
                && stat(parent).is_some_and(|parent| Some(parent.pgrp) != group(&pid))
        };
        let orphans: Vec<u32> = parents
            .iter()
            .filter(|&&(pid, parent)| is_near(&pid) && has_left(pid, parent))
            .map(|&(pid, _)| pid)
            .collect();
        let is_theirs = |pid: &u32| {
            orphans.contains(pid)
                || parents.iter().any(|(child, parent)| child == pid && orphans.contains(parent))
        };
        let figures = |&pid: &u32| Some((pid, (group(&pid)?, stat(pid)?.cminflt)));
        let mut neighbours: FxHashMap<_, _> =
            self.known.keys().filter(|pid| is_near(pid) && !is_theirs(pid)).filter_map(figures).collect();
        let changes = [(&neighbours, &self.neighbours), (&self.neighbours, &neighbours)]
            .into_iter()
            .flat_map(|(one, other)| {
                one.iter()
                    .filter(|&(pid, figures)| other.get(pid) != Some(figures))
                    .map(|(_, &(group, _))| group)
            });
        let restless: FxHashSet<i32> = changes.collect();
        let (doubtful, ours): (Vec<u32>, _) =
            orphans.iter().partition(|pid| group(pid).is_some_and(|group| restless.contains(&group)));
        neighbours.extend(doubtful.iter().filter_map(figures));
        (self.neighbours, self.unfollowed) = (neighbours, self.unfollowed + doubtful.len() as u64);
        ours
    }

    /// The CPU time of the members and of all children that they have waited for, seen or not. Nothing once the root is gone.
    pub fn cpu_s(&self) -> Option<f64> {
        let ticks = |stat: Stat| stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64;
        let others = self.members.iter().filter(|&&pid| pid != self.root).filter_map(|&pid| stat(pid));
        let all = others.map(ticks).sum::<u64>() + ticks(stat(self.root)?);
        Some(all as f64 / procfs::ticks_per_second() as f64)
    }
}
