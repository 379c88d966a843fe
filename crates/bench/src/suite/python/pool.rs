//! Workers that serve several benchmarks of one Python suite. None opens the same benchmark twice, so every round of a
//! benchmark still has a fresh process.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::launch::{Environment, Launcher};
use crate::process::{Context, scratch};
use crate::suite::Project;
use crate::worker::protocol::{Close, Discover, Framework, Open, Renewal};
use crate::worker::{Executor, Interpreter, Python, ask};

/// How long a benchmark's teardown may take.
const CLOSING: Duration = Duration::from_secs(120);

/// One suite in one revision.
pub struct Pool<'a> {
    pub context: &'a Context<'a>,
    pub python: &'a Python,
    pub launcher: Launcher,
    pub discover: Discover,
    idle: RefCell<Vec<Serving<'a>>>,
    /// Those of the benchmarks that are timed.
    files: RefCell<BTreeSet<String>>,
    _scratch: TempDir,
}

pub struct Serving<'a> {
    worker: Interpreter<'a>,
    kind: (Environment, bool),
    opened: BTreeSet<String>,
}

impl<'a> Pool<'a> {
    pub fn new(
        project: &Project<'a>,
        side: usize,
        python: &'a Python,
        framework: Framework,
        options: Vec<String>,
    ) -> Result<Self> {
        let folder = scratch()?;
        let [root, scratch] = [&project.revisions.trees[side].root, folder.path()]
            .map(|path| path.to_string_lossy().into_owned());
        let discover =
            Discover { framework, root, paths: Vec::new(), options, scratch, changes: None, checks: false };
        let (context, launcher, (idle, files)) =
            (project.context, project.revisions.launcher(side), Default::default());
        Ok(Self { context, python, launcher, discover, idle, files, _scratch: folder })
    }

    pub fn start_for_timing(&self, environment: &Environment, checks: bool) -> Result<Interpreter<'a>> {
        let paths = self.files.borrow().iter().cloned().collect();
        self.start(&Discover { paths, checks, ..self.discover.clone() }, environment)
    }

    pub fn start(&self, discover: &Discover, environment: &Environment) -> Result<Interpreter<'a>> {
        let mut worker =
            Interpreter::new(self.context, self.python, self.launcher.clone(), discover.clone())?;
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
        let worker = self.start_for_timing(&kind.0, kind.1)?;
        Ok(Serving { worker, kind, opened: BTreeSet::new() })
    }
}

/// One benchmark's use of a pool.
pub struct Served<'a> {
    pub pool: Rc<Pool<'a>>,
    pub renewal: Option<Renewal>,
    name: String,
    file: String,
    serving: Option<Serving<'a>>,
    /// The benchmark is open, and its worker has answered every request.
    can_close: bool,
}

impl<'a> Served<'a> {
    /// `file` is from the top of the repository.
    pub fn new(pool: &Rc<Pool<'a>>, name: &str, file: &Path) -> Self {
        Self {
            pool: Rc::clone(pool),
            renewal: None,
            name: name.to_owned(),
            file: Path::new(&pool.discover.root).join(file).to_string_lossy().into_owned(),
            serving: None,
            can_close: false,
        }
    }

    /// Has the pool's workers load this benchmark's file.
    pub fn enlist(&self) {
        if self.pool.files.borrow_mut().insert(self.file.clone()) {
            self.pool.dismiss_all();
        }
    }

    fn serving(&mut self) -> Result<&mut Serving<'a>> {
        self.serving.as_mut().ok_or_else(|| Error::failed("has no worker", ""))
    }
}

impl Executor for Served<'_> {
    fn start(&mut self, environment: &Environment, checks: bool) -> Result<()> {
        self.enlist();
        self.serving = Some(self.pool.take(&self.name, (environment.clone(), checks))?);
        Ok(())
    }

    fn ready(&mut self, limit: Option<Duration>) -> Result<()> {
        let open = Open { name: self.name.clone(), renewal: self.renewal };
        let Serving { worker, opened, .. } = self.serving()?;
        worker.ready(limit)?;
        opened.insert(open.name.clone());
        ask(worker, open, limit)?;
        self.can_close = true;
        Ok(())
    }

    fn ask(&mut self, request: &str, limit: Option<Duration>) -> Result<Value> {
        let reply = self.serving()?.worker.ask(request, limit);
        self.can_close &= reply.is_ok();
        reply
    }

    fn stop(&mut self) {
        let Some(mut serving) = self.serving.take() else { return };
        let is_closed =
            std::mem::take(&mut self.can_close) && ask(&mut serving.worker, Close {}, Some(CLOSING)).is_ok();
        // A worker that is recorded or watched serves once.
        if is_closed && serving.kind.0.iter().all(|(name, _)| name == "PYTHONHASHSEED") {
            self.pool.idle.borrow_mut().push(serving);
        } else {
            serving.worker.stop();
        }
    }
}
