//! Finds the benchmarks of pytest and asv, and has each tried once to see what it reaches.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use tare_core::model::suite::{Check, Status};

use super::pool::{Pool, Served};
use super::{Candidate, Project, Sides, inert, untimed};
use crate::callable::Host;
use crate::error::{Error, Result};
use crate::interpreter::Python;
use crate::protocol::{AfterTries, Discover, Discovered, Framework, Request, Try, Watched};

pub fn find<'a>(project: &Project<'a>, python: &'a Python, check: &mut Check) -> Result<Vec<Candidate<'a>>> {
    let [base, head] = [suites(project, 0)?, suites(project, 1)?];
    let mut candidates = Vec::new();
    for key in base.keys().chain(head.keys()).collect::<BTreeSet<_>>() {
        let pools = [0, 1].map(|side| {
            let paths = [&base, &head][side].get(key).into_iter().flatten().map(|path| text(path)).collect();
            let discover = Discover { framework: key.0, paths, changes: None, checks: false };
            let stage = project.revisions.stage(side);
            Rc::new(Pool { context: project.context, python, stage, discover, idle: Default::default() })
        });
        let [base, head] = [try_all(project, 0, &pools[0])?, try_all(project, 1, &pools[1])?];
        for (name, reason) in pair(base, head, check) {
            let sides = Sides::Python(Box::new(pools.each_ref().map(|pool| Served::new(pool, &name))));
            candidates.push(Candidate { name, reason, sides });
        }
    }
    Ok(candidates)
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// The paths to give each framework. asv has a suite for each of its configuration files.
fn suites(project: &Project, side: usize) -> Result<BTreeMap<(Framework, PathBuf), Vec<PathBuf>>> {
    let (root, mut files) = (&project.revisions.trees[side].root, project.files(side)?);
    files.retain(|file| file.extension().is_some_and(|ending| ending == "py"));
    let mut suites = BTreeMap::new();
    let is_configuration =
        |file: &PathBuf| file.ends_with("asv.conf.json") || file.ends_with("asv.conf.jsonc");
    for file in project.revisions.files(project.context, side)?.into_iter().filter(is_configuration) {
        let folder = file.with_file_name(benchmark_dir(&fs::read(&file).unwrap_or_default()));
        let folder = folder.canonicalize().unwrap_or(folder);
        let inside: Vec<_> = files.iter().filter(|file| file.starts_with(&folder)).cloned().collect();
        if !inside.is_empty() {
            let key = (Framework::Asv, file.strip_prefix(root).unwrap_or(&file).to_owned());
            suites.insert(key, [folder].into_iter().chain(inside).collect());
        }
    }
    files.retain(|file| fs::read(file).is_ok_and(|bytes| may_hold_tests(&String::from_utf8_lossy(&bytes))));
    suites.extend((!files.is_empty()).then_some(((Framework::Pytest, PathBuf::new()), files)));
    Ok(suites)
}

/// The worker looks closer. This spares other projects the need for pytest.
fn may_hold_tests(source: &str) -> bool {
    let takes_fixture = |definition: &str| {
        definition.split_once('(').is_some_and(|(_, rest)| {
            rest.split("):").next().is_some_and(|arguments| arguments.contains("benchmark"))
        })
    };
    source.contains("mark.benchmark")
        || ["def test", "def bench"].iter().any(|start| source.split(start).skip(1).any(takes_fixture))
}

/// The file is JSON with comments, and only this one setting is needed of it.
fn benchmark_dir(configuration: &[u8]) -> String {
    let text = String::from_utf8_lossy(configuration);
    let lines: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let setting = |text: String| Some(text.split_once("\"benchmark_dir\"")?.1.split('"').nth(1)?.to_owned());
    setting(lines.join(" ")).unwrap_or_else(|| "benchmarks".to_owned())
}

enum Outcome {
    /// With the change that it reaches.
    Ran(Option<String>),
    Skipped,
    Failed(String),
}

#[derive(Default)]
struct Tried {
    outcomes: Vec<(String, Outcome)>,
    broken: BTreeMap<String, String>,
}

fn try_all(project: &Project, side: usize, pool: &Pool) -> Result<Tried> {
    if pool.discover.paths.is_empty() {
        return Ok(Tried::default());
    }
    let (revisions, limit) = (project.revisions, project.job.timeout.map(|limit| limit * 3));
    let tree = &revisions.trees[side];
    let changes = Watched {
        root: text(&tree.root),
        other_root: text(&revisions.trees[1 - side].root),
        checkout: text(&revisions.checkout),
        files: project.changed.iter().map(|path| text(path)).collect(),
        are_inert: project.changed.iter().all(|path| inert::is_inert(path)),
    };
    let discover = Discover { changes: Some(changes), ..pool.discover.clone() };
    let start = || {
        let mut worker = pool.start(&discover, &Vec::new())?;
        let found = worker.receive(None).and_then(Discover::decode);
        Ok::<_, Error>((
            worker,
            found.map_err(|error| error.of(&format!("Finding the benchmarks of {}", tree.name)))?,
        ))
    };
    let (mut worker, Discovered { python, names, broken, may_be_reached }) = start()?;
    pool.python.version.get_or_init(|| python);
    let (mut tried, mut is_unseen) = (Tried { broken, ..Tried::default() }, false);
    for name in names.into_iter().filter(|name| project.job.names.has(name)) {
        if !may_be_reached && !project.job.all {
            tried.outcomes.push((name, Outcome::Ran(None)));
            continue;
        }
        project.context.observer.progress(&format!("trying {name} in {}", tree.name), None);
        let outcome = match worker.ask(&Try { name: name.clone() }.encode(), limit) {
            Ok(reply) => match Try::decode(reply) {
                Ok(reply) => reply.skipped.map_or(Outcome::Ran(None), |_| Outcome::Skipped),
                Err(error) => Outcome::Failed(error.of("It").to_string()),
            },
            Err(error @ Error::Failed { .. }) => {
                worker.stop();
                (worker, is_unseen) = (start()?.0, true);
                Outcome::Failed(error.of("It").to_string())
            }
            Err(error) => return Err(error),
        };
        tried.outcomes.push((name, outcome));
    }
    let mut reached = AfterTries::decode(worker.ask(&AfterTries {}.encode(), limit)?)?;
    worker.stop();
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
fn pair(base: Tried, head: Tried, check: &mut Check) -> Vec<(String, Option<String>)> {
    let mut earlier: BTreeMap<_, _> = base.outcomes.into_iter().collect();
    let mut pairs = Vec::new();
    for (name, outcome) in head.outcomes {
        match (earlier.remove(&name), outcome) {
            (_, Outcome::Skipped) => check.skipped.push(name),
            (_, Outcome::Failed(how)) => check.benchmarks.push(untimed(&name, Status::Failed, Some(how))),
            (Some(Outcome::Ran(before)), Outcome::Ran(now)) => pairs.push((name, now.or(before))),
            // A change that mends a benchmark must be able to pass.
            (Some(_), _) => check.benchmarks.push(untimed(
                &name,
                Status::New,
                Some("it does not run in the base".to_owned()),
            )),
            (None, _) => check.benchmarks.push(untimed(&name, Status::New, None)),
        }
    }
    let is_in_broken_file = |name: &str| head.broken.keys().any(|file| name.starts_with(file));
    let removed = earlier.keys().filter(|name| !is_in_broken_file(name));
    check.benchmarks.extend(removed.map(|name| untimed(name, Status::Removed, None)));
    check
        .benchmarks
        .extend(head.broken.iter().map(|(file, why)| untimed(file, Status::Failed, Some(why.clone()))));
    pairs
}
