//! Child processes that can be waited for with a limit, and that never outlive their use.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};

use super::context::Context;
use crate::error::{Result, cannot};

/// A signal interrupts a wait at once, unless it came just before it or went to another thread.
const LONGEST_WAIT: Duration = Duration::from_millis(250);

/// The leader of a process group. Dropping it ends the group, unless the leader was waited for.
pub(crate) struct Process<'a> {
    context: &'a Context<'a>,
    pub pid: Pid,
    /// Readable once the process has ended.
    ended: OwnedFd,
    is_reaped: bool,
}

pub(crate) struct Exit {
    pub at: Instant,
    pub status: ExitStatus,
    pub usage: libc::rusage,
}

impl Exit {
    /// As a shell would give it.
    pub fn code(&self) -> i32 {
        self.status.code().unwrap_or_else(|| 128 + self.status.signal().unwrap_or_default())
    }
}

pub(crate) struct Ready {
    pub is_readable: bool,
    pub has_ended: bool,
}

impl<'a> Process<'a> {
    pub fn spawn(context: &'a Context<'a>, command: &mut Command) -> io::Result<Self> {
        Self::adopt(context, Pid::from_child(&command.process_group(0).spawn()?))
    }

    /// Takes charge of a child that leads a group, or is about to.
    pub fn adopt(context: &'a Context<'a>, pid: Pid) -> io::Result<Self> {
        let ended = process::pidfd_open(pid, PidfdFlags::empty()).or_else(|_| readable_on_exit(pid))?;
        context.expected.borrow_mut().insert(pid.as_raw_pid());
        Ok(Self { context, pid, ended, is_reaped: false })
    }

    /// Nothing at the deadline.
    pub fn wait(&mut self, deadline: Option<Instant>) -> Result<Option<Exit>> {
        Ok(self.wait_for(None, deadline)?.map(|_| self.reap()))
    }

    /// Waits until `channel` can be read or the process has ended. Nothing at the deadline.
    pub fn wait_for(&self, channel: Option<BorrowedFd>, deadline: Option<Instant>) -> Result<Option<Ready>> {
        let ended = self.ended.as_fd();
        loop {
            let left = deadline.map_or(LONGEST_WAIT, |end| end.saturating_duration_since(Instant::now()));
            let pause = Timespec::try_from(left.min(LONGEST_WAIT)).unwrap_or_default();
            let mut watched =
                [channel.unwrap_or(ended), ended].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            match poll(&mut watched, Some(&pause)) {
                Ok(1..) => {
                    let [is_readable, has_ended] = watched.map(|fd| !fd.revents().is_empty());
                    return Ok(Some(Ready { is_readable, has_ended }));
                }
                Ok(0) if left.is_zero() => return Ok(None),
                Ok(0) | Err(Errno::INTR) => self.context.go_on()?,
                Err(error) => return Err(cannot("wait for a process")(error)),
            }
        }
    }

    /// Gives the process some time to end by itself. An interruption is left for the next step to see.
    pub fn linger(self, patience: Duration) {
        let pause = Timespec::try_from(patience).unwrap_or_default();
        let _ = poll(&mut [PollFd::new(&self.ended, PollFlags::IN)], Some(&pause));
    }

    /// Kills what is left of the group. A leader that had ended, and was not yet waited for, keeps its status.
    pub fn end(&mut self) -> Exit {
        let _ = process::kill_process_group(self.pid, Signal::KILL);
        let _ = process::kill_process(self.pid, Signal::KILL);
        self.reap()
    }

    pub fn reap(&mut self) -> Exit {
        let at = Instant::now();
        let mut status = 0;
        // SAFETY: zeros are a valid `rusage`, and both pointers are to live locals.
        let usage = unsafe {
            let mut usage = std::mem::zeroed();
            while libc::wait4(self.pid.as_raw_pid(), &mut status, 0, &mut usage) < 0
                && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
            {}
            usage
        };
        self.is_reaped = true;
        self.context.expected.borrow_mut().remove(&self.pid.as_raw_pid());
        Exit { at, status: ExitStatus::from_raw(status), usage }
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        if !self.is_reaped {
            self.end();
        }
    }
}

/// Stands in for a pidfd where the kernel or a sandbox has none.
fn readable_on_exit(pid: Pid) -> io::Result<OwnedFd> {
    // Closing a pipe would not do: a later fork holds its writing end too.
    let event = eventfd(0, EventfdFlags::CLOEXEC)?;
    let writer = event.try_clone()?;
    std::thread::Builder::new().spawn(move || {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let _ = rustix::io::retry_on_intr(|| process::waitid(WaitId::Pid(pid), options));
        let _ = rustix::io::write(writer, &1u64.to_ne_bytes());
    })?;
    Ok(event)
}

/// `exited with code 3`, `was killed by SIGSEGV`.
pub(crate) fn ending(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => {
            let name = signal_hook::low_level::signal_name(signal);
            format!("was killed by {}", name.map_or(format!("signal {signal}"), str::to_owned))
        }
        None => format!("exited with code {}", status.code().unwrap_or_default()),
    }
}
