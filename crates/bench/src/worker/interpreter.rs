//! Workers that are fresh interpreters, which need not have tare installed.

use std::cell::OnceCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use super::Executor;
use super::channel::Worker;
use super::protocol::{Load, Request};
use crate::error::{Error, Result, cannot};
use crate::launch::{Environment, Launcher};
use crate::process::{Context, Log, scratch};

macro_rules! module {
    ($name:literal) => {
        ($name, include_str!(concat!("../../../../python/tare/_worker/", $name)))
    };
}

pub(crate) const TRACE: (&str, &str) = module!("trace.py");
const MODULES: &[(&str, &str)] = &[
    module!("suites/__init__.py"),
    module!("suites/afresh.py"),
    module!("suites/asv_suite.py"),
    module!("suites/bytecode.py"),
    module!("suites/case.py"),
    module!("suites/commits.py"),
    module!("suites/edits.py"),
    module!("suites/footprint.py"),
    module!("suites/pytest_files.py"),
    module!("suites/pytest_fixture.py"),
    module!("suites/pytest_runner.py"),
    module!("suites/pytest_listing.py"),
    module!("suites/pytest_signs.py"),
    module!("suites/pytest_suite.py"),
    module!("suites/reach.py"),
    module!("suites/repeats.py"),
    module!("suites/serving.py"),
    module!("suites/state.py"),
    module!("suites/verdicts.py"),
    module!("__init__.py"),
    module!("clock.py"),
    module!("family.py"),
    module!("frames.py"),
    module!("guards.py"),
    module!("lazy.py"),
    module!("output.py"),
    module!("own_bytecode.py"),
    module!("protocol.py"),
    module!("seeds.py"),
    module!("server.py"),
    module!("session.py"),
    module!("target.py"),
    TRACE,
];
pub(crate) const PACKAGE: &str = "_tare_worker";
const START: &str = "import sys
if sys.version_info < (3, 11): sys.exit('tare needs Python 3.11 or later: name one with --python')
sys.path[:sys.path[:1] == ['']] = [sys.argv.pop()]
from _tare_worker import own_bytecode
own_bytecode.keep()
from _tare_worker.server import main
main(checks=sys.argv.pop() == 'true')";

/// The interpreter, and the worker's code unpacked for it.
pub(crate) struct Python {
    program: PathBuf,
    folder: TempDir,
    pub version: OnceCell<String>,
}

impl Python {
    pub fn new(program: &Path) -> Result<Self> {
        // Revisions run in other folders. Links stay, since a virtual environment's interpreter is one.
        let is_path = program.components().count() > 1;
        let program = if is_path {
            std::path::absolute(program).map_err(cannot("find --python"))?
        } else {
            program.into()
        };
        let folder = scratch()?;
        let package = folder.path().join(PACKAGE);
        let write = |(name, source): (&str, &str)| fs::write(package.join(name), source);
        fs::create_dir_all(package.join("suites"))
            .and_then(|()| MODULES.iter().copied().try_for_each(write))
            .map_err(cannot("unpack the worker"))?;
        Ok(Self { program, folder, version: OnceCell::new() })
    }

    /// Runs the `main` of one of the worker's modules, where nothing of the user's can be imported.
    pub fn script(&self, module: &str) -> Command {
        let start = format!(
            "import sys; sys.path.append(sys.argv.pop(1)); from {PACKAGE}.{module} import main; main()"
        );
        let mut command = Command::new(&self.program);
        command.args(["-I", "-S", "-c", &start]).arg(self.folder.path());
        command
    }
}

pub(crate) struct Interpreter<'a> {
    context: &'a Context<'a>,
    python: &'a Python,
    launcher: Launcher,
    /// What each worker is asked first.
    request: String,
    log: Log,
    worker: Option<Worker<'a>>,
}

impl<'a> Interpreter<'a> {
    pub fn new(
        context: &'a Context<'a>,
        python: &'a Python,
        launcher: Launcher,
        request: impl Request,
    ) -> Result<Self> {
        Ok(Self { context, python, launcher, request: request.encode(), log: Log::new()?, worker: None })
    }

    pub fn hang_up(&self) {
        self.worker.iter().for_each(Worker::hang_up);
    }

    pub fn receive(&mut self, limit: Option<Duration>) -> Result<Value> {
        let worker = self.worker.as_mut().ok_or_else(|| Error::failed("has no worker", ""))?;
        worker.receive(limit).map_err(|error| error.showing(self.log.tail()))
    }
}

impl Executor for Interpreter<'_> {
    fn start(&mut self, environment: &Environment, checks: bool) -> Result<()> {
        let mut command = self.launcher.command(&self.python.program, environment);
        command.args(["-c", START, &checks.to_string()]).arg(self.python.folder.path());
        command.stdout(Stdio::null()).stderr(self.log.stdio()?);
        let worker = Worker::spawn(self.context, command, |error| {
            let program = self.python.program.display();
            Error::Usage(format!("cannot run {program}: {error}; name an interpreter with --python"))
        })?;
        self.worker.insert(worker).send(&self.request);
        Ok(())
    }

    /// The reply to `Discover` will do for that to `Load`.
    fn ready(&mut self, limit: Option<Duration>) -> Result<()> {
        if self.worker.as_ref().is_none_or(|worker| worker.owes_reply) {
            let loaded = Load::decode(self.receive(limit)?)?;
            self.python.version.get_or_init(|| loaded.python);
        }
        Ok(())
    }

    fn ask(&mut self, request: &str, limit: Option<Duration>) -> Result<Value> {
        if let Some(worker) = &mut self.worker {
            worker.send(request);
        }
        self.receive(limit)
    }

    fn stop(&mut self) {
        if let Some(worker) = self.worker.take() {
            worker.dismiss();
        }
        self.context.end_strays();
    }
}
