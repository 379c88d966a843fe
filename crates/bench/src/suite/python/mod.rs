//! Finds the benchmarks of pytest and asv, and has each tried once to see what it reaches.

mod files;
mod pool;
mod repeats;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use tare_core::model::Note;
use tare_core::model::suite::{Check, Status};
use tare_core::wording::units::count;

use super::{Candidate, Project, Sides, inert, paired, untimed};
use crate::error::{Error, Result, caught};
use crate::worker::protocol::{AfterTries, Discover, Discovered, Request, Try, Watched};
use crate::worker::{Executor, Python, ask};
use files::Files;
pub use pool::{Pool, Served};
pub use repeats::prepare;

/// In one warning.
const MOST_NAMES: usize = 20;

pub fn find<'a>(project: &Project<'a>, python: &'a Python, check: &mut Check) -> Result<Vec<Candidate<'a>>> {
    let mut candidates = Vec::new();
    let mut left_out = BTreeMap::<String, Vec<String>>::new();
    for ((framework, _), [base, head]) in files::suites(project, python, &mut check.warnings)? {
        let try_side = |side: usize, Files { paths, options, left_out, failure }: Files| {
            let mut pool = Pool::new(project, side, python, framework, options)?;
            // A change that mends a suite must be able to pass.
            let mut tried = match (failure, try_all(project, side, &pool, paths)) {
                (Some(failure), _) if side == 0 => Tried::failed(failure),
                (Some(failure), _) => return Err(Error::Usage(failure)),
                (None, Err(error @ Error::Failed { .. })) if side == 0 => Tried::failed(error.to_string()),
                (None, outcome) => outcome?,
            };
            tried.left_out.extend(left_out);
            pool.discover.options = std::mem::take(&mut tried.options);
            Ok::<_, Error>((Rc::new(pool), tried))
        };
        let [(base_pool, base), (head_pool, head)] = [try_side(0, base)?, try_side(1, head)?];
        for (name, reason) in pair(&base, &head, check) {
            let sides = [(&base_pool, &base), (&head_pool, &head)];
            let sides = sides.map(|(pool, tried)| Served::new(pool, &name, tried.home(&name)));
            candidates.push(Candidate { name, reason, sides: Sides::Python(Box::new(sides)) });
        }
        // A file may hold benchmarks of any name.
        for (name, why) in head.left_out {
            if name.ends_with(".py") || project.job.names.has(&name) {
                left_out.entry(why).or_default().push(name);
            }
        }
    }
    let note = |(why, names)| Note::new("left_out", format!("Left out: {}. {why}", listed(names)));
    check.warnings.extend(left_out.into_iter().map(note));
    Ok(candidates)
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn listed(mut names: Vec<String>) -> String {
    let more = names.split_off(names.len().min(MOST_NAMES)).len();
    names.extend((more > 0).then(|| format!("and {} more", count(more as u64))));
    names.join(", ")
}

/// With the change that it reaches.
type Outcome = super::Outcome<Option<String>>;

#[derive(Default)]
struct Tried {
    outcomes: Vec<(String, Outcome)>,
    broken: BTreeMap<String, String>,
    /// The file or folder of each benchmark and of all that is broken, from the top of the repository.
    homes: BTreeMap<String, PathBuf>,
    left_out: BTreeMap<String, String>,
    options: Vec<String>,
}

impl Tried {
    /// Of a suite that could not be loaded at all.
    fn failed(how: String) -> Self {
        Self { broken: BTreeMap::from([(String::new(), how)]), ..Self::default() }
    }

    fn home(&self, name: &str) -> &Path {
        self.homes.get(name).map_or(Path::new(""), PathBuf::as_path)
    }

    /// Why a file could not be loaded.
    fn failure_of(&self, file: &Path) -> Option<&String> {
        self.broken.iter().find(|(name, _)| file.starts_with(self.home(name))).map(|(_, how)| how)
    }
}

fn try_all(project: &Project, side: usize, pool: &Pool, paths: Vec<String>) -> Result<Tried> {
    if paths.is_empty() {
        return Ok(Tried::default());
    }
    let (revisions, limit) = (project.revisions, project.job.timeout.map(|limit| limit * 3));
    let tree = &revisions.trees[side];
    let changes = Watched {
        root: text(&tree.root),
        other_root: text(&revisions.trees[1 - side].root),
        checkout: text(&revisions.checkout),
        files: project.changed.iter().map(|path| text(path)).collect(),
        inert: project.changed.iter().filter(|path| inert::is_inert(path)).map(|path| text(path)).collect(),
        wants_footprint: project.job.wants_footprints,
    };
    let discover = Discover { changes: Some(changes), paths, ..pool.discover.clone() };
    let start = || {
        let mut worker = pool.start(&discover, &Vec::new())?;
        let found = worker.receive(None).and_then(Discover::decode);
        Ok::<_, Error>((
            worker,
            found.map_err(|error| error.of(&format!("Finding the benchmarks of {}", tree.name)))?,
        ))
    };
    let (mut worker, Discovered { python, names, broken, homes, left_out, options, may_be_reached }) =
        start()?;
    pool.python.version.get_or_init(|| python);
    let from_top = |path: PathBuf| path.strip_prefix(&tree.root).unwrap_or(&path).to_owned();
    let homes = homes.into_iter().map(|(name, path)| (name, from_top(path))).collect();
    let (mut tried, mut is_unseen) =
        (Tried { outcomes: Vec::new(), broken, homes, left_out, options }, false);
    for name in names.into_iter().filter(|name| project.job.names.has(name)) {
        if !may_be_reached && !project.job.all {
            tried.outcomes.push((name, Outcome::Ran(None)));
            continue;
        }
        project.context.observer.progress(&format!("trying {name} in {}", tree.name), None);
        let outcome = match caught(worker.ask(&Try { name: name.clone() }.encode(), limit))? {
            Ok(reply) => match Try::decode(reply) {
                Ok(reply) => reply.skipped.map_or(Outcome::Ran(None), |why| Outcome::Skipped(Some(why))),
                Err(error) => Outcome::Failed(error.of("It").to_string()),
            },
            Err(error) => {
                worker.stop();
                (worker, is_unseen) = (start()?.0, true);
                Outcome::Failed(error.of("It").to_string())
            }
        };
        tried.outcomes.push((name, outcome));
    }
    let mut reached = ask(&mut worker, AfterTries {}, limit)?;
    worker.stop();
    if let Some(mut footprint) = reached.footprint.filter(|_| side == 1) {
        if is_unseen {
            footprint["facts"]["is_unseen\0"] = serde_json::Value::Null;
        }
        project.footprints.borrow_mut().push(footprint);
    }
    if let Some(path) = reached.foreign {
        return Err(Error::Usage(format!(
            "{} imported {path} in place of its own copy, so both sides would run the same code. Put the package's \
             folder on PYTHONPATH, or let --build install each revision's own copy",
            tree.name
        )));
    }
    for (name, outcome) in &mut tried.outcomes {
        if let Outcome::Ran(reason) = outcome {
            *reason = reached
                .reasons
                .remove(name)
                .or(is_unseen.then(|| "a crash lost the record of what it runs".to_owned()));
        }
    }
    Ok(tried)
}

/// Lists in `check` the benchmarks that cannot be compared, and returns the others with the change that each reaches.
fn pair(base: &Tried, head: &Tried, check: &mut Check) -> Vec<(String, Option<String>)> {
    let mut earlier: BTreeMap<_, _> = base.outcomes.iter().map(|(name, outcome)| (name, outcome)).collect();
    let has_run = head.outcomes.iter().any(|(_, outcome)| !matches!(outcome, Outcome::Skipped(_)));
    let (mut pairs, mut missed) = (Vec::new(), Vec::new());
    for (name, outcome) in &head.outcomes {
        let before = earlier.remove(name).cloned();
        if let Outcome::Skipped(Some(why)) = outcome
            && (!has_run || matches!(before, Some(Outcome::Ran(_))))
        {
            missed.push(format!("{name} ({why})"));
        }
        let before = before.or_else(|| base.failure_of(head.home(name)).cloned().map(Outcome::Failed));
        let reasons = paired(name, before, outcome.clone(), check);
        pairs.extend(reasons.map(|[before, now]| (name.clone(), now.or(before))));
    }
    if !missed.is_empty() {
        let why = if has_run {
            "Ran in the base, and is skipped now"
        } else {
            "Every benchmark of a suite is skipped"
        };
        check.warnings.push(Note::new("skipped", format!("{why}: {}.", listed(missed))));
    }
    let removed = earlier.keys().filter(|name| head.failure_of(base.home(name)).is_none());
    check.benchmarks.extend(removed.map(|name| untimed(name, Status::Removed, None)));
    check
        .benchmarks
        .extend(head.broken.iter().map(|(file, why)| untimed(file, Status::Failed, Some(why.clone()))));
    pairs
}
