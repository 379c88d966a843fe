//! Catch2 2 and 3. A benchmark is a statement in a test case, so it is found only by running that, and never runs alone.
//!
//! Every process spends seconds on measuring the clock, so one run serves all benchmarks for a round.

mod cases;
mod report;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use report::{Case, Timing};

use super::harness::{Bench, Measured, Program, escaped, words};
use super::listing::{Entry, Gap, Listing, Outcome, failure};
use crate::error::{Error, Result, cannot};
use crate::launch::Environment;
use crate::process::{ending, scratch};
use crate::side::Recorded;

pub const OPTION: &str = "--benchmark-samples";
/// From 2.11.2 on.
const WARM_UP: &str = "--benchmark-warmup-time";

/// What a round may spend on samples: for the process, and for each benchmark.
const RUN_S: f64 = 0.3;
const BENCHMARK_S: f64 = 0.03;
/// Catch2 gives only their mean, so they are few enough that most rounds escape being preempted.
const SAMPLES: Range<f64> = 3.0..30.0;
/// Linux takes no argument above 128 KiB.
const LONGEST_SPEC: usize = 100_000;

/// A test case's name, and a place among its benchmarks.
type Key = (String, usize);

struct Runner<'a> {
    program: Program<'a>,
    has_warm_up: bool,
    /// For each test case, what one sample of each of its benchmarks costs.
    costs_s: BTreeMap<String, Vec<f64>>,
    /// Results that no round has taken yet.
    fresh: RefCell<BTreeMap<Key, std::result::Result<Measured, String>>>,
    /// The test cases whose results were asked for since the last run.
    asked: RefCell<BTreeSet<String>>,
}

struct Catch2<'a> {
    runner: Rc<Runner<'a>>,
    key: Key,
}

#[derive(Clone, Copy)]
struct Run<'r> {
    samples: f64,
    warm_up_ms: u32,
    /// Whether to note when each benchmark takes its samples, which would disturb a timed run.
    is_watched: bool,
    extra: &'r [(std::ffi::OsString, std::ffi::OsString)],
}

const TIMED: Run = Run { samples: SAMPLES.start, warm_up_ms: 10, is_watched: false, extra: &[] };

/// `sources` are the revision's files.
pub fn list<'a>(program: Program<'a>, help: &str, sources: &[PathBuf]) -> Result<Listing<'a>> {
    let listed = cases::list(&program, help, sources)?;
    let (costs_s, fresh, asked) = Default::default();
    let mut runner = Runner { program, has_warm_up: help.contains(WARM_UP), costs_s, fresh, asked };
    runner.program.announce("*");
    // A hidden test may be one that fails, or does harm.
    let names =
        listed.iter().filter(|(_, case)| !case.is_hidden || case.has_benchmarks).map(|(name, _)| &**name);
    let ran = runner.run(&names.collect::<Vec<_>>(), Run { warm_up_ms: 0, is_watched: true, ..TIMED })?;
    runner.costs_s = ran.iter().map(|(name, case)| (name.clone(), costs_s_of(case, TIMED.samples))).collect();
    runner.costs_s.retain(|_, costs_s| !costs_s.is_empty());
    runner.asked = RefCell::new(runner.costs_s.keys().cloned().collect());

    let (runner, mut listing) = (Rc::new(runner), Listing::default());
    for (name, about) in listed {
        let gap = |failure, is_optional| Gap { case: Some(name.clone()), failure, is_optional };
        let Some(case) = ran.get(&name) else {
            listing.gaps.push(gap(None, false));
            continue;
        };
        if case.failure.is_some() || case.is_skipped {
            listing.gaps.push(gap(case.failure.clone(), !about.has_benchmarks || !case.timings.is_empty()));
        }
        for (place, timing) in case.timings.iter().enumerate() {
            let bench = Catch2 { runner: Rc::clone(&runner), key: (name.clone(), place) };
            let outcome = case.result(timing).map_or_else(Outcome::Failed, |_| Outcome::Ran(Rc::new(bench)));
            let within = [&name].into_iter().chain(&timing.sections).cloned().collect();
            listing.entries.push(Entry { name: timing.name.clone(), within, outcome });
        }
    }
    if listing.entries.is_empty() {
        let remedy =
            "tag a hidden test case [!benchmark], and in Catch2 2 define CATCH_CONFIG_ENABLE_BENCHMARKING";
        if !ran.values().any(|case| case.failure.is_some() || case.is_skipped) {
            return Err(Error::failed(format!("ran no BENCHMARK: {remedy}"), ""));
        }
        listing
            .left_out
            .push("Any benchmarks that it has, since its test cases failed or were skipped.".to_owned());
    }
    Ok(listing)
}

/// With the set-up that a `BENCHMARK_ADVANCED` makes for each, which Catch2's figures leave out.
fn costs_s_of(case: &Case, samples: f64) -> Vec<f64> {
    let cost_s = |timing: &Timing| {
        let watched = timing.sampled.as_ref().and_then(|span| span.end.duration_since(span.start).ok());
        let measured_s = timing.measured.map_or(0.0, |measured| measured.call_s * measured.calls as f64);
        measured_s.max(watched.unwrap_or_default().as_secs_f64()) / samples
    };
    case.timings.iter().map(cost_s).collect()
}

