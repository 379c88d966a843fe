//! Processes whose parent has ended. The kernel hands them to tare, so that none is left behind.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use super::context::Context;
use super::error::{Error, Result, cannot};
use super::process::{Log, Process, ending};

/// How long a process may outlive the program that started it.
const PATIENCE: Duration = Duration::from_millis(100);
/// The same for one that is already exiting, and for the helpers of Python's multiprocessing, which always do.
const ENDING_PATIENCE: Duration = Duration::from_secs(5);

impl Context<'_> {
    /// Only for a process whose every child is the job's.
    pub(crate) fn adopt_orphans(&self) {
        let _ = process::set_child_subreaper(Some(process::getpid()));
        // SAFETY: the default action needs no handler. An inherited "ignore" would discard every exit status.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    }

    /// The living children that nothing accounts for.
    fn strays(&self) -> Vec<Pid> {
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

    /// Runs a command that serves the job, such as `--setup`. What it leaves running may stay until [`Self::end_all`].
    pub(crate) fn serve(&self, who: &str, command: &mut Command, stdout: Option<File>) -> Result<()> {
        let log = Log::new()?;
        command
            .stdin(Stdio::null())
            .stderr(log.stdio()?)
            .stdout(stdout.map_or_else(|| log.stdio(), |file| Ok(file.into()))?);
        let start = |error| Error::failed(format!("could not be started: {error}"), "").of(who);
        let mut process = Process::spawn(self, command).map_err(start)?;
        let status = process.wait(None)?.map(|exit| exit.status).unwrap_or_default();
        let left = self.strays();
        if !left.is_empty() {
            self.expected.borrow_mut().extend(left.into_iter().chain([process.pid]).map(Pid::as_raw_pid));
        }
        if status.success() {
            Ok(())
        } else {
            Err(Error::failed(ending(status), log.tail()).of(who).or_no_room())
        }
    }

    /// The same for a command that is run for its stdout.
    pub(crate) fn output_of(&self, who: &str, command: &mut Command) -> Result<Vec<u8>> {
        let mut file = tempfile::tempfile().map_err(cannot("make a temporary file"))?;
        self.serve(who, command, Some(file.try_clone().map_err(cannot("make a temporary file"))?))?;
        let mut output = Vec::new();
        file.rewind()
            .and_then(|()| file.read_to_end(&mut output))
            .map_err(cannot("read a temporary file"))?;
        Ok(output)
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
