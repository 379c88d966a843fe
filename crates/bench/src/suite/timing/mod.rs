//! Measures a suite's benchmarks. They take turns, one round each, so that one fresh worker serves them all.

mod standing;

use std::rc::Rc;
use std::time::Instant;

use tare_core::analysis::comparison::{MIN_ROUNDS, Revised, admit, timing_warnings};
use tare_core::analysis::suite::Inquiry;
use tare_core::model::Note;
use tare_core::model::comparison::{Comparison, Kind, Verdict};
use tare_core::model::suite::{Benchmark, Check, Status};
use tare_core::wording::units::{counted, seconds};

use super::python::Pool;
use super::{Candidate, Project, Sides, untimed};
use crate::error::{Result, caught};
use crate::launch::Launcher;
use crate::measure::{Stepper, counting, explanation_length, output_check};
use crate::revisions::Loads;
use crate::side::{Calibration, Callable, DryRun, NamedSide, Side};
use standing::{Advance, Standing, overrun};

/// One benchmark on its way to a verdict.
struct Trial<'a> {
    row: Benchmark,
    sides: [NamedSide<'a>; 2],
    dry_runs: Vec<DryRun>,
    /// As it was before any round.
    admitted: Comparison,
    inquiry: Inquiry,
    /// The measurement that is under way.
    measuring: Option<(Stepper, Comparison)>,
    is_over: bool,
}

/// The benchmarks that are measured together, and the workers that they share.
struct Group<'a> {
    trials: Vec<Trial<'a>>,
    pools: Vec<Rc<Pool<'a>>>,
    confirms: bool,
}

/// Adds a row for each candidate, also where it is interrupted.
pub fn measure<'a>(project: &Project, candidates: Vec<Candidate<'a>>, check: &mut Check) -> Result<()> {
    let (count, rule) = (candidates.len(), project.job.settings.rule);
    if count > 0 && project.job.confirms {
        let (benchmarks, time) = (counted(count as u64, "benchmark"), seconds(count as f64 * rule.budget_s));
        project.context.observer.say(&format!(
            "timing {benchmarks} with a budget of {time} for their rounds, and then any suspects again"
        ));
    }
    let mut group = Group { trials: Vec::new(), pools: Vec::new(), confirms: project.job.confirms };
    for candidate in candidates {
        if let Sides::Python(sides) = &candidate.sides {
            group.pools.extend(sides.iter().map(|side| Rc::clone(&side.pool)));
        }
        group.trials.push(Trial::new(project, candidate, Inquiry::new(rule, count)));
    }
    // The first worker imports the whole suite, and so loads its compiled code.
    let mut warnings = check.untraced.is_some().then_some(&mut check.warnings);
    let outcome = group
        .each(0, |trial, _| trial.dry_run(project, warnings.take_if(|_| !trial.row.lacks_cpu)))
        .and_then(|()| group.each(0, |trial, _| trial.check_output(project)))
        .and_then(|()| group.time(project));
    let is_explained =
        |trial: &&mut Trial| project.job.settings.explain && trial.row.status == Status::Slower;
    let mut slower = group.trials.iter_mut().filter(is_explained);
    let outcome = outcome.and_then(|()| slower.try_for_each(|trial| trial.explain(project)));
    check.benchmarks.extend(group.trials.into_iter().map(|trial| trial.row));
    outcome
}

impl<'a> Group<'a> {
    /// Takes a step with each open trial, from the one at `first` on, and ends the workers.
    fn each(
        &mut self,
        first: usize,
        mut step: impl FnMut(&mut Trial<'a>, Standing) -> Result<()>,
    ) -> Result<()> {
        let count = self.trials.len();
        let outcome = (first..first + count).map(|at| at % count).try_for_each(|at| {
            if self.trials[at].is_over {
                return Ok(());
            }
            let standing = Standing::of(self.trials.iter().map(Trial::advance), self.confirms);
            self.trials[at].attempt(&mut |trial| step(trial, standing))
        });
        self.pools.iter().for_each(|pool| pool.hang_up());
        self.pools.iter().for_each(|pool| pool.dismiss_all());
        outcome
    }

    fn time(&mut self, project: &Project) -> Result<()> {
        let observer = project.context.observer;
        for pass in 0.. {
            let (open, start) = (self.trials.iter().filter(|trial| !trial.is_over).count(), Instant::now());
            if open == 0 {
                break;
            }
            // Whichever comes first pays for the workers' start out of its budget.
            self.each(pass, |trial, standing| {
                observer.progress(&standing.step(pass + 1), Some(standing.share));
                trial.round(project, open)
            })?;
            if pass == 0 && project.job.confirms {
                let budget_s = open as f64 * project.job.settings.rule.budget_s;
                overrun(start.elapsed().as_secs_f64(), budget_s).inspect(|notice| observer.say(notice));
            }
        }
        Ok(())
    }
}

impl<'a> Trial<'a> {
    fn new(project: &Project, Candidate { name, reason, sides }: Candidate<'a>, inquiry: Inquiry) -> Self {
        let variants = [0, 1].map(|side| project.variant(side, &name));
        let admitted = Comparison { variants: variants.to_vec(), ..Comparison::default() };
        let (lacks_cpu, [base, head]) = (matches!(sides, Sides::Harnessed(_)), variants);
        let [a, b]: [Box<dyn Side + 'a>; 2] = match sides {
            Sides::Harnessed(sides) => sides.map(|side| Box::new(side) as _),
            Sides::Python(sides) => {
                sides.map(|side| Box::new(Callable::new(side.pool.context, side, Launcher::default())) as _)
            }
        };
        let sides =
            [NamedSide::new(Kind::Comparison, 0, base, a), NamedSide::new(Kind::Comparison, 1, head, b)];
        let row = Benchmark { lacks_cpu, ..untimed(&name, Status::Inconclusive, reason) };
        Self { row, sides, dry_runs: Vec::new(), admitted, inquiry, measuring: None, is_over: false }
    }

