//! All that one `tare compare` or `tare bench` was asked to do.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use tare_core::model::comparison::{Comparison, Comparisons, Variant};

use super::callable::Callable;
use super::command::Program;
use super::context::{Context, Observer};
use super::error::{Error, Result, cannot};
use super::interpreter::{Interpreter, Python};
use super::machine;
use super::measure::{Entrant, Settings, measure_revisions};
use super::revisions::{Changes, Revisions};
use super::stage::Stage;
use super::target::{self, Target};

/// The limit on a sweep's comparisons.
const MAX_COMBINATIONS: usize = 10_000;

/// Any text may hold `{NAME}` for a parameter's value, except `build`, which runs once.
#[derive(Clone, Debug)]
pub struct Job {
    pub settings: Settings,
    /// A, B and perhaps the reference; any number for a benchmark.
    pub variants: Vec<String>,
    pub names: Vec<String>,
    /// A runs in the first, the others in the second.
    pub revisions: Option<[String; 2]>,
    pub build: Option<String>,
    pub parameters: Vec<(String, Vec<String>)>,
    /// The callable that makes the arguments of callables.
    pub arguments: Option<String>,
    pub python: PathBuf,
    pub shell: Option<String>,
    pub setup: Option<String>,
    /// One for all variants, or one for each.
    pub prepare: Vec<String>,
    pub cleanup: Option<String>,
    pub input: Option<String>,
    pub check_files: Vec<String>,
    pub cold: Vec<String>,
    pub timeout: Option<Duration>,
}

/// One value for each parameter.
#[derive(Clone, Default)]
struct Values<'a>(Vec<(&'a str, &'a str)>);

impl Values<'_> {
    /// In one pass, so that a value is never taken for a name.
    fn fill(&self, text: &str) -> String {
        let mut parts = text.split('{');
        let mut filled = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let named = self
                .0
                .iter()
                .find_map(|(name, value)| Some((*value, part.strip_prefix(name)?.strip_prefix('}')?)));
            filled.extend(<[&str; 2]>::from(named.unwrap_or(("{", part))));
        }
        filled
    }

    fn paths(&self, texts: &[String]) -> Vec<PathBuf> {
        texts.iter().map(|text| self.fill(text).into()).collect()
    }
}

impl Job {
    /// Returns the comparisons that were finished, also where a later one failed.
    ///
    /// The process must have no children of its own: it takes in all orphans, and ends them.
    pub fn run(&self, observer: &dyn Observer) -> (Comparisons, Result<()>) {
        let context = Context::new(observer, self.timeout);
        context.adopt_orphans();
        let mut results = machine::begin(self.settings.rule.kind);
        let outcome = self.sweep(&context, &mut results);
        context.end_all();
        machine::finish(&mut results);
        (results, outcome)
    }

    fn sweep(&self, context: &Context, results: &mut Comparisons) -> Result<()> {
        let combinations = self.combinations()?;
        let targets = combinations.iter().map(|values| self.targets(values)).collect::<Result<Vec<_>>>()?;
        let revisions = self
            .revisions
            .as_ref()
            .map(|names| self.build(context, names, &combinations, &targets))
            .transpose()?;
        let changes = revisions.as_ref().map(|revisions| Changes::between(context, revisions)).transpose()?;
        let run = Run { job: self, context, revisions: revisions.as_ref(), changes, python: OnceCell::new() };
        for (values, targets) in combinations.iter().zip(targets) {
            results.comparisons.push(run.comparison(values, targets)?);
            results.machine.python = run.python.get().and_then(|python| python.version.get().cloned());
        }
        Ok(())
    }

    /// The first parameter varies fastest, as in hyperfine.
    fn combinations(&self) -> Result<Vec<Values<'_>>> {
        self.parameters.iter().try_fold(vec![Values::default()], |so_far, (name, values)| {
            if so_far.len() * values.len() > MAX_COMBINATIONS {
                return Err(Error::Usage(format!(
                    "-L asks for over {MAX_COMBINATIONS} comparisons: give fewer values"
                )));
            }
            let with = |value| {
                so_far
                    .iter()
                    .map(move |others: &Values| Values([&others.0[..], &[(name.as_str(), value)]].concat()))
            };
            Ok(values.iter().map(String::as_str).flat_map(with).collect())
        })
    }

    fn shell(&self) -> Result<Option<Vec<String>>> {
        self.shell.as_deref().map(target::split).transpose()
    }

    fn targets(&self, values: &Values) -> Result<Vec<Target>> {
        let shell = self.shell()?;
        let parse = |text: &String| Target::parse(&values.fill(text), shell.as_deref());
        let targets = self.variants.iter().map(parse).collect::<Result<Vec<_>>>()?;
        let callables = targets.iter().filter(|target| matches!(target, Target::Callable(_))).count();
        let fault = match &self.arguments {
            Some(text) if !target::is_callable(&values.fill(text)) => {
                "--args takes a callable, written file.py:function or package.module:function"
            }
            Some(_) if callables == 0 => {
                "--args is for callables: use --prepare to give a command fresh input"
            }
            _ if self.input.is_some() && callables == targets.len() => {
                "--input is for commands: use --args to give a callable its input"
            }
            _ => return Ok(targets),
        };
        Err(Error::Usage(fault.to_owned()))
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
            for (side, tree) in revisions.trees.iter().enumerate() {
                context.observer.progress(&format!("building {}", tree.name), None);
                let stage = self.bare_stage(Some(&revisions), side)?;
                stage.run_hook(context, &format!("in {}, --build", tree.name), script)?;
            }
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

    fn bare_stage(&self, revisions: Option<&Revisions>, side: usize) -> Result<Stage> {
        Ok(Stage {
            folder: revisions.map(|revisions| revisions.folder(side)),
            environment: revisions
                .map(|revisions| ("PYTHONPATH".into(), revisions.python_path(side)))
                .into_iter()
                .collect(),
            shell: self.shell()?.unwrap_or_default(),
            ..Stage::default()
        })
    }
}

