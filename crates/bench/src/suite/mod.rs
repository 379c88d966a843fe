//! `tare check`: runs the benchmarks that a project has, in two revisions.
//!
//! `python` and `native` find them, and say which a change reaches. `timing` measures those, one round of each in turn.

pub(crate) mod inert;
mod native;
mod python;
mod timing;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use tare_core::model::Note;
use tare_core::model::comparison::Variant;
use tare_core::model::suite::{Benchmark, Check, Status};
use tare_core::secrets::mask;

use crate::error::{Error, Result};
use crate::machine;
use crate::measure::Settings;
use crate::process::{Context, Observer};
use crate::revisions::{Changes, Revisions, WORKING_TREE};
use crate::worker::Python;
use native::Harnessed;
use python::Served;

/// All that one `tare check` was asked to do.
#[derive(Clone, Debug)]
pub struct CheckJob {
    pub settings: Settings,
    /// The working tree is compared with its merge base with this, or else with the default branch. A commit is
    /// compared with this itself.
    pub base: Option<String>,
    /// A commit, or `.` for the working tree.
    pub head: String,
    pub paths: Vec<PathBuf>,
    pub names: Names,
    /// Time the unaffected benchmarks too.
    pub all: bool,
    /// Whether a change is measured again before it counts.
    pub confirms: bool,
    /// Whether each Python benchmark is tried, and what it uses is returned, whatever changed.
    pub wants_footprints: bool,
    pub build: Option<String>,
    /// Programs of Google Benchmark and Catch2, as the user named them.
    pub executables: Vec<PathBuf>,
    pub python: PathBuf,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug)]
pub enum Names {
    Containing(String),
    Exactly(String),
    /// By [`Names::label`].
    Labelled(BTreeSet<String>),
}

impl Names {
    pub(crate) fn has(&self, name: &str) -> bool {
        match self {
            Self::Containing(text) => name.contains(text),
            Self::Exactly(text) => name == text,
            Self::Labelled(labels) => labels.contains(&Self::label(name)),
        }
    }

    /// Whether it may have a name that begins so. A benchmark's first run may add its threads or a number.
    fn may_have(&self, start: &str) -> bool {
        match self {
            Self::Containing(_) => self.has(start),
            Self::Exactly(name) => name.starts_with(start),
            Self::Labelled(labels) => self.has(start) || labels.iter().any(|label| label.starts_with(start)),
        }
    }

    /// A name without its secrets, which is still told apart from the others.
    pub(crate) fn label(name: &str) -> String {
        match mask(name) {
            masked if masked == name => name.to_owned(),
            masked => format!("{masked} #{:.4}", blake3::hash(name.as_bytes()).to_hex()),
        }
    }

    pub(crate) fn not_found(&self) -> Error {
        Error::Usage(match self {
                Self::Containing(text) if text.is_empty() => "no benchmarks were found here. tare check runs the tests of \
                    pytest-benchmark and pytest-codspeed, asv's time_ benchmarks, and criterion and divan benches, in files that git does not ignore. \
                    Name a program of Google Benchmark or Catch2 with --executable".to_owned(),
                Self::Containing(text) => format!("no benchmark has `{text}` in its name: `tare check --format json` lists them"),
                Self::Exactly(text) => format!("there is no benchmark `{text}`: `tare check --format json` lists them"),
            Self::Labelled(_) => "the benchmarks are gone".to_owned(),
})
    }
}

/// What the finders work from.
struct Project<'a> {
    job: &'a CheckJob,
    context: &'a Context<'a>,
    revisions: &'a Revisions,
    /// From the top of the repository.
    changed: Vec<PathBuf>,
    /// How `--build` failed in the base, which then has no benchmarks.
    unbuilt: Option<String>,
    /// Those of the head's Python suites, if they are wanted.
    footprints: RefCell<Vec<Value>>,
}

