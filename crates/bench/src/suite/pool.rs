//! Workers that serve several benchmarks of one Python suite. None opens the same benchmark twice, so every round of a
//! benchmark still has a fresh process.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use crate::callable::Host;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::interpreter::{Interpreter, Python};
use crate::protocol::{Close, Discover, Open, Request};
use crate::side::Environment;
use crate::stage::Stage;

/// How long a benchmark's teardown may take.
const CLOSING: Duration = Duration::from_secs(120);

/// One suite in one revision.
pub struct Pool<'a> {
    pub context: &'a Context<'a>,
    pub python: &'a Python,
    pub stage: Stage,
    pub discover: Discover,
    pub idle: RefCell<Vec<Serving<'a>>>,
}

pub struct Serving<'a> {
    worker: Interpreter<'a>,
    kind: (Environment, bool),
    opened: BTreeSet<String>,
}

impl<'a> Pool<'a> {
    pub fn start(&self, discover: &Discover, environment: &Environment) -> Result<Interpreter<'a>> {
        let mut worker = Interpreter::new(self.context, self.python, self.stage.clone(), discover.clone())?;
        worker.start(environment, discover.checks)?;
        Ok(worker)
    }

    /// Ending pytest takes a while, so the workers of all pools are told to before any is waited for.
    pub fn hang_up(&self) {
        self.idle.borrow().iter().for_each(|serving| serving.worker.hang_up());
    }

    pub fn dismiss_all(&self) {
        self.hang_up();
        self.idle.take().into_iter().for_each(|mut serving| serving.worker.stop());
    }

    fn take(&self, name: &str, kind: (Environment, bool)) -> Result<Serving<'a>> {
        let fitting =
            self.idle.borrow().iter().position(|idle| idle.kind == kind && !idle.opened.contains(name));
        if let Some(at) = fitting {
            return Ok(self.idle.borrow_mut().remove(at));
        }
        // The output check calls the base in two workers.
        if !kind.1 || self.idle.borrow().len() > 1 {
            self.dismiss_all();
        }
        let worker = self.start(&Discover { checks: kind.1, ..self.discover.clone() }, &kind.0)?;
        Ok(Serving { worker, kind, opened: BTreeSet::new() })
    }
}

/// One benchmark's use of a pool.
pub struct Served<'a> {
    pub pool: Rc<Pool<'a>>,
    name: String,
    serving: Option<Serving<'a>>,
    /// The benchmark is open, and its worker has answered every request.
    can_close: bool,
    can_batch: bool,
}

impl<'a> Served<'a> {
    pub fn new(pool: &Rc<Pool<'a>>, name: &str) -> Self {
        Self {
            pool: Rc::clone(pool),
            name: name.to_owned(),
            serving: None,
            can_close: false,
            can_batch: true,
        }
    }

    fn serving(&mut self) -> Result<&mut Serving<'a>> {
        self.serving.as_mut().ok_or_else(|| Error::failed("has no worker", ""))
    }
}

impl Host for Served<'_> {
    fn start(&mut self, environment: &Environment, checks: bool) -> Result<()> {
        self.serving = Some(self.pool.take(&self.name, (environment.clone(), checks))?);
        Ok(())
    }

    fn ready(&mut self, limit: Option<Duration>) -> Result<()> {
        let open = Open { name: self.name.clone() };
        let Serving { worker, opened, .. } = self.serving()?;
        if opened.is_empty() {
            Discover::decode(worker.receive(limit)?)?;
        }
        opened.insert(open.name.clone());
        self.can_batch = Open::decode(worker.ask(&open.encode(), limit)?)?.can_batch;
        self.can_close = true;
        Ok(())
    }

    fn can_batch(&self) -> bool {
        self.can_batch
    }

    fn ask(&mut self, request: &str, limit: Option<Duration>) -> Result<Value> {
        let reply = self.serving()?.worker.ask(request, limit);
        self.can_close &= reply.is_ok();
        reply
    }

    fn stop(&mut self) {
        let Some(mut serving) = self.serving.take() else { return };
        let is_closed = std::mem::take(&mut self.can_close)
            && serving.worker.ask(&Close {}.encode(), Some(CLOSING)).and_then(Close::decode).is_ok();
        // A worker that is recorded or watched serves once.
        if is_closed && serving.kind.0.iter().all(|(name, _)| name == "PYTHONHASHSEED") {
            self.pool.idle.borrow_mut().push(serving);
        } else {
            serving.worker.stop();
        }
    }
}
