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

/// A fresh fork for every round, or else turns in this process.
pub struct Caller<'a, 'py> {
    /// One side's `_worker.forks.Forks` or, without `forks`, its `_worker.in_process.InProcess`.
    pub object: Bound<'py, PyAny>,
    pub forks: bool,
    pub watcher: &'a Watcher<'py>,
    pub context: &'a Context<'a>,
    pub worker: Option<Worker<'a>>,
}

impl Executor for Caller<'_, '_> {
    fn start(&mut self, _: &Environment, _: bool) -> Result<()> {
        let fork = || self.watcher.pass(self.object.call_method0("fork").and_then(|pid| pid.extract()));
        // A failure here ends the fork, which its supervisor reports.
        let serve = |channel: OwnedFd| drop(self.object.call_method1("serve", (channel.into_raw_fd(),)));
        self.worker = self.forks.then(|| Worker::fork(self.context, fork, serve)).transpose()?;
        Ok(())
    }

    fn ask(&mut self, request: &str, limit: Option<Duration>) -> Result<Value> {
        if let Some(worker) = &mut self.worker {
            worker.send(request);
            return worker.receive(limit);
        }
        let reply = self.object.call_method1("ask", (request, limit.map(|limit| limit.as_secs_f64())));
        let reply: Option<String> = self.watcher.pass(reply.and_then(|reply| reply.extract()))?;
        Ok(serde_json::from_str(&reply.ok_or_else(|| self.context.timed_out(""))?).unwrap_or_default())
    }

    fn stop(&mut self) {
        self.worker = None;
        if !self.forks {
            // An exception is kept, and ends the comparison at its next step.
            let _ = self.watcher.pass(self.object.call_method0("stop"));
        }
    }
}
