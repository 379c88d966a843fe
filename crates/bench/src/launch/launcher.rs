//! Where a side runs, and what happens around each of its calls.

use std::cell::RefCell;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::cold;
use super::stdout::Stdout;
use crate::error::Result;
use crate::process::Context;

pub type Environment = Vec<(OsString, OsString)>;

#[derive(Clone, Debug, Default)]
pub struct Launcher {
    /// A revision's copy of the current folder.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) environment: Environment,
    /// What runs `--prepare` and its like.
    pub(crate) shell: Vec<String>,
    pub(crate) prepare: Option<String>,
    pub(crate) conclude: Option<String>,
    pub(crate) stdout: Stdout,
    pub(crate) shows_stderr: bool,
    pub(crate) exit_codes: ExitCodes,
    pub(crate) cold: Vec<PathBuf>,
    pub(crate) check_files: Vec<PathBuf>,
    /// The rows of a returned data frame may come in any order.
    pub(crate) ignore_order: bool,
    pub(crate) warm_cache: RefCell<Option<String>>,
}

/// The exit codes with which a command is timed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ExitCodes {
    /// The user has no way to allow others.
    #[default]
    Zero,
    ZeroAnd(Vec<i32>),
    Any,
}

impl ExitCodes {
    pub(crate) fn admit(&self, code: i32) -> bool {
        code == 0 || *self == Self::Any || matches!(self, Self::ZeroAnd(others) if others.contains(&code))
    }
}

impl Launcher {
    /// In the current folder, with nothing around the calls.
    pub fn plain(ignore_order: bool) -> Self {
        Self { ignore_order, ..Self::default() }
    }

    pub(crate) fn locate(&self, path: &Path) -> PathBuf {
        self.folder.as_deref().map_or_else(|| path.to_owned(), |folder| folder.join(path))
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>, extra: &Environment) -> Command {
        let mut command = Command::new(program);
        command.envs(self.environment.iter().chain(extra).cloned());
        if let Some(folder) = &self.folder {
            command.current_dir(folder).env("PWD", folder);
        }
        command
    }

    /// Runs the script that `option` gave.
    pub(crate) fn run_hook(&self, context: &Context, option: &str, script: &str) -> Result<()> {
        let (who, mut command) = self.hook(option, script);
        context.serve(&who, &mut command, None)
    }

    fn hook(&self, option: &str, script: &str) -> (String, Command) {
        let mut command = self.command(self.shell.first().map_or("sh", String::as_str), &Vec::new());
        command.args(self.shell.iter().skip(1)).args(["-c", script]);
        (format!("{option} `{script}`"), command)
    }

    pub(crate) fn acts_before_calls(&self) -> bool {
        self.prepare.is_some() || self.conclude.is_some() || !self.cold.is_empty()
    }

    pub(crate) fn before_call(&self, context: &Context) -> Result<()> {
        context.conclude()?;
        context.conclusion.replace(self.conclude.as_ref().map(|script| self.hook("--conclude", script)));
        if let Some(script) = &self.prepare {
            self.run_hook(context, "--prepare", script)?;
        }
        for path in &self.cold {
            if let Some(cause) = cold::evict(&self.locate(path))? {
                self.warm_cache.borrow_mut().get_or_insert(cause);
            }
        }
        Ok(())
    }

    /// Why the page cache was not cold, if it was meant to be.
    pub(crate) fn warm_cache(&self) -> Option<String> {
        self.warm_cache.borrow().clone()
    }
}
