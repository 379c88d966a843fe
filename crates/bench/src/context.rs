//! What all the sides of a job share.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use tare_core::model::comparison::Comparison;
use tempfile::TempDir;

use super::error::{Error, Result, cannot};
use super::supervisor;

/// The user's end of a running job.
pub trait Observer {
    /// A comparison begins. In a sweep, it has a heading.
    fn begin(&self, _heading: Option<String>) {}

    /// What is under way and, during the timed rounds, the share of the budget that is spent.
    fn progress(&self, step: &str, share: Option<f64>);

    /// Something that the user should know now.
    fn say(&self, _message: &str) {}

    /// Whether the user has asked to stop since this was last asked.
    fn is_interrupted(&self) -> bool;
}

pub struct Context<'a> {
    pub(crate) observer: &'a dyn Observer,
    /// The limit for one call.
    pub(crate) timeout: Option<Duration>,
    /// Process groups and processes that may live on: workers, and what a `--setup` has started.
    pub(crate) expected: RefCell<BTreeSet<i32>>,
    /// The last call's `--conclude`. It waits for the next call, so that checked files can be copied first.
    pub(crate) conclusion: RefCell<Option<(String, Command)>>,
    /// The finished rounds of a comparison that was interrupted.
    pub(crate) unfinished: RefCell<Option<Comparison>>,
}

impl<'a> Context<'a> {
    pub fn new(observer: &'a dyn Observer, timeout: Option<Duration>) -> Self {
        let (expected, conclusion, unfinished) = Default::default();
        Self { observer, timeout, expected, conclusion, unfinished }
    }

    /// The failure of a call that took too long. `output` is what it wrote to stderr.
    pub fn timed_out(&self, output: impl Into<String>) -> Error {
        Error::timed_out(self.timeout, output)
    }

    pub(crate) fn conclude(&self) -> Result<()> {
        self.conclusion.take().map_or(Ok(()), |(who, mut command)| self.serve(&who, &mut command, None))
    }

    pub(crate) fn go_on(&self) -> Result<()> {
        if self.observer.is_interrupted() { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// A folder that no other user can enter.
pub(crate) fn scratch() -> Result<TempDir> {
    let parent = supervisor::FOLDER.get().cloned().unwrap_or_else(std::env::temp_dir);
    let folder = tempfile::Builder::new()
        .prefix("tare-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent);
    folder.map_err(cannot("make a temporary folder (set TMPDIR to a writable one)"))
}

/// Catches the signals that ask a program to end, so that a job can clean up first.
pub struct Signals {
    pending: Arc<AtomicUsize>,
    last: Arc<AtomicUsize>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let signals = Self { pending: Arc::default(), last: Arc::default() };
        for signal in [SIGINT, SIGTERM, SIGQUIT, SIGHUP] {
            // `nohup` must keep its meaning.
            if signal == SIGHUP && is_ignored(signal) {
                continue;
            }
            for flag in [&signals.last, &signals.pending] {
                signal_hook::flag::register_usize(signal, Arc::clone(flag), signal as usize)?;
            }
        }
        Ok(signals)
    }

    /// Whether a signal has come since the last call.
    pub fn take(&self) -> bool {
        self.pending.swap(0, Ordering::SeqCst) != 0
    }

    /// Ends this process by the signal that came, if one did, so that a calling script stops too.
    pub fn resend(&self) {
        if let signal @ 1.. = self.last.load(Ordering::SeqCst) {
            let _ = signal_hook::low_level::emulate_default_handler(signal as i32);
        }
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
