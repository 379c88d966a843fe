//! One comparison of a job: its hooks, and its variants turned into sides.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::Path;

use tare_core::model::comparison::{Comparison, Variant};
use tare_core::secrets::Mask;

use super::request::Job;
use super::values::Values;
use crate::error::{Result, cannot};
use crate::launch::{Launcher, Stdout, Target};
use crate::measure::measure;
use crate::process::Context;
use crate::revisions::{Changes, Revisions};
use crate::side::{Callable, NamedSide, Program, Side};
use crate::worker::protocol::Load;
use crate::worker::{Interpreter, Python};

/// A job with its revisions built.
pub(super) struct Run<'a> {
    job: &'a Job,
    context: &'a Context<'a>,
    revisions: Option<&'a Revisions>,
    changes: Option<Changes<'a>>,
    python: OnceCell<Python>,
}

impl<'a> Run<'a> {
    pub fn new(job: &'a Job, context: &'a Context<'a>, revisions: Option<&'a Revisions>) -> Result<Self> {
        let changes = revisions.map(|revisions| Changes::between(context, revisions)).transpose()?;
        Ok(Self { job, context, revisions, changes, python: OnceCell::new() })
    }

    pub fn python_version(&self) -> Option<String> {
        self.python.get()?.version.get().cloned()
    }

    /// Adds a comparison to `results`, also one that was interrupted after some rounds.
    pub fn compare(
        &self,
        values: &Values,
        targets: Vec<Target>,
        results: &mut Vec<Comparison>,
    ) -> Result<()> {
        let comparison = Comparison { parameters: self.shown(values), ..Comparison::default() };
        self.context.observer.begin(tare_core::report::comparison::heading(&comparison));
        self.hook("--setup", &self.job.setup, values)?;
        let measured =
            targets.into_iter().enumerate().map(|(index, target)| self.side(index, target, values));
        let measured = measured.collect::<Result<Vec<_>>>().and_then(|mut sides| {
            measure(self.context, &self.job.settings, &mut sides, self.changes.as_ref())
        });
        self.context.end_strays();
        let concluded = self.context.conclude();
        let cleaned = concluded.and(self.hook("--cleanup", &self.job.cleanup, values));
        self.context.end_all();
        let (kept, outcome) = match measured {
            Ok(measured) => (cleaned.is_ok().then_some(measured), cleaned),
            Err(error) => (self.context.unfinished.take(), Err(error)),
        };
        let (parameters, time_unit, order) = (comparison.parameters, self.job.time_unit, self.job.order);
        results.extend(kept.map(|kept| Comparison { parameters, time_unit, order, ..kept }));
        outcome
    }

    /// The parameters, without the values that any command of the job takes as a secret.
    fn shown(&self, values: &Values) -> BTreeMap<String, String> {
        let job = self.job;
        let hooks = job.prepare.iter().chain(&job.conclude).chain(&job.setup).chain(&job.cleanup);
        let variant = |text: &String| Variant { command: values.fill(text), ..Variant::default() };
        let mut all = Comparison {
            parameters: values.0.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect(),
            variants: job.variants.iter().chain(hooks).map(variant).collect(),
            ..Comparison::default()
        };
        all.mask();
        all.parameters
    }

    /// The variants take turns, so they share one setup and one cleanup for each folder.
    fn hook(&self, option: &str, script: &Option<String>, values: &Values) -> Result<()> {
        let Some(script) = script else { return Ok(()) };
        self.context.observer.progress(option, None);
        let run = |side| {
            self.job.bare_launcher(self.revisions, side)?.run_hook(self.context, option, &values.fill(script))
        };
        (0..if self.revisions.is_some() { 2 } else { 1 }).try_for_each(run)
    }

    fn side(&self, index: usize, target: Target, values: &Values) -> Result<NamedSide<'_>> {
        let (job, side) = (self.job, index.min(1));
        let launcher = Launcher {
            prepare: job.prepare.get(index).or(job.prepare.first()).map(|script| values.fill(script)),
            conclude: job.conclude.get(index).or(job.conclude.first()).map(|script| values.fill(script)),
            stdout: match &job.stdout {
                Stdout::File(path) => Stdout::File(values.fill(&path.to_string_lossy()).into()),
                other => other.clone(),
            },
            shows_stderr: job.shows_stderr,
            exit_codes: job.exit_codes.clone(),
            ignore_order: job.ignore_order,
            cold: values.paths(&job.cold),
            check_files: values.paths(&job.check_files),
            ..job.bare_launcher(self.revisions, side)?
        };
        let shown = self.shown(values);
        let shown = Values(shown.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect());
        let command = shown.fill(&job.variants[index]);
        let tree = self.revisions.map(|revisions| &revisions.trees[side]);
        let tree_name = tree.filter(|_| index < 2).map(|tree| format!("{command} at {}", tree.name));
        let name = job.names.get(index).map(|name| shown.fill(name)).or(tree_name).unwrap_or(command.clone());
        let revision = tree.map(|tree| tree.revision.clone());
        let variant = Variant { name, command, revision, ..Variant::default() };
        let inner: Box<dyn Side> = match target {
            Target::Command(words) => {
                let command = values.fill(&job.variants[index]);
                let input = job.input.as_ref().map(|path| std::path::absolute(values.fill(path)));
                let input = input.transpose().map_err(cannot("find --input"))?;
                Box::new(Program::new(self.context, launcher, &command, words, input)?)
            }
            Target::Callable(target) => {
                let load = self.load(side, &target, values);
                let executor = Interpreter::new(self.context, self.python()?, launcher.clone(), load)?;
                Box::new(Callable::new(self.context, executor, launcher))
            }
        };
        Ok(NamedSide::new(job.settings.rule.kind, index, variant, inner))
    }

    fn python(&self) -> Result<&Python> {
        match self.python.get() {
            Some(python) => Ok(python),
            None => Python::new(&self.job.python).map(|python| self.python.get_or_init(|| python)),
        }
    }

    /// The request that makes a worker load its callable.
    fn load(&self, side: usize, target: &str, values: &Values) -> Load {
        let job = self.job;
        let own = |text: &str| match self.revisions.filter(|_| text.contains(".py:")) {
            Some(revisions) => revisions.counterpart(side, Path::new(text)).to_string_lossy().into_owned(),
            None => text.to_owned(),
        };
        let texts = || {
            let lists = [&job.variants, &job.prepare, &job.conclude, &job.check_files, &job.cold];
            lists.into_iter().flatten().chain([&job.arguments, &job.setup].into_iter().flatten())
        };
        let has_other_use = |name: &str| texts().any(|text| text.contains(&format!("{{{name}}}")));
        Load {
            target: own(target),
            arguments: job.arguments.as_ref().map(|text| own(&values.fill(text))),
            keywords: values
                .0
                .iter()
                .map(|&(name, value)| (name.into(), value.into(), has_other_use(name)))
                .collect(),
        }
    }
}
