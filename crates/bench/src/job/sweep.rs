//! Runs a job: builds its revisions, and makes its comparisons one after another.

use tare_core::model::Note;
use tare_core::model::comparison::{Comparisons, SWEEP_UNFINISHED};

use super::comparison::Run;
use super::request::Job;
use super::values::Values;
use crate::error::{Error, Result};
use crate::launch::Target;
use crate::machine;
use crate::measure::duration;
use crate::process::{Context, Observer};
use crate::revisions::Revisions;

impl Job {
    /// Returns the comparisons that were finished, also where a later one failed.
    ///
    /// The process must have no children of its own: it takes in all orphans, and ends them.
    pub fn run(&self, observer: &dyn Observer) -> (Comparisons, Result<()>) {
        let (started_unix_s, machine) = machine::begin();
        let mut results =
            Comparisons { kind: self.settings.rule.kind, started_unix_s, machine, comparisons: Vec::new() };
        let outcome =
            Context::with_all_children(observer, self.timeout, |context| self.sweep(context, &mut results));
        machine::finish(&mut results.machine);
        (results, outcome)
    }

    fn sweep(&self, context: &Context, results: &mut Comparisons) -> Result<()> {
        let combinations = self.combinations()?;
        let targets = combinations.iter().map(|values| self.targets(values)).collect::<Result<Vec<_>>>()?;
        let (count, rule) = (combinations.len(), self.settings.rule);
        if count > 1
            && rule.rounds.or(self.settings.most_rounds).is_none()
            && rule.budget_s * count as f64 > 60.0
        {
            let total = duration(rule.budget_s * count as f64);
            context.observer.say(&format!(
                "the budgets of {count} comparisons add up to {total}; clear results come sooner"
            ));
        }
        let revisions = self
            .revisions
            .as_ref()
            .map(|names| self.build(context, names, &combinations, &targets))
            .transpose()?;
        let run = Run::new(self, context, revisions.as_ref())?;
        for (values, targets) in combinations.iter().zip(targets) {
            let outcome = run.compare(values, targets, &mut results.comparisons);
            results.machine.python = run.python_version();
            let done = results.comparisons.len();
            if let (Err(error), Some(last), true) = (&outcome, results.comparisons.last_mut(), done < count) {
                last.warnings.push(unfinished(error, done, count));
            }
            outcome?;
        }
        Ok(())
    }

    fn build(
        &self,
        context: &Context,
        names: &[String; 2],
        combinations: &[Values],
        targets: &[Vec<Target>],
    ) -> Result<Revisions> {
        let mut revisions = Revisions::check_out(context, [&names[0], &names[1]])?;
        if let Some(script) = &self.build {
            let shell = self.shell()?.unwrap_or_default();
            (0..2).try_for_each(|side| revisions.build_side(context, side, script, &shell))?;
        }
        for (values, targets) in combinations.iter().zip(targets) {
            let arguments =
                self.arguments.iter().flat_map(|text| Target::Callable(values.fill(text)).paths());
            let outputs = values.paths(&self.check_files);
            let words = targets.iter().flat_map(Target::paths).chain(arguments);
            words
                .filter(|word| !outputs.contains(&word.into()))
                .try_for_each(|word| revisions.borrow(context, &word))?;
        }
        Ok(revisions)
    }
}

fn unfinished(error: &Error, done: usize, count: usize) -> Note {
    let (cause, remedy) = match error {
        Error::Interrupted => ("it was interrupted".to_owned(), "Run it again for the rest."),
        _ => (error.to_string(), "Correct that, or leave the value out."),
    };
    let cause = cause.lines().next().unwrap_or_default().trim_end_matches([':', '.']);
    Note::new(
        SWEEP_UNFINISHED,
        format!("The sweep ended after {done} of its {count} comparisons: {cause}. {remedy}"),
    )
}
