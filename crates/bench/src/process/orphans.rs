//! Processes whose parent has ended. The kernel hands them to tare, so that none is left behind.

use std::fs;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use super::context::{Context, Observer};

/// How long a process may outlive the program that started it.
const PATIENCE: Duration = Duration::from_millis(100);
/// The same for one that is already exiting, and for the helpers of Python's multiprocessing, which always do.
const ENDING_PATIENCE: Duration = Duration::from_secs(5);

impl Context<'_> {
    /// Does a job in a process that has no other children: it takes in all orphans, and ends them afterwards.
    pub(crate) fn with_all_children<T>(
        observer: &dyn Observer,
        timeout: Option<Duration>,
        job: impl FnOnce(&Context) -> T,
    ) -> T {
        let _ = process::set_child_subreaper(Some(process::getpid()));
        // SAFETY: the default action needs no handler. An inherited "ignore" would discard every exit status.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        let context = Context::new(observer, timeout);
        let outcome = job(&context);
        context.end_all();
        outcome
    }

    /// The living children that nothing accounts for.
    pub(super) fn strays(&self) -> Vec<Pid> {
        let expected = self.expected.borrow();
        let is_expected = |pid: Pid| expected.contains(&pid.as_raw_pid());
        let mut strays = children();
        strays.retain(|&pid| {
            !is_expected(pid)
                && matches!(process::waitpid(Some(pid), WaitOptions::NOHANG), Ok(None))
                && !process::getpgid(Some(pid)).is_ok_and(is_expected)
        });
        strays
    }

    /// The command line of a stray that does not end soon.
    pub(crate) fn lasting_stray(&self) -> Option<String> {
        let start = Instant::now();
        loop {
            let pid = *self.strays().first()?;
            let words = fs::read(format!("/proc/{}/cmdline", pid.as_raw_pid())).unwrap_or_default();
            let command = String::from_utf8_lossy(&words).replace('\0', " ").trim().to_owned();
            let is_ending = command.is_empty()
                || ["resource_tracker", "forkserver"].iter().any(|name| command.contains(name));
            if start.elapsed() > if is_ending { ENDING_PATIENCE } else { PATIENCE } {
                return Some(command);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Ending a stray hands its own children to this process, so it takes turns.
    pub(crate) fn end_strays(&self) {
        while self
            .strays()
            .into_iter()
            .filter(|&pid| process::kill_process(pid, Signal::KILL).is_ok())
            .count()
            > 0
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub(crate) fn end_all(&self) {
        self.expected.borrow_mut().clear();
        self.end_strays();
    }
}

/// Kills this process's children, and then theirs, which it must be set to take in.
pub(crate) fn end_descendants() {
    loop {
        let mut killed = children();
        killed.retain(|&pid| process::kill_process(pid, Signal::KILL).is_ok());
        if killed.is_empty() {
            return;
        }
        killed.into_iter().for_each(|pid| _ = process::waitpid(Some(pid), WaitOptions::empty()));
    }
}

fn children() -> Vec<Pid> {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if matches!(process::waitid(WaitId::All, options), Err(Errno::CHILD)) {
        return Vec::new();
    }
    let Ok(own) = procfs::process::Process::myself() else { return Vec::new() };
    let ids: Vec<i32> = match own.task_main_thread().and_then(|thread| thread.children()) {
        Ok(listed) => listed.into_iter().map(u32::cast_signed).collect(),
        // The kernel may have been built without that list.
        Err(_) => {
            let all = procfs::process::all_processes().into_iter().flatten().flatten();
            all.filter(|other| other.stat().is_ok_and(|stat| stat.ppid == own.pid))
                .map(|child| child.pid)
                .collect()
        }
    };
    ids.into_iter().filter_map(Pid::from_raw).collect()
}
