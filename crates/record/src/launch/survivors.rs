//! Finds the program's descendants that run on after it, and so after the recording.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use memchr::memmem::find;
use tare_core::model::{Note, Profile};
use tare_core::report::units::count;
use tare_sys::proc::{processes, stat};
use tare_wire::session::AGENT_PREFIX;

use crate::command::{FORK_SERVER, RESOURCE_TRACKER};

/// Workers end soon after their parent, when they find its pipes closed.
const GRACE: Duration = Duration::from_millis(250);
const MOST_NAMED: usize = 3;

pub struct Survivors {
    /// What was added to the program's environment.
    environment: Vec<(OsString, OsString)>,
    /// The program's start, in clock ticks since boot.
    start: u64,
    /// Those that the recording may not know of: static programs, and children that have yet to run.
    in_group: Vec<u32>,
}

impl Survivors {
    /// For when the program has ended and is not yet reaped, and the recording goes on.
    pub fn find(pid: u32, environment: Vec<(OsString, OsString)>) -> Option<Self> {
        let program = stat(pid)?;
        let survivors = Self { environment, start: program.starttime, in_group: Vec::new() };
        // The group may also hold the rest of a pipeline, and the other jobs of a script.
        let is_descendant = |&other: &u32| {
            other > pid
                && stat(other)
                    .is_some_and(|other| other.pgrp == program.pgrp && other.starttime >= program.starttime)
                && survivors.has_inherited(other)
        };
        Some(Self { in_group: processes().filter(is_descendant).collect(), ..survivors })
    }

    fn has_inherited(&self, pid: u32) -> bool {
        let has_all = |block: Vec<u8>| {
            self.environment.iter().all(|(_, value)| find(&block, value.as_bytes()).is_some())
        };
        std::fs::read(format!("/proc/{pid}/environ")).is_ok_and(has_all)
    }

    /// In a long run a stranger may have come by the id. A title overwrites the environment, but the agent stays.
    fn is_ours(&self, pid: u32) -> bool {
        let lacks_agent = |maps: Vec<u8>| find(&maps, AGENT_PREFIX.as_bytes()).is_none();
        !std::fs::read(format!("/proc/{pid}/maps")).is_ok_and(lacks_agent) || self.has_inherited(pid)
    }

    pub fn warning(&self, profile: &Profile) -> Option<Note> {
        let known = |pid| profile.processes.iter().rfind(|process| process.pid == Some(pid));
        let is_helper = |pid| {
            matches!(known(pid).and_then(|it| it.role.as_deref()), Some(RESOURCE_TRACKER | FORK_SERVER))
        };
        let alive = |pid| stat(pid).filter(|stat| stat.starttime >= self.start && !"ZX".contains(stat.state));
        let recorded = profile.processes.iter().filter_map(|process| process.pid);
        let mut pids: Vec<u32> = recorded.chain(self.in_group.iter().copied()).collect();
        pids.sort_unstable();
        pids.dedup();
        pids.retain(|&pid| alive(pid).is_some() && !is_helper(pid) && self.is_ours(pid));
        let deadline = Instant::now() + GRACE;
        while !pids.is_empty() && Instant::now() < deadline {
            std::thread::sleep(GRACE / 50);
            pids.retain(|&pid| alive(pid).is_some());
        }
        let describe = |&pid: &u32| Some(format!("{}, pid {pid}", alive(pid)?.comm));
        let names: Vec<_> = pids.iter().take(MOST_NAMED).filter_map(describe).collect();
        let (who, whose) = match pids.len() {
            0 => return None,
            1 => ("A process that it started".to_owned(), "it does"),
            many => (format!("{} processes that it started", count(many as u64)), "they do"),
        };
        let names = names.join("; ") + if pids.len() > MOST_NAMED { "; …" } else { "" };
        Some(Note::new(
            "children_outlived",
            format!(
                "The recording ended with the program. {who} ran on ({names}), so what {whose} from then on is missing. \
                 Have the program wait for its children, or run a daemon in the foreground."
            ),
        ))
    }
}
