//! What all the sides of a job share.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use tare_core::model::comparison::Comparison;

use crate::error::{Error, Result};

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

    pub(crate) fn go_on(&self) -> Result<()> {
        if self.observer.is_interrupted() { Err(Error::Interrupted) } else { Ok(()) }
    }
}