impl Runner<'_> {
    /// Has a result for each test case, since those after a crash are run again.
    fn run(&self, names: &[&str], run: Run) -> Result<BTreeMap<String, Case>> {
        // Quotes leave only these characters their meaning. A `*` at either end may match more cases.
        let spec: Vec<_> = names.iter().map(|name| format!("\"{}\"", escaped(name, "\\\","))).collect();
        let (spec, mut cases) = (spec.join(","), BTreeMap::new());
        if !names.is_empty() && (spec.len() < LONGEST_SPEC || names.len() == 1) {
            match (self.run_once(spec, run), names) {
                (Ok(ran), _) => cases = ran,
                (Err(error), [name]) => _ = cases.insert(name.to_string(), Case::failed(failure(error)?)),
                (Err(error), _) => _ = failure(error)?,
            }
        }
        cases.retain(|name, _| names.contains(&&**name));
        let missing: Vec<&str> = names.iter().copied().filter(|name| !cases.contains_key(*name)).collect();
        if let ([name], [_]) = (names, &*missing) {
            cases.insert(name.to_string(), Case::failed("It could not be chosen by its name".to_owned()));
        } else {
            for half in missing.chunks(missing.len().div_ceil(2).max(1)) {
                cases.extend(self.run(half, run)?);
            }
        }
        Ok(cases)
    }

    fn run_once(&self, spec: String, run: Run) -> Result<BTreeMap<String, Case>> {
        let folder = scratch()?;
        let file = folder.path().join("report.xml");
        // Both revisions must generate the same random values.
        let mut words = words(&format!(
            "--reporter xml --order decl --rng-seed 1 --benchmark-no-analysis {OPTION} {}",
            run.samples as u64
        ));
        words.extend([spec, "--out".to_owned(), file.display().to_string()]);
        words.extend(
            [WARM_UP.to_owned(), run.warm_up_ms.to_string()].into_iter().filter(|_| self.has_warm_up),
        );
        let attempt = || self.program.attempt(&words, &run.extra.to_vec());
        let (ran, spans) = match run.is_watched {
            true => report::watch(&file, attempt).map_err(cannot("make a temporary file"))?,
            false => (attempt(), Vec::new()),
        };
        let (ran, written) = (ran?, fs::read(&file).unwrap_or_default());
        report::read(&written, &spans).ok_or_else(|| {
            Error::failed(format!("{} with its report unfinished", ending(ran.status)), ran.stderr)
        })
    }

    /// Runs the test cases of all benchmarks that are still being measured.
    fn refresh(&self, asked: BTreeSet<String>) -> Result<()> {
        let costs_s: Vec<f64> =
            asked.iter().filter_map(|name| self.costs_s.get(name)).flatten().copied().collect();
        let samples = (RUN_S + BENCHMARK_S * costs_s.len() as f64) / costs_s.iter().sum::<f64>();
        let names: Vec<&str> = asked.iter().map(String::as_str).collect();
        for (name, case) in
            self.run(&names, Run { samples: samples.clamp(SAMPLES.start, SAMPLES.end), ..TIMED })?
        {
            let missing = || Err(case.failure.clone().unwrap_or("It was not reached".to_owned()));
            for place in 0..self.costs_s.get(&name).map_or(0, Vec::len) {
                let result = case.timings.get(place).map_or_else(missing, |timing| case.result(timing));
                self.fresh.borrow_mut().insert((name.clone(), place), result);
            }
        }
        Ok(())
    }
}

impl Bench for Catch2<'_> {
    fn time(&self, _: usize) -> Result<Measured> {
        let (runner, case) = (&self.runner, &self.key.0);
        if !runner.fresh.borrow().contains_key(&self.key) {
            runner.refresh(runner.asked.take().into_iter().chain([case.clone()]).collect())?;
        }
        runner.asked.borrow_mut().insert(case.clone());
        let result = runner.fresh.borrow_mut().remove(&self.key);
        result.unwrap_or(Err(String::new())).map_err(|how| Error::failed("failed in a later run:", how))
    }

    /// The others of its test case take as many samples, and their time is limited too.
    fn profile(&self, recorder: &Environment, seconds: u64) -> Result<Recorded> {
        let ((name, place), seconds) = (&self.key, seconds as f64);
        let (mut costs_s, mut samples, mut sampled) = (self.runner.costs_s[name].clone(), 0.0, None);
        // The costs are known only roughly until many samples were taken.
        while let Some(own_s) = costs_s.get(*place) {
            let fitting = (seconds / own_s).min(5.0 * seconds / costs_s.iter().sum::<f64>());
            let fitting = fitting.clamp(SAMPLES.start, 1e5).floor();
            if fitting < 3.0 * samples {
                break;
            }
            samples = fitting;
            let run = Run { samples, is_watched: true, extra: recorder, ..TIMED };
            let case = self.runner.run(&[name], run)?.remove(name).unwrap_or_default();
            sampled = case.timings.get(*place).and_then(|timing| timing.sampled.clone());
            costs_s = costs_s_of(&case, samples);
        }
        sampled.map(Some).ok_or_else(|| Error::failed("did not run while it was profiled", ""))
    }
}
