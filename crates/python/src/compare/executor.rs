//! Where the callables of the calling process run: in its forks, or in itself.

use std::cell::RefCell;
use std::os::fd::{IntoRawFd, OwnedFd};
use std::time::Duration;

use pyo3::prelude::*;
use serde_json::Value;
use tare_bench::{Context, Environment, Error, Executor, Observer, Result, Worker};
use tare_core::secrets::mask;

/// Carries an exception such as `KeyboardInterrupt` past the Rust code, which sees an interruption.
pub struct Watcher<'py> {
    pub py: Python<'py>,
    pub raised: RefCell<Option<PyErr>>,
}

impl Watcher<'_> {
    fn pass<T>(&self, outcome: PyResult<T>) -> Result<T> {
        outcome.map_err(|error| {
            self.raised.borrow_mut().get_or_insert(error);
            Error::Interrupted
        })
    }
}

impl Observer for Watcher<'_> {
    fn progress(&self, _: &str, _: Option<f64>) {}

    fn say(&self, message: &str) {
        let stderr = self.py.import("sys").and_then(|sys| sys.getattr("stderr"));
        // A program may have no stderr.
        let _ =
            stderr.and_then(|stderr| stderr.call_method1("write", (format!("tare: {}\n", mask(message)),)));
    }

    fn is_interrupted(&self) -> bool {
        self.pass(self.py.check_signals()).is_err() || self.raised.borrow().is_some()
    }
}

/// One side's `_worker.forks.Forks` or `_worker.in_process.InProcess`.
pub struct Helper<'a, 'py> {
    pub object: Bound<'py, PyAny>,
    pub watcher: &'a Watcher<'py>,
    pub context: &'a Context<'a>,
}

/// A fresh fork for every round.
pub struct Forks<'a, 'py> {
    helper: Helper<'a, 'py>,
    worker: Option<Worker<'a>>,
}

impl<'a, 'py> Forks<'a, 'py> {
    pub const DESCRIPTION: &'static str = "fresh forks";

    pub fn new(helper: Helper<'a, 'py>) -> Self {
        Self { helper, worker: None }
    }
}

impl Executor for Forks<'_, '_> {
    fn start(&mut self, _: &Environment, _: bool) -> Result<()> {
        let Helper { object, watcher, context } = &self.helper;
        let fork = || watcher.pass(object.call_method0("fork").and_then(|pid| pid.extract()));
        // A failure here ends the fork, which its supervisor reports.
        let serve = |channel: OwnedFd| drop(object.call_method1("serve", (channel.into_raw_fd(),)));
        self.worker = Some(Worker::fork(context, fork, serve)?);
        Ok(())
    }

    fn ask(&mut self, request: &str, limit: Option<Duration>) -> Result<Value> {
        let worker = self.worker.as_mut().ok_or_else(|| Error::failed("has no worker", ""))?;
        worker.send(request);
        worker.receive(limit)
    }

    fn stop(&mut self) {
        self.worker = None;
    }
}

/// The sides take turns in this process.
pub struct InProcess<'a, 'py>(pub Helper<'a, 'py>);

impl InProcess<'_, '_> {
    pub const DESCRIPTION: &'static str = "this process (forking it is unsafe)";
}

impl Executor for InProcess<'_, '_> {
    fn start(&mut self, _: &Environment, _: bool) -> Result<()> {
        Ok(())
    }

    fn ask(&mut self, request: &str, limit: Option<Duration>) -> Result<Value> {
        let Helper { object, watcher, context } = &self.0;
        let reply = object.call_method1("ask", (request, limit.map(|limit| limit.as_secs_f64())));
        let reply: Option<String> = watcher.pass(reply.and_then(|reply| reply.extract()))?;
        Ok(serde_json::from_str(&reply.ok_or_else(|| context.timed_out(""))?).unwrap_or_default())
    }

    fn stop(&mut self) {
        // An exception is kept, and ends the comparison at its next step.
        let _ = self.0.watcher.pass(self.0.object.call_method0("stop"));
    }
}
