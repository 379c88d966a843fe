//! A side that is one benchmark of a compiled harness. Each round is a brief run of it, and takes the harness's own times.

use std::fs;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::rc::Rc;
use std::time::Instant;

use tare_core::model::comparison::Batch;

use crate::error::{Error, Result};
use crate::launch::{Environment, Launcher};
use crate::process::{Context, Log, Process, ending};
use crate::side::{Recorded, Side, Timed};
use crate::suite::{Names, Project};

/// One revision's build of a program with benchmarks.
pub struct Program<'a> {
    context: &'a Context<'a>,
    names: &'a Names,
    pub launcher: Launcher,
    pub path: PathBuf,
    /// What the names of its benchmarks begin with.
    name: String,
    pub revision: String,
}

pub struct Ran {
    pub status: ExitStatus,
    pub stdout: String,
    /// Only its end.
    pub stderr: String,
}

impl<'a> Program<'a> {
    pub fn new(project: &Project<'a>, side: usize, name: String, path: PathBuf) -> Self {
        let (launcher, revision) =
            (project.revisions.launcher(side), project.revisions.trees[side].name.clone());
        Self { context: project.context, names: &project.job.names, launcher, path, name, revision }
    }

    /// Whether a benchmark may be wanted whose name begins so.
    pub fn wants(&self, start: &str) -> bool {
        self.names.may_have(&format!("{}::{start}", self.name))
    }

    /// Runs it, whatever its exit status.
    pub fn attempt(&self, words: &[String], extra: &Environment) -> Result<Ran> {
        let (stdout, stderr) = (Log::new()?, Log::new()?);
        let mut command = self.launcher.command(&self.path, extra);
        command.args(words).stdin(Stdio::null()).stderr(stderr.stdio()?).stdout(stdout.stdio()?);
        let mut process = Process::spawn(self.context, &mut command)
            .map_err(|error| Error::failed(format!("could not be started: {error}"), ""))?;
        let deadline = self.context.timeout.map(|limit| Instant::now() + limit * 3);
        let exit = process.wait(deadline)?.ok_or_else(|| self.context.timed_out(stderr.tail()))?;
        Ok(Ran {
            status: exit.status,
            stdout: String::from_utf8_lossy(&stdout.into_bytes()?).into_owned(),
            stderr: stderr.tail(),
        })
    }

    pub fn run(&self, words: &[String], extra: &Environment) -> Result<Ran> {
        match self.attempt(words, extra)? {
            ran if ran.status.success() => Ok(ran),
            ran => Err(Error::failed(ending(ran.status), ran.stderr)),
        }
    }

    /// Whether its file holds each text. A harness is known by those that it cannot do without.
    pub fn holds<const N: usize>(&self, marks: [&str; N]) -> [bool; N] {
        let bytes = fs::read(&self.path).unwrap_or_default();
        marks.map(|mark| memchr::memmem::find(&bytes, mark.as_bytes()).is_some())
    }

    pub fn announce(&self, benchmark: &str) {
        self.context
            .observer
            .progress(&format!("trying {}::{benchmark} in {}", self.name, self.revision), None);
    }
}

/// Options that hold no spaces of their own.
pub fn words(options: &str) -> Vec<String> {
    options.split(' ').map(str::to_owned).collect()
}

/// A regular expression's text for `literal`, in a dialect with these special characters.
pub fn escaped(literal: &str, special: &str) -> String {
    literal.chars().flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c])).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measured {
    pub calls: u64,
    pub call_s: f64,
}

/// A benchmark that has run once.
pub trait Bench {
    /// Of a harness's ways to time, the first that suits it. Both sides take the later of theirs.
    fn method(&self) -> usize {
        0
    }

    fn time(&self, method: usize) -> Result<Measured>;

    /// Runs it for about this long.
    fn profile(&self, recorder: &Environment, seconds: u64) -> Result<Recorded>;
}

pub struct Harnessed<'a> {
    bench: Rc<dyn Bench + 'a>,
    method: usize,
}

impl<'a> Harnessed<'a> {
    pub fn pair(benches: [Rc<dyn Bench + 'a>; 2]) -> [Self; 2] {
        let method = benches[0].method().max(benches[1].method());
        benches.map(|bench| Self { bench, method })
    }
}

impl Side for Harnessed<'_> {
    fn time(&mut self, _: u64) -> Result<Timed> {
        let Measured { calls, call_s } = self.bench.time(self.method)?;
        let calls = calls.clamp(1, u32::MAX.into());
        let batch = Batch { calls, wall_s: (call_s * calls as f64).max(1e-12), ..Batch::default() };
        Ok(Timed { batch, ..Timed::default() })
    }

    /// For about this many seconds, since a harness takes no number of calls.
    fn record(&mut self, recorder: &Environment, seconds: u64) -> Result<Recorded> {
        self.bench.profile(recorder, seconds)
    }
}
