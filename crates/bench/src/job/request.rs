//! All that one `tare compare` or `tare bench` was asked to do.

use std::path::PathBuf;
use std::time::Duration;

use tare_core::model::comparison::{Order, TimeUnit};

use super::values::Values;
use crate::error::{Error, Result};
use crate::launch::{ExitCodes, Launcher, Stdout, Target, target};
use crate::limits::MAX_COMBINATIONS;
use crate::measure::Settings;
use crate::revisions::Revisions;

/// Any text may hold `{NAME}` for a parameter's value, except `build`, which runs once.
#[derive(Clone, Debug, Default)]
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
    /// Like `prepare`.
    pub conclude: Vec<String>,
    pub stdout: Stdout,
    pub shows_stderr: bool,
    pub exit_codes: ExitCodes,
    /// The rows of returned data frames may come in any order.
    pub ignore_order: bool,
    pub cleanup: Option<String>,
    pub input: Option<String>,
    pub check_files: Vec<String>,
    pub cold: Vec<String>,
    pub timeout: Option<Duration>,
    pub time_unit: Option<TimeUnit>,
    pub order: Option<Order>,
}

impl Job {
    /// The first parameter varies fastest, as in hyperfine.
    pub(super) fn combinations(&self) -> Result<Vec<Values<'_>>> {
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

    pub(super) fn shell(&self) -> Result<Option<Vec<String>>> {
        self.shell.as_deref().map(target::split).transpose()
    }

    pub(super) fn targets(&self, values: &Values) -> Result<Vec<Target>> {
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
            _ if callables == targets.len() && !matches!(self.stdout, Stdout::Pipe | Stdout::Null) => {
                "--stdout and --show-output are for commands: what a callable prints is discarded"
            }
            _ if callables == 0 && self.ignore_order => {
                "--ignore-order is for the data frames that callables return: pipe a command's output through sort"
            }
            _ => return Ok(targets),
        };
        Err(Error::Usage(fault.to_owned()))
    }

    pub(super) fn bare_launcher(&self, revisions: Option<&Revisions>, side: usize) -> Result<Launcher> {
        let launcher = revisions.map(|revisions| revisions.launcher(side)).unwrap_or_default();
        Ok(Launcher { shell: self.shell()?.unwrap_or_default(), ..launcher })
    }
}
