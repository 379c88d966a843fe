//! The supervisor of one worker process, whether it is a fresh interpreter or a fork of the caller.

use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal};
use serde_json::Value;

use crate::error::{Error, Result, cannot};
use crate::process::{Context, Process, ending};

/// How long a worker may take over its exit handlers.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

/// Dropping it kills the process and its group.
pub struct Worker<'a> {
    context: &'a Context<'a>,
    process: Process<'a>,
    channel: BufReader<UnixStream>,
    /// What messages call the process.
    noun: &'static str,
    pub(super) owes_reply: bool,
}

impl<'a> Worker<'a> {
    /// The channel is the command's stdin.
    pub(crate) fn spawn(
        context: &'a Context<'a>,
        mut command: Command,
        refused: impl FnOnce(io::Error) -> Error,
    ) -> Result<Self> {
        let (ours, theirs) = channel()?;
        let process = Process::spawn(context, command.stdin(theirs)).map_err(refused)?;
        Ok(Self { context, process, channel: ours, noun: "interpreter", owes_reply: false })
    }

    /// `fork` forks this process, which has one thread, as its runtime requires. The child does nothing but `serve`.
    pub fn fork(
        context: &'a Context<'a>,
        fork: impl FnOnce() -> Result<i32>,
        serve: impl FnOnce(OwnedFd),
    ) -> Result<Self> {
        let ((ours, theirs), parent) = (channel()?, process::getpid());
        let forked = fork();
        // Ctrl-C can make `fork` fail in the child too, which must never return into the caller's program.
        if process::getpid() != parent {
            drop(ours);
            let _ = process::setpgid(None, None);
            let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
            if forked.is_ok() {
                serve(theirs);
            }
            // SAFETY: it has no preconditions. Exit handlers and buffered output are the parent's.
            unsafe { libc::_exit(0) };
        }
        let pid = Pid::from_raw(forked?).expect("the parent of a fork gets the child's id");
        let process = Process::adopt(context, pid).map_err(cannot("watch a worker"))?;
        Ok(Self { context, process, channel: ours, noun: "worker", owes_reply: false })
    }

    pub fn send(&mut self, request: &str) {
        self.owes_reply = true;
        // A worker that has died is reported when its reply is due.
        let _ = self.channel.get_mut().write_all(format!("{request}\n").as_bytes());
    }

    /// The reply to the last request.
    pub fn receive(&mut self, limit: Option<Duration>) -> Result<Value> {
        let (channel, deadline) = (self.channel.get_ref().as_fd(), limit.map(|limit| Instant::now() + limit));
        let ready = self.process.wait_for(Some(channel), deadline)?;
        let mut line = String::new();
        if ready.ok_or_else(|| self.context.timed_out(""))?.is_readable
            && self.channel.read_line(&mut line).is_ok()
            && let Ok(reply) = serde_json::from_str(&line)
        {
            self.owes_reply = false;
            return Ok(reply);
        }
        let cause = match self.process.wait_for(None, Some(Instant::now() + EXIT_PATIENCE))? {
            Some(_) => ending(self.process.end().status),
            None => "closed the channel to tare".to_owned(),
        };
        Err(Error::failed(format!("did not return: its {} {cause}", self.noun), ""))
    }

    /// Tells an idle worker to end, without waiting for that.
    pub(crate) fn hang_up(&self) {
        if !self.owes_reply {
            let _ = self.channel.get_ref().shutdown(Shutdown::Both);
        }
    }

    /// Lets an idle worker run its exit handlers first.
    pub(crate) fn dismiss(self) {
        self.hang_up();
        if !self.owes_reply {
            self.process.linger(EXIT_PATIENCE);
        }
    }
}

/// tare's end, and the worker's.
fn channel() -> Result<(BufReader<UnixStream>, OwnedFd)> {
    let (ours, theirs) = UnixStream::pair().map_err(cannot("connect to a worker"))?;
    Ok((BufReader::new(ours), theirs.into()))
}
