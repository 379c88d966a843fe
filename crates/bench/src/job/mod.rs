//! All that one `tare compare` or `tare bench` was asked to do.

mod run;

use std::path::PathBuf;
use std::time::Duration;

use run::Run;
use tare_core::model::comparison::Comparisons;

use super::context::{Context, Observer};
use super::error::{Error, Result};
use super::machine;
use super::measure::Settings;
use super::revisions::Revisions;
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
        let run = Run::new(self, context, revisions.as_ref())?;
        for (values, targets) in combinations.iter().zip(targets) {
            results.comparisons.push(run.comparison(values, targets)?);
            results.machine.python = run.python_version();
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