/// A benchmark that both revisions have.
struct Candidate<'a> {
    name: String,
    /// The change that it reaches.
    reason: Option<String>,
    sides: Sides<'a>,
}

enum Sides<'a> {
    Python(Box<[Served<'a>; 2]>),
    Harnessed([Harnessed<'a>; 2]),
}

/// What the first run of a benchmark gave.
#[derive(Clone)]
pub enum Outcome<T> {
    Ran(T),
    /// With any reason.
    Skipped(Option<String>),
    Failed(String),
}

/// What the runs of both revisions gave. A benchmark that cannot be compared is listed in `check` instead.
fn paired<T>(name: &str, before: Option<Outcome<T>>, now: Outcome<T>, check: &mut Check) -> Option<[T; 2]> {
    let (status, detail) = match (before, now) {
        (Some(Outcome::Ran(before)), Outcome::Ran(now)) => return Some([before, now]),
        (_, Outcome::Skipped(_)) => {
            check.skipped.push(name.to_owned());
            return None;
        }
        (_, Outcome::Failed(how)) => (Status::Failed, Some(how)),
        // A change that mends a benchmark must be able to pass.
        (Some(Outcome::Failed(how)), _) => (Status::New, Some(how)),
        (Some(Outcome::Skipped(Some(why))), _) => (Status::New, Some(format!("It is skipped: {why}"))),
        (Some(Outcome::Skipped(None)), _) => (Status::New, Some("It was skipped".to_owned())),
        (None, _) => (Status::New, None),
    };
    check.benchmarks.push(untimed(name, status, detail));
    None
}

impl Project<'_> {
    fn variant(&self, side: usize, name: &str) -> Variant {
        let tree = &self.revisions.trees[side];
        let (revision, command) = (Some(tree.revision.clone()), name.to_owned());
        Variant { name: format!("{name} at {}", tree.name), command, revision, ..Variant::default() }
    }

    /// A base that did not build has none to run.
    fn all_files(&self, side: usize) -> Result<Vec<PathBuf>> {
        if side == 0 && self.unbuilt.is_some() {
            Ok(Vec::new())
        } else {
            self.revisions.files(self.context, side)
        }
    }

    /// A side's files under the paths that were given, or else under the current folder.
    fn files(&self, side: usize) -> Result<Vec<PathBuf>> {
        let here = [PathBuf::from(".")];
        let wanted = if self.job.paths.is_empty() { &here } else { &self.job.paths[..] };
        let wanted: Vec<_> = wanted.iter().map(|path| self.revisions.counterpart(side, path)).collect();
        let mut files = self.all_files(side)?;
        files.retain(|file| wanted.iter().any(|path| file.starts_with(path)));
        Ok(files)
    }
}

fn untimed(name: &str, status: Status, detail: Option<String>) -> Benchmark {
    Benchmark { name: name.to_owned(), status, detail, ..Benchmark::default() }
}

fn not_timed(what: &str, why: &str) -> Note {
    Note::new("not_timed", format!("Left out of {what}: {why}"))
}

impl CheckJob {
    /// Returns what was found out, also where it then failed or was interrupted.
    ///
    /// The process must have no children of its own: it takes in all orphans, and ends them.
    pub fn run(&self, observer: &dyn Observer) -> (Check, Result<()>) {
        let (started_unix_s, machine) = machine::begin();
        let gate = self.settings.rule.gate.unwrap_or_default();
        let mut check = Check { started_unix_s, machine, gate, ..Check::default() };
        let outcome =
            Context::with_all_children(observer, self.timeout, |context| self.fill(context, &mut check));
        machine::finish(&mut check.machine);
        check.partial = outcome.is_err();
        let ratio = |row: &Benchmark| row.ratio().map_or(0.0, |ratio| ratio.typical);
        check.benchmarks.sort_by(|left, right| {
            let by_status = (left.status, !left.fails_gate).cmp(&(right.status, !right.fails_gate));
            by_status.then(ratio(right).total_cmp(&ratio(left)))
        });
        (check, outcome)
    }

    /// Returns how the base failed. A check still has a report to give then, while a search skips the commit.
    fn build(&self, context: &Context, revisions: &Revisions) -> Result<Option<String>> {
        let Some(script) = &self.build else { return Ok(None) };
        let unbuilt = match revisions.build_side(context, 0, script, &[]) {
            Err(error @ Error::Failed { .. }) if self.head == WORKING_TREE => Some(error.to_string()),
            other => other.map(|()| None)?,
        };
        revisions.build_side(context, 1, script, &[]).map(|()| unbuilt)
    }

    pub(crate) fn check_paths(&self) -> Result<()> {
        if let Some(path) = self.paths.iter().find(|path| !path.exists()) {
            return Err(Error::Usage(format!(
                "there is no {}: name a file or folder with benchmarks",
                path.display()
            )));
        }
        Ok(())
    }

    fn fill(&self, context: &Context, check: &mut Check) -> Result<()> {
        self.check_paths()?;
        let base = match &self.base {
            Some(base) if self.head != WORKING_TREE => base.clone(),
            given => Revisions::merge_base(context, given.as_deref())?,
        };
        let revisions = Revisions::check_out(context, [&base, &self.head])?;
        check.base = match &self.base {
            Some(given) if *given != base => format!("{base}, the merge base with {given}"),
            _ => revisions.trees[0].name.clone(),
        };
        (check.base_commit, check.head_commit) =
            (revisions.commit(context, 0)?, revisions.commit(context, 1)?);
        check.uncommitted_changes = Some(revisions.has_uncommitted_changes(context, 1)?);
        self.compare(context, &revisions, check)?;
        if check.benchmarks.is_empty() && check.skipped.is_empty() {
            check.warnings.iter().for_each(|warning| context.observer.say(&warning.message));
            return Err(self.names.not_found());
        }
        Ok(())
    }

    /// Builds the two revisions, and adds a row for each of their benchmarks. Returns the footprints.
    pub(crate) fn compare(
        &self,
        context: &Context,
        revisions: &Revisions,
        check: &mut Check,
    ) -> Result<Vec<Value>> {
        let project = Project {
            job: self,
            context,
            changed: Changes::paths(context, revisions)?,
            unbuilt: self.build(context, revisions)?,
            revisions,
            footprints: RefCell::default(),
        };

        let interpreter = Python::new(&self.python)?;
        let mut candidates = python::find(&project, &interpreter, check)?;
        candidates.extend(native::find(&project, check)?);
        if let Some(how) = &project.unbuilt {
            let new = check.benchmarks.iter_mut().filter(|row| row.status == Status::New);
            new.for_each(|row| row.detail = Some(how.clone()));
        }
        check.machine.python = interpreter.version.get().cloned();
        let untraced = project.changed.iter().find(|path| inert::is_untraced(path));
        let untraced = untraced.filter(|_| !candidates.is_empty()).map(|path| path.display().to_string());
        let (mut timed, unaffected): (Vec<_>, Vec<_>) = candidates
            .into_iter()
            .partition(|candidate| self.all || untraced.is_some() || candidate.reason.is_some());
        check.untraced = untraced;
        python::prepare(&project, &mut timed, check)?;
        let has_python = timed.iter().any(|candidate| matches!(candidate.sides, Sides::Python(_)));
        if let Some(path) =
            project.changed.iter().find(|path| has_python && self.build.is_none() && inert::is_compiled(path))
        {
            let message = format!(
                "{} changed, and nothing compiles it, so the Python benchmarks cannot show its effect. Give --build a command \
                 that builds in place.",
                path.display()
            );
            check.warnings.push(Note::new("not_built", message));
        }
        check
            .benchmarks
            .extend(unaffected.iter().map(|candidate| untimed(&candidate.name, Status::Unaffected, None)));
        timing::measure(&project, timed, check)?;
        Ok(project.footprints.take())
    }
}
