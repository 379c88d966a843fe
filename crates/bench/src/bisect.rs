//! `tare bisect`: finds the commit that made something slower.

use std::ops::Range;

use tare_core::model::comparison::{Comparison, Output, Verdict};
use tare_core::model::suite::{Bisection, Commit, Status, Step};

use crate::error::{Error, Result, caught};
use crate::job::Job;
use crate::machine;
use crate::measure::Settings;
use crate::output::Tolerance;
use crate::process::{Context, Observer};
use crate::revisions::Revisions;
use crate::suite::CheckJob;

/// What is measured. Its revisions and the details of its settings are the search's to fill in.
pub enum Subject {
    Variant(Box<Job>),
    Benchmark(Box<CheckJob>),
}

pub struct Search {
    pub subject: Subject,
    pub good: String,
    pub bad: String,
}

/// How much longer the second attempt at an undecided comparison may take.
const PATIENCE: f64 = 3.0;

impl Search {
    /// Returns the steps that were made, also where a later one failed.
    pub fn run(&self, observer: &dyn Observer) -> (Bisection, Result<()>) {
        let (started_unix_s, machine) = machine::begin();
        let mut result = Bisection { started_unix_s, machine, ..Bisection::default() };
        let outcome = self.search(observer, &mut result);
        result.partial = outcome.is_err();
        if result.partial {
            result.reason = Some("The search was cut short.".to_owned());
        }
        machine::finish(&mut result.machine);
        (result, outcome)
    }

    fn search(&self, observer: &dyn Observer, result: &mut Bisection) -> Result<()> {
        let commits = Revisions::history(
            &Context::new(observer, None),
            [("--good", &self.good), ("--bad", &self.bad)],
        )?;
        let (good, last) = (&commits[0], commits.len() - 1);
        let whole = result.comparison.insert(self.decided(observer, [good, &commits[last]], &|_| ())?);
        let Some(slowdown) = whole.ratio().filter(|_| whole.verdict() == Verdict::Slower) else {
            result.reason = Some("The bad commit is not shown to be slower than the good one.".to_owned());
            return Ok(());
        };
        result.steps.push(Step {
            commit: commits[last].clone(),
            ratio: Some(slowdown.typical),
            is_slow: Some(true),
            failure: None,
        });

        // Halfway between the two, so that either kind of mistake is as unlikely as can be.
        let threshold = slowdown.typical.sqrt();
        let (mut fast, mut slow, mut skipped) = (0, last, vec![false; commits.len()]);
        while let Some(at) = middle(fast + 1..slow, &skipped) {
            let measured = self.compare(observer, [good, &commits[at]], &|settings| {
                settings.rule.gate = Some(threshold - 1.0)
            });
            let (ratio, failure) = match caught(measured)? {
                Ok(comparison) => (comparison.ratio().map(|ratio| ratio.typical), None),
                Err(error) => (None, Some(error.to_string())),
            };
            let is_slow = failure.is_none().then_some(ratio > Some(threshold));
            match is_slow {
                Some(true) => slow = at,
                Some(false) => fast = at,
                None => skipped[at] = true,
            }
            let said = failure
                .as_deref()
                .map_or(if slow == at { "is slow" } else { "is fast" }.to_owned(), |failure| {
                    format!("is skipped: {}", failure.lines().next().unwrap_or_default())
                });
            observer.say(&format!("{:.10} {said}", commits[at].id));
            result.steps.push(Step { commit: commits[at].clone(), ratio, is_slow, failure });
        }

        let confirmation = self.confirm(observer, [&commits[fast], &commits[slow]])?;
        if confirmation.verdict() == Verdict::Slower {
            (result.commit, result.unmeasured) =
                (Some(commits[slow].clone()), commits[fast + 1..slow].to_vec());
        } else {
            result.reason = Some(format!(
                "The search ended at {:.10}, which is not shown to be slower than the commit before it. The slowdown may be \
                 spread over several commits, or lost in noise: raise --budget.",
                commits[slow].id
            ));
        }
        result.comparison = Some(confirmation);
        Ok(())
    }

    /// With its lines. A change of output is told, and is no reason to withhold the times.
    fn confirm(&self, observer: &dyn Observer, commits: [&Commit; 2]) -> Result<Comparison> {
        let checked = self.decided(observer, commits, &|settings| {
            (settings.explain, settings.tolerance) = (true, Some(Tolerance::default()))
        })?;
        let output = checked.judgement.clone().unwrap_or_default().output;
        if output.status != Output::Different {
            return Ok(checked);
        }
        let mut timed = self.decided(observer, commits, &|settings| settings.explain = true)?;
        timed.judgement.iter_mut().for_each(|judgement| judgement.output = output.clone());
        Ok(timed)
    }

    fn decided(
        &self,
        observer: &dyn Observer,
        commits: [&Commit; 2],
        adjust: &dyn Fn(&mut Settings),
    ) -> Result<Comparison> {
        match self.compare(observer, commits, adjust)? {
            undecided if undecided.verdict() == Verdict::Inconclusive => {
                self.compare(observer, commits, &|settings| {
                    adjust(settings);
                    settings.rule.budget_s *= PATIENCE;
                })
            }
            decided => Ok(decided),
        }
    }

    fn compare(
        &self,
        observer: &dyn Observer,
        commits: [&Commit; 2],
        adjust: &dyn Fn(&mut Settings),
    ) -> Result<Comparison> {
        let [old, new] = commits.map(|commit| format!("{:.12}", commit.id));
        observer.begin(Some(format!("{new} against {old}")));
        match &self.subject {
            Subject::Variant(job) => {
                let mut job = Job { revisions: Some([old, new]), ..(**job).clone() };
                adjust(&mut job.settings);
                let (mut results, outcome) = job.run(observer);
                outcome.map(|()| results.comparisons.pop().unwrap_or_default())
            }
            Subject::Benchmark(job) => {
                let mut job = CheckJob { base: Some(old), head: new, ..(**job).clone() };
                adjust(&mut job.settings);
                let (check, outcome) = job.run(observer);
                outcome?;
                let at = check.benchmarks.iter().position(|row| job.names.has(&row.name)).unwrap_or(0);
                let row = check.benchmarks.into_iter().nth(at).unwrap_or_default();
                let cause = match row.status {
                    Status::New | Status::Removed => "is missing in one of the two commits",
                    _ => "could not be measured",
                };
                row.comparison
                    .ok_or_else(|| Error::failed(cause, row.detail.unwrap_or_default()).of("The benchmark"))
            }
        }
    }
}

/// The commit nearest to the middle that has not been skipped.
fn middle(range: Range<usize>, skipped: &[bool]) -> Option<usize> {
    let centre = range.start.midpoint(range.end.saturating_sub(1));
    range.filter(|&at| !skipped[at]).min_by_key(|at| at.abs_diff(centre))
}
