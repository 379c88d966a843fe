//! A side that is one bench of a Rust harness. Each round is a brief run of it, and takes the harness's own times.

use std::fs;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::Instant;

use tare_core::model::comparison::{Batch, Resources};

use super::{criterion, divan};
use crate::context::{Context, scratch};
use crate::error::{Error, Result, cannot};
use crate::process::{Log, Process, ending};
use crate::side::{Capture, Caveats, Environment, Side, Survey, Timed};
use crate::stage::Stage;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Harness {
    Criterion,
    Divan,
}

impl Harness {
    /// By the variables that each one reads.
    pub fn of(executable: &Path) -> Option<Self> {
        let bytes = fs::read(executable).ok()?;
        let marks = [(Self::Criterion, "CRITERION_DEBUG"), (Self::Divan, "DIVAN_MAX_TIME")];
        marks
            .into_iter()
            .find(|(_, mark)| memchr::memmem::find(&bytes, mark.as_bytes()).is_some())
            .map(|(harness, _)| harness)
    }

    /// divan's ids begin with the name of their target.
    pub fn short(self, id: &str) -> &str {
        id.split_once("::").filter(|_| self == Self::Divan).map_or(id, |(_, rest)| rest)
    }
}

fn run(context: &Context, command: &mut Command, deadline: Option<Instant>) -> Result<String> {
    let (log, mut file) = (Log::new()?, tempfile::tempfile().map_err(cannot("make a temporary file"))?);
    command
        .stdin(Stdio::null())
        .stderr(log.stdio()?)
        .stdout(file.try_clone().map_err(cannot("make a temporary file"))?);
    let mut process = Process::spawn(context, command)
        .map_err(|error| Error::failed(format!("could not be started: {error}"), ""))?;
    let exit = process.wait(deadline)?.ok_or_else(|| context.timed_out(log.tail()))?;
    if !exit.status.success() {
        return Err(Error::failed(ending(exit.status), log.tail()));
    }
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map_err(cannot("read a program's output"))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub struct Binary<'a> {
    context: &'a Context<'a>,
    stage: Stage,
    harness: Harness,
    path: PathBuf,
    /// Cargo runs a bench in its package's folder.
    folder: PathBuf,
    help: String,
}

impl<'a> Binary<'a> {
    pub fn new(
        context: &'a Context<'a>,
        stage: Stage,
        harness: Harness,
        path: PathBuf,
        folder: PathBuf,
    ) -> Result<Self> {
        let binary = Self { context, stage, harness, path, folder, help: String::new() };
        Ok(Self { help: binary.run(&["--help".to_owned()], &Vec::new())?, ..binary })
    }

    fn run(&self, words: &[String], extra: &Environment) -> Result<String> {
        let mut command = self.stage.command(&self.path, extra);
        command.args(words).current_dir(&self.folder).env("CARGO_MANIFEST_DIR", &self.folder);
        run(self.context, &mut command, self.context.timeout.map(|limit| Instant::now() + limit * 3))
    }

    pub fn list(&self) -> Result<Vec<String>> {
        let home = scratch()?;
        let ids = match self.harness {
            Harness::Criterion => self
                .run(&criterion::listing(), &criterion::environment(home.path()))
                .map(|text| criterion::ids(&text)),
            Harness::Divan => self.run(&divan::listing(), &Vec::new()).map(|text| divan::ids(&text)),
        };
        ids.map_err(|error| error.of(&format!("Listing the benches of {}", self.path.display())))
    }
}

#[derive(Clone)]
pub struct Harnessed<'a> {
    binary: Rc<Binary<'a>>,
    id: String,
}

impl<'a> Harnessed<'a> {
    pub fn new(binary: &Rc<Binary<'a>>, id: String) -> Self {
        Self { binary: Rc::clone(binary), id }
    }
}

impl Side for Harnessed<'_> {
    fn survey(&mut self, _: &Environment) -> Result<Survey> {
        Ok(Survey::default())
    }

    /// Both harnesses drop what a bench returns.
    fn capture(&mut self, _: &Path) -> Result<Vec<Capture>> {
        Ok(Vec::new())
    }

    fn time(&mut self, _: u64) -> Result<Timed> {
        let (binary, home) = (&self.binary, scratch()?);
        let measured = match binary.harness {
            Harness::Criterion => {
                binary
                    .run(&criterion::timing(&self.id, &binary.help), &criterion::environment(home.path()))?;
                criterion::measured(home.path())
            }
            Harness::Divan => divan::measured(&binary.run(&divan::timing(&self.id), &Vec::new())?, &self.id),
        };
        let (calls, call_s) = measured.ok_or_else(|| {
            Error::failed("reported no time; tare reads criterion from 0.3 and divan from 0.1.11 on", "")
        })?;
        let calls = calls.clamp(1, u32::MAX.into());
        let batch = Batch { calls, wall_s: (call_s * calls as f64).max(1e-12), ..Batch::default() };
        Ok(Timed { batch, ..Timed::default() })
    }

    fn count(&mut self) -> Result<Resources> {
        Ok(Resources::default())
    }

    /// For about this many seconds, since a harness takes no number of calls.
    fn record(&mut self, recorder: &Environment, seconds: u64) -> Result<()> {
        let (binary, home) = (&self.binary, scratch()?);
        let words = match binary.harness {
            Harness::Criterion => criterion::profiling(&self.id, seconds),
            Harness::Divan => divan::profiling(&self.id, seconds),
        };
        binary.run(&words, &[recorder.clone(), criterion::environment(home.path())].concat()).map(drop)
    }

    fn caveats(&self) -> Caveats {
        Caveats::default()
    }
}
