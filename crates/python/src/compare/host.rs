//! Workers that Python provides.

use std::cell::RefCell;
use std::time::Duration;

use pyo3::exceptions::PyChildProcessError;
use pyo3::prelude::*;
use serde_json::Value;
use tare_bench::{Environment, Error, Host, Observer, Result};

/// Carries an exception such as `KeyboardInterrupt` past the Rust code, which sees an interruption.
pub struct Watcher<'py> {
    pub py: Python<'py>,
    pub raised: RefCell<Option<PyErr>>,
}

impl Watcher<'_> {
    fn pass<T>(&self, outcome: PyResult<T>) -> Result<T> {
        outcome.map_err(|error| {
            if error.is_instance_of::<PyChildProcessError>(self.py) {
                return Error::failed(format!("did not return: {}", error.value(self.py)), "");
            }
            self.raised.borrow_mut().get_or_insert(error);
            Error::Interrupted
        })
    }
}

impl Observer for Watcher<'_> {
    fn progress(&self, _: &str, _: Option<f64>) {}

    fn is_interrupted(&self) -> bool {
        self.pass(self.py.check_signals()).is_err() || self.raised.borrow().is_some()
    }
}

pub struct PythonHost<'a, 'py> {
    pub object: Bound<'py, PyAny>,
    pub watcher: &'a Watcher<'py>,
}

impl Host for PythonHost<'_, '_> {
    fn start(&mut self, _: &Environment, _: bool) -> Result<()> {
        self.watcher.pass(self.object.call_method0("start").map(drop))
    }

    fn ready(&mut self, _: Option<Duration>) -> Result<Option<Value>> {
        Ok(Some(Value::Null))
    }

    fn ask(&mut self, request: &Value, limit: Option<Duration>) -> Result<Option<Value>> {
        let reply =
            self.object.call_method1("ask", (request.to_string(), limit.map(|limit| limit.as_secs_f64())));
        let reply: Option<String> = self.watcher.pass(reply.and_then(|reply| reply.extract()))?;
        Ok(reply.map(|reply| serde_json::from_str(&reply).unwrap_or_default()))
    }

    fn stop(&mut self) {
        // An exception is kept, and ends the comparison at its next step.
        let _ = self.watcher.pass(self.object.call_method0("stop"));
    }
}

/// Has the kernel kill this forked worker when the thread that forked it ends.
#[pyfunction]
pub fn end_with_parent() {
    // SAFETY: this option takes a signal's number and no pointer.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
}
