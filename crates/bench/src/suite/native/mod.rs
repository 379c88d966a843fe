//! Pairs the benchmarks that compiled programs have in the two revisions, and accounts for all that have no pair.

mod cargo;
mod catch2;
mod criterion;
mod divan;
mod executables;
mod google;
mod harness;
mod listing;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use tare_core::model::suite::{Check, Status};

use super::{Candidate, Names, Project, Sides, inert, not_timed, paired, untimed};
use crate::error::Result;
use harness::Bench;
pub use harness::Harnessed;
use listing::{Entry, Listing, Outcome};

pub fn find<'a>(project: &Project<'a>, check: &mut Check) -> Result<Vec<Candidate<'a>>> {
    let programs = executables::list(project, check)?.into_iter().chain(cargo::list(project, check)?);
    let source = project.changed.iter().find(|path| inert::may_reach_compiled(path));
    let reason = source.map(|path| format!("it may use {}", path.display()));
    let mut candidates = Vec::new();
    for (program, listings) in programs {
        for (name, benches) in pair(&program, listings, &project.job.names, check) {
            let sides = Sides::Harnessed(Harnessed::pair(benches));
            candidates.push(Candidate { name, reason: reason.clone(), sides });
        }
    }
    Ok(candidates)
}

/// Each side's entries under their whole names. A name that either side has twice is told apart on both.
fn named<'a>(program: &str, sides: [Vec<Entry<'a>>; 2]) -> [Vec<(String, Entry<'a>)>; 2] {
    let mut shared = BTreeSet::new();
    for entries in &sides {
        let mut places = BTreeMap::new();
        for entry in entries {
            if *places.entry(&entry.name).or_insert(&entry.within) != &entry.within {
                shared.insert(entry.name.clone());
            }
        }
    }
    sides.map(|entries| {
        let mut counts = BTreeMap::new();
        let name = |entry: Entry<'a>| {
            let within = entry.within.iter().filter(|_| shared.contains(&entry.name));
            let path: Vec<&str> = within.chain([&entry.name]).map(String::as_str).collect();
            let name = format!("{program}::{}", path.join("/"));
            match *counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
                1 => (name, entry),
                count => (format!("{name} #{count}"), entry),
            }
        };
        entries.into_iter().map(name).collect()
    })
}

/// Lists in `check` the benchmarks that cannot be compared, and returns the others.
fn pair<'a>(
    program: &str,
    [base, head]: [Listing<'a>; 2],
    names: &Names,
    check: &mut Check,
) -> Vec<(String, [Rc<dyn Bench + 'a>; 2])> {
    let [earlier, later] = named(program, [base.entries, head.entries]);
    let mut earlier: BTreeMap<_, _> = earlier.into_iter().filter(|(name, _)| names.has(name)).collect();
    let mut pairs = Vec::new();
    for (name, entry) in later.into_iter().filter(|(name, _)| names.has(name)) {
        let gap = base.gaps.iter().find(|gap| gap.covers(&entry));
        let before = earlier.remove(&name).map(|entry| entry.outcome);
        let before =
            before.or(gap.map(|gap| gap.failure.clone().map_or(Outcome::Skipped(None), Outcome::Failed)));
        pairs.extend(paired(&name, before, entry.outcome, check).map(|benches| (name, benches)));
    }
    let mut left_out = head.left_out;
    for gap in head.gaps {
        let (lost, others): (BTreeMap<_, _>, _) =
            earlier.into_iter().partition(|(_, entry)| gap.covers(entry));
        earlier = others;
        let whole = gap.case.iter().fold(program.to_owned(), |program, case| format!("{program}::{case}"));
        let is_wanted = !gap.is_optional && (gap.case.is_none() || names.has(&whole));
        let rows = match (&gap.case, lost.is_empty()) {
            (_, true) => Vec::from_iter(is_wanted.then_some(whole)),
            (None, false) => vec![whole],
            (Some(_), false) => lost.into_keys().collect(),
        };
        match gap.failure {
            None => check.skipped.extend(rows),
            Some(how) if rows.is_empty() && gap.case.is_none() => left_out.push(how),
            how => {
                check.benchmarks.extend(rows.iter().map(|name| untimed(name, Status::Failed, how.clone())))
            }
        }
    }
    check.warnings.extend(left_out.iter().map(|what| not_timed(program, what)));
    check.benchmarks.extend(earlier.keys().map(|name| untimed(name, Status::Removed, None)));
    pairs
}