/// A job with its revisions built.
struct Run<'a> {
    job: &'a Job,
    context: &'a Context<'a>,
    revisions: Option<&'a Revisions>,
    changes: Option<Changes<'a>>,
    python: OnceCell<Python>,
}

impl Run<'_> {
    fn comparison(&self, values: &Values, targets: Vec<Target>) -> Result<Comparison> {
        let parameters = values.0.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        let mut comparison = Comparison { parameters, ..Comparison::default() };
        self.context.observer.begin(tare_core::report::comparison::heading(&comparison));
        self.hook("--setup", &self.job.setup, values)?;
        let measured =
            targets.into_iter().enumerate().map(|(index, target)| self.entrant(index, target, values));
        let measured = measured.collect::<Result<Vec<_>>>().and_then(|mut entrants| {
            measure_revisions(self.context, &self.job.settings, &mut entrants, self.changes.as_ref())
        });
        self.context.end_strays();
        let cleaned = self.hook("--cleanup", &self.job.cleanup, values);
        self.context.end_all();
        comparison = Comparison { parameters: comparison.parameters, ..measured? };
        cleaned.map(|()| comparison)
    }

    /// The variants take turns, so they share one setup and one cleanup for each folder.
    fn hook(&self, option: &str, script: &Option<String>, values: &Values) -> Result<()> {
        let Some(script) = script else { return Ok(()) };
        self.context.observer.progress(option, None);
        let run = |side| {
            self.job.bare_stage(self.revisions, side)?.run_hook(self.context, option, &values.fill(script))
        };
        (0..if self.revisions.is_some() { 2 } else { 1 }).try_for_each(run)
    }

    fn entrant(&self, index: usize, target: Target, values: &Values) -> Result<Entrant<'_>> {
        let (job, side) = (self.job, index.min(1));
        let stage = Stage {
            prepare: job.prepare.get(index).or(job.prepare.first()).map(|script| values.fill(script)),
            cold: values.paths(&job.cold),
            check_files: values.paths(&job.check_files),
            ..job.bare_stage(self.revisions, side)?
        };
        let command = values.fill(&job.variants[index]);
        let tree = self.revisions.map(|revisions| &revisions.trees[side]);
        let tree_name = tree.filter(|_| index < 2).map(|tree| format!("{command} at {}", tree.name));
        let name =
            job.names.get(index).map(|name| values.fill(name)).or(tree_name).unwrap_or(command.clone());
        let revision = tree.map(|tree| tree.revision.clone());
        let variant = Variant { name, command: command.clone(), revision, ..Variant::default() };
        let kind = job.settings.rule.kind;
        Ok(match target {
            Target::Command(words) => {
                let input = job.input.as_ref().map(|path| std::path::absolute(values.fill(path)));
                let input = input.transpose().map_err(cannot("find --input"))?;
                Entrant::new(kind, index, variant, Program::new(self.context, stage, &command, words, input)?)
            }
            Target::Callable(target) => {
                let host = Interpreter::new(
                    self.context,
                    self.python()?,
                    stage.clone(),
                    self.load(side, &target, values),
                )?;
                Entrant::new(kind, index, variant, Callable::new(self.context, host, stage))
            }
        })
    }

    fn python(&self) -> Result<&Python> {
        match self.python.get() {
            Some(python) => Ok(python),
            None => Python::new(&self.job.python).map(|python| self.python.get_or_init(|| python)),
        }
    }

    /// The request that makes a worker load its callable.
    fn load(&self, side: usize, target: &str, values: &Values) -> Value {
        let job = self.job;
        let own = |text: &str| match self.revisions.filter(|_| text.contains(".py:")) {
            Some(revisions) => revisions.counterpart(side, Path::new(text)).to_string_lossy().into_owned(),
            None => text.to_owned(),
        };
        let texts = || {
            let lists = [&job.variants, &job.prepare, &job.check_files, &job.cold];
            lists.into_iter().flatten().chain([&job.arguments, &job.setup].into_iter().flatten())
        };
        let has_other_use = |name: &str| texts().any(|text| text.contains(&format!("{{{name}}}")));
        json!({
            "request": "load",
            "target": own(target),
            "arguments": job.arguments.as_ref().map(|text| own(&values.fill(text))),
            "keywords": values.0.iter().map(|(name, value)| (name, value, has_other_use(name))).collect::<Vec<_>>(),
        })
    }
}
