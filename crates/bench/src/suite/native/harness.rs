//! A side that is one benchmark of a compiled harness. Each round is a brief run of it, and takes the harness's own times.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::rc::Rc;
use std::time::{Instant, SystemTime};

use tare_core::model::comparison::Batch;
use tare_core::model::resource::Resources;

use crate::error::{Error, Result};
use crate::launch::{Environment, Launcher};
use crate::process::{Context, Log, Process, ending};
use crate::side::{Capture, Caveats, DryRun, Side, Timed};

/// One revision's build of a program with benchmarks.
pub struct Program<'a> {
    pub context: &'a Context<'a>,
    pub launcher: Launcher,
    pub path: PathBuf,
    /// What the names of its benchmarks begin with.
    pub name: String,
    pub revision: String,
}

pub struct Ran {
    pub status: ExitStatus,
    pub stdout: String,
    /// Only its end.
    pub stderr: String,
}

impl Program<'_> {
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

    /// Runs it for about this long. Says when that was, if the program also ran others.
    fn profile(&self, recorder: &Environment, seconds: u64) -> Result<Option<Range<SystemTime>>>;
}

#[derive(Clone)]
pub struct Harnessed<'a> {
    bench: Rc<dyn Bench + 'a>,
    method: usize,
    recorded: Option<Range<SystemTime>>,
}

impl<'a> Harnessed<'a> {
    pub fn pair(benches: [Rc<dyn Bench + 'a>; 2]) -> [Self; 2] {
        let method = benches[0].method().max(benches[1].method());
        benches.map(|bench| Self { bench, method, recorded: None })
    }
}

impl Side for Harnessed<'_> {
    fn dry_run(&mut self, _: &Environment) -> Result<DryRun> {
        Ok(DryRun::default())
    }

    /// The harnesses drop what a benchmark returns.
    fn capture(&mut self, _: &Path) -> Result<Vec<Capture>> {
        Ok(Vec::new())
    }

    fn time(&mut self, _: u64) -> Result<Timed> {
        let Measured { calls, call_s } = self.bench.time(self.method)?;
        let calls = calls.clamp(1, u32::MAX.into());
        let batch = Batch { calls, wall_s: (call_s * calls as f64).max(1e-12), ..Batch::default() };
        Ok(Timed { batch, ..Timed::default() })
    }

    fn count(&mut self) -> Result<Resources> {
        Ok(Resources::default())
    }

    /// For about this many seconds, since a harness takes no number of calls.
    fn record(&mut self, recorder: &Environment, seconds: u64) -> Result<()> {
        self.recorded = self.bench.profile(recorder, seconds)?;
        Ok(())
    }

    fn recorded(&self) -> Option<Range<SystemTime>> {
        self.recorded.clone()
    }

    fn caveats(&self) -> Caveats {
        Caveats::default()
    }
}
