//! Runs the commands that serve a job and are not timed: hooks, git and builds.

use std::process::{Command, Stdio};

use rustix::process::Pid;

use super::child::{Process, ending};
use super::context::Context;
use super::log::Log;
use crate::error::{Error, Result};

impl Context<'_> {
    /// Runs a command that serves the job, such as `--setup`. What it leaves running may stay until [`Self::end_all`].
    pub(crate) fn serve(&self, who: &str, command: &mut Command, stdout: Option<&Log>) -> Result<()> {
        let log = Log::new()?;
        command.stdin(Stdio::null()).stderr(log.stdio()?).stdout(stdout.unwrap_or(&log).stdio()?);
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
        let stdout = Log::new()?;
        self.serve(who, command, Some(&stdout))?;
        stdout.into_bytes()
    }

    /// Runs the last call's `--conclude`, if that is still due.
    pub(crate) fn conclude(&self) -> Result<()> {
        self.conclusion.take().map_or(Ok(()), |(who, mut command)| self.serve(&who, &mut command, None))
    }
}
