//! Finds the descendants of a process as they come.

use procfs::FromRead;
use procfs::process::Stat;
use rustc_hash::FxHashSet;
use tare_sys::proc::ProcFile;

/// Where the last id cannot be trusted, as under lxcfs, searches are still this frequent.
const LONGEST_PAUSE_NS: u64 = 500_000_000;
const REST_FACTOR: u64 = 100;

pub struct Family {
    root: u32,
    members: FxHashSet<u32>,
    /// All processes of the last search.
    known: FxHashSet<u32>,
    load: Option<ProcFile>,
    last_id: Option<u64>,
    checked_ns: u64,
    is_stale: bool,
    rested_ns: u64,
}

pub fn stat(pid: u32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok()
}

pub fn ids_in(folder: &str) -> FxHashSet<u32> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

impl Family {
    pub fn new(root: u32) -> Self {
        let (members, known) = Default::default();
        let load = ProcFile::open("/proc/loadavg".into()).ok();
        Self { root, members, known, load, last_id: None, checked_ns: 0, is_stale: true, rested_ns: 0 }
    }

    /// Whether the machine may have a new thread or process since the last call.
    pub fn has_births(&mut self, now_ns: u64) -> bool {
        let last_id = self.load.as_ref().and_then(|load| load.numbers::<5>().ok()?[4]);
        let has_births = std::mem::replace(&mut self.last_id, last_id) != last_id
            || now_ns >= self.checked_ns + LONGEST_PAUSE_NS;
        self.checked_ns = if has_births { now_ns } else { self.checked_ns };
        self.is_stale |= has_births;
        has_births
    }

    /// The new members, parents first. The first is the root.
    pub fn search(&mut self, now_ns: u64) -> Vec<u32> {
        if !self.is_stale || now_ns < self.rested_ns {
            return Vec::new();
        }
        let (before_ns, is_first) = (crate::thread_cpu_ns(), self.known.is_empty());
        let all = ids_in("/proc");
        self.members.retain(|pid| all.contains(pid));
        // tare may itself be a descendant, as of the user's shell.
        let new = all.difference(&self.known).filter(|&&pid| pid != std::process::id());
        let mut parents: Vec<_> = new.filter_map(|&pid| Some((pid, stat(pid)?.ppid as u32))).collect();
        parents.sort_unstable();
        let mut found = Vec::from_iter(is_first.then_some(self.root));
        loop {
            self.members.extend(&found);
            let before = found.len();
            let children = parents.extract_if(.., |(_, parent)| self.members.contains(parent));
            found.extend(children.map(|(pid, _)| pid));
            if found.len() == before {
                break;
            }
        }
        let cost_ns = if is_first { 0 } else { crate::thread_cpu_ns().saturating_sub(before_ns) };
        (self.known, self.is_stale, self.rested_ns) = (all, false, now_ns + REST_FACTOR * cost_ns);
        found
    }

    /// The CPU time of the members and of all children that they have waited for, seen or not. Nothing once the root is gone.
    pub fn cpu_s(&self) -> Option<f64> {
        let ticks = |stat: Stat| stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64;
        let others = self.members.iter().filter(|&&pid| pid != self.root).filter_map(|&pid| stat(pid));
        let all = others.map(ticks).sum::<u64>() + ticks(stat(self.root)?);
        Some(all as f64 / procfs::ticks_per_second() as f64)
    }
}