    fn advance(&self) -> Advance {
        let share = self.measuring.as_ref().map_or(0.0, |(stepper, comparison)| stepper.share(comparison));
        match self.inquiry.measurements {
            _ if self.is_over => Advance::Over,
            0 => Advance::First(share),
            made => Advance::Again(made, share),
        }
    }

    /// One benchmark's failure does not end the others.
    fn attempt(&mut self, step: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if let Err(error) = caught(step(self))? {
            (self.row, self.is_over) =
                (untimed(&self.row.name, Status::Failed, Some(error.to_string())), true);
        }
        Ok(())
    }

    /// With `warnings`, it also sees whether both sides load one and the same build.
    fn dry_run(&mut self, project: &Project, warnings: Option<&mut Vec<Note>>) -> Result<()> {
        project.context.observer.progress(&format!("calibrating {}", self.row.name), None);
        let loads = warnings.is_some().then(|| Loads::watch(project.revisions)).transpose()?;
        for (index, side) in self.sides.iter_mut().enumerate() {
            let watching = loads.as_ref().map(|loads| loads.environment(index)).unwrap_or_default();
            self.dry_runs.push(side.act(|side| side.dry_run(&watching))?);
            let changed = side.inner.caveats().changed_shared;
            let message = format!(
                "{} changed its input ({}), so later calls see other data than the first. Give it fresh data, with \
                 `benchmark.pedantic(setup=…)` or asv's `setup`.",
                side.label,
                changed.join(", ")
            );
            self.admitted.warnings.extend((!changed.is_empty()).then(|| Note::new("input_mutated", message)));
        }
        if let Some((shared, warnings)) = loads.and_then(|loads| loads.finding(&self.sides)).zip(warnings) {
            warnings.push(shared.into_warning()?);
        }
        Ok(())
    }

    fn check_output(&mut self, project: &Project) -> Result<()> {
        let settings = &project.job.settings;
        let tolerance = settings.tolerance.filter(|_| !self.row.lacks_cpu);
        let checked = tolerance
            .map(|tolerance| output_check::outputs(project.context, &mut self.sides, tolerance, |_, _| ()));
        let judgement =
            admit(settings.rule.margin, checked.transpose()?.unwrap_or_default().0, None, Revised::Something);
        self.is_over = judgement.verdict == Verdict::Refused;
        self.admitted.judgement = Some(judgement);
        if self.is_over {
            (self.row.status, self.row.comparison) = (Status::Refused, Some(self.admitted.clone()));
        }
        Ok(())
    }

    /// The `open` trials share the start of a worker.
    fn round(&mut self, project: &Project, open: usize) -> Result<()> {
        let (stepper, comparison) = self.measuring.get_or_insert_with(|| {
            // Most of them end soon after a suspect's next measurement begins.
            let sharers = if self.inquiry.measurements == 0 { open } else { open.min(2) } as f64;
            // A slow start makes the rounds longer, but their calls must still fit into the budget.
            let longest_s = 2.0 * project.job.settings.rule.budget_s / MIN_ROUNDS as f64;
            let shared = |calibration: Calibration| Calibration {
                start_s: longest_s.min(calibration.start_s / sharers),
                ..calibration
            };
            let calibrations = self.dry_runs.iter().map(|dry_run| dry_run.calibration.map(shared)).collect();
            (Stepper::new(&project.job.settings, calibrations), self.admitted.clone())
        });
        if !stepper.step(project.context, &mut self.sides, comparison)? {
            return Ok(());
        }
        self.is_over = self.inquiry.take(comparison) || !project.job.confirms;
        self.measuring = None;
        let mut all = self.inquiry.all.clone();
        // Drift leaves the ratio alone, and a suite's rounds lie far apart.
        all.warnings.extend(timing_warnings(&all).into_iter().filter(|note| note.code != "drift"));
        let verdict = if self.is_over { all.verdict() } else { Verdict::Inconclusive };
        (self.row.status, self.row.fails_gate) = (verdict.into(), self.inquiry.fails_gate);
        (self.row.comparison, self.row.measurements) = (Some(all), self.inquiry.measurements);
        Ok(())
    }

    /// The verdict stands even if this fails.
    fn explain(&mut self, project: &Project) -> Result<()> {
        let Some(comparison) = &mut self.row.comparison else { return Ok(()) };
        let most_s = explanation_length::most_s(project.job.settings.rule.budget_s);
        let outcome = match self.row.lacks_cpu {
            true => counting::explain_by_time(most_s, &mut self.sides, comparison),
            false => counting::explain_briefly(
                project.context,
                most_s,
                &mut self.sides,
                &self.dry_runs,
                comparison,
            ),
        };
        comparison
            .warnings
            .extend(caught(outcome)?.err().map(|error| Note::new("not_explained", error.to_string())));
        Ok(())
    }
}
