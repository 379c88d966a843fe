//! The Python processes that call and time a callable. Their other half is `python/tare/_worker`.

mod channel;
mod interpreter;
pub(crate) mod protocol;

use std::time::Duration;

pub use channel::Worker;
pub(crate) use interpreter::{Interpreter, PACKAGE, Python, TRACE};
use protocol::Request;
use serde_json::Value;

use crate::error::Result;
use crate::launch::Environment;

/// Gives one callable a worker at a time.
pub trait Executor {
    /// Starts a worker without waiting for it. Only one that `checks` is asked for a dry run or an output.
    fn start(&mut self, environment: &Environment, checks: bool) -> Result<()>;

    /// Waits until the worker has loaded the callable.
    fn ready(&mut self, _limit: Option<Duration>) -> Result<()> {
        Ok(())
    }

    /// The reply to a request, which is a line of JSON.
    fn ask(&mut self, request: &str, limit: Option<Duration>) -> Result<Value>;

    /// Ends the worker, if there is one.
    fn stop(&mut self);
}

pub(crate) fn ask<R: Request>(
    executor: &mut impl Executor,
    request: R,
    limit: Option<Duration>,
) -> Result<R::Reply> {
    R::decode(executor.ask(&request.encode(), limit)?)
}
