//! Workers that are fresh interpreters, which need not have tare installed.

use std::cell::OnceCell;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use super::callable::Host;
use super::context::{Context, scratch};
use super::error::{Error, Result, cannot};
use super::process::{Log, Process, ending};
use super::side::Environment;
use super::stage::Stage;

macro_rules! module {
    ($name:literal) => {
        ($name, include_str!(concat!("../../../python/tare/", $name)))
    };
}

pub(crate) const TRACE: (&str, &str) = module!("_compare_trace.py");
const MODULES: [(&str, &str); 7] = [
    ("__init__.py", ""),
    module!("_compare_guards.py"),
    module!("_compare_lazy.py"),
    module!("_compare_output.py"),
    module!("_compare_target.py"),
    module!("_compare_worker.py"),
    TRACE,
];
pub(crate) const PACKAGE: &str = "_tare_worker";
const START: &str = "import sys
if sys.version_info < (3, 11): sys.exit('tare needs Python 3.11 or later: name one with --python')
sys.path[:sys.path[:1] == ['']] = [sys.argv.pop()]
from _tare_worker._compare_worker import main
main()";
/// How long a worker may take over its exit handlers.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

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
        fs::create_dir(&package)
            .and_then(|()| MODULES.into_iter().try_for_each(write))
            .map_err(cannot("unpack the worker"))?;
        Ok(Self { program, folder, version: OnceCell::new() })
    }
}

pub(crate) struct Interpreter<'a> {
    context: &'a Context<'a>,
    python: &'a Python,
    stage: Stage,
    /// The request that loads the callable.
    load: Value,
    log: Log,
    worker: Option<Worker<'a>>,
}

struct Worker<'a> {
    process: Process<'a>,
    channel: BufReader<UnixStream>,
    owes_reply: bool,
}

impl<'a> Interpreter<'a> {
    pub fn new(context: &'a Context<'a>, python: &'a Python, stage: Stage, load: Value) -> Result<Self> {
        Ok(Self { context, python, stage, load, log: Log::new()?, worker: None })
    }

    fn send(&mut self, request: &Value) {
        if let Some(worker) = &mut self.worker {
            worker.owes_reply = true;
            // A worker that has died is reported when its reply is due.
            let _ = worker.channel.get_mut().write_all(format!("{request}\n").as_bytes());
        }
    }

    fn receive(&mut self, limit: Option<Duration>) -> Result<Option<Value>> {
        let worker = self.worker.as_mut().ok_or_else(|| Error::failed("has no worker", ""))?;
        let channel = Some(worker.channel.get_ref().as_fd());
        let Some(is_readable) =
            worker.process.wait_for(channel, limit.map(|limit| Instant::now() + limit))?
        else {
            return Err(Error::timed_out(self.context.timeout, self.log.tail()));
        };
        let mut line = String::new();
        if is_readable
            && worker.channel.read_line(&mut line).is_ok()
            && let Ok(reply) = serde_json::from_str(&line)
        {
            worker.owes_reply = false;
            return Ok(Some(reply));
        }
        let exit = worker.process.wait(Some(Instant::now() + EXIT_PATIENCE))?;
        let cause = exit.map_or("closed the channel to tare".to_owned(), |exit| ending(exit.status));
        Err(Error::failed(format!("did not return: its interpreter {cause}"), self.log.tail()))
    }
}

impl Host for Interpreter<'_> {
    fn start(&mut self, environment: &Environment, checks: bool) -> Result<()> {
        let (ours, theirs) = UnixStream::pair().map_err(cannot("connect to a worker"))?;
        let mut command = self.stage.command(&self.python.program, environment);
        command.args(["-c", START]).arg(self.python.folder.path());
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(self.log.stdio()?);
        let process = Process::spawn(self.context, &mut command).map_err(|error| {
            let program = self.python.program.display();
            Error::Usage(format!("cannot run {program}: {error}; name an interpreter with --python"))
        })?;
        self.worker = Some(Worker { process, channel: BufReader::new(ours), owes_reply: false });
        let mut load = self.load.clone();
        load["checks"] = checks.into();
        self.send(&load);
        Ok(())
    }

    fn ready(&mut self, limit: Option<Duration>) -> Result<Option<Value>> {
        let reply = self.receive(limit)?;
        if let Some(version) = reply.as_ref().and_then(|reply| reply["python"].as_str()) {
            self.python.version.get_or_init(|| version.to_owned());
        }
        Ok(reply)
    }

    fn ask(&mut self, request: &Value, limit: Option<Duration>) -> Result<Option<Value>> {
        self.send(request);
        self.receive(limit)
    }

    fn stop(&mut self) {
        if let Some(worker) = self.worker.take().filter(|worker| !worker.owes_reply) {
            let _ = worker.channel.get_ref().shutdown(Shutdown::Both);
            worker.process.linger(EXIT_PATIENCE);
        }
        self.context.end_strays();
    }
}
