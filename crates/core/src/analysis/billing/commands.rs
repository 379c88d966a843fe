//! The commands that a shell or a build tool ran, each with the processes that it started.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Process, ProcessId, Profile};

/// Programs that mostly run other programs.
const LAUNCHERS: [&str; 16] = [
    "sh", "bash", "dash", "zsh", "make", "gmake", "ninja", "cmake", "cargo", "just", "xargs", "parallel",
    "env", "time", "timeout", "nice",
];
const MOST_ANCESTORS: usize = 64;

pub struct Commands {
    /// For each process, its outermost ancestor that is no launcher, or else itself.
    pub of_process: Vec<ProcessId>,
    /// Whether a launcher ran several different ones.
    pub are_several: bool,
}

impl Commands {
    pub fn of(profile: &Profile) -> Self {
        let parents = parents(profile);
        let process = |id: ProcessId| &profile.processes[id as usize];
        let command = |id| lineage(&parents, id).filter(|&id| !is_launcher(process(id))).last().unwrap_or(id);
        let of_process: Vec<_> = (0..profile.processes.len() as ProcessId).map(command).collect();
        let launched =
            of_process.iter().filter(|&&id| parents[id as usize].is_some() && !is_launcher(process(id)));
        let distinct: FxHashSet<_> = launched.map(|&id| &process(id).command).collect();
        Self { are_several: distinct.len() > 1, of_process }
    }
}

pub fn executable(process: &Process) -> &str {
    process.command.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default()
}

pub fn is_launcher(process: &Process) -> bool {
    LAUNCHERS.contains(&executable(process))
}

/// Processes are in the order of their starts, so a pid that is used again means the latest.
pub fn parents(profile: &Profile) -> Vec<Option<ProcessId>> {
    let mut latest = FxHashMap::default();
    let parent = |(id, process): (ProcessId, &Process)| {
        let host = process.host.clone();
        let parent = process.parent_pid.and_then(|pid| latest.get(&(host.clone(), Some(pid))).copied());
        latest.insert((host, process.pid), id);
        parent
    };
    (0..).zip(&profile.processes).map(parent).collect()
}

/// A process, then its parent, and so on.
pub fn lineage(parents: &[Option<ProcessId>], process: ProcessId) -> impl Iterator<Item = ProcessId> {
    std::iter::successors(Some(process), |&id| parents[id as usize]).take(MOST_ANCESTORS)
}
