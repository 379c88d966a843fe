//! Runs a job of any command that compares, and sends its result where that was asked for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tare_bench::{Observer, Signals};
use tare_core::model::saved::Document;
use tare_core::report::{Format, Layout, Style};
use tare_store::{self as store, Destination};

use super::progress::{OutputStyle, Progress};
use crate::report::output::{Output, say};

pub type Export<T> = fn(&T) -> String;

/// Its outlets are found to be writable before any time is spent.
pub struct Session<T> {
    stdout: Output,
    style: OutputStyle,
    rows: Option<usize>,
    saved: Destination,
    exports: Vec<(Output, Export<T>)>,
}

impl<T: Document> Session<T> {
    pub fn new(
        format: Format,
        style: OutputStyle,
        output: Option<&Path>,
        exports: &[(&Option<PathBuf>, Export<T>)],
    ) -> Result<Self> {
        let open = |path| Output::new(path, Some(format), &[]);
        let wanted = exports.iter().filter(|(path, _)| path.is_some());
        let exports =
            wanted.map(|&(path, export)| Ok((open(path.clone())?, export))).collect::<Result<_>>()?;
        let (stdout, saved) = (open(None)?, Destination::resolve(output, T::KIND)?);
        Ok(Self { stdout, style, rows: None, saved, exports })
    }

    pub fn with_rows(self, rows: Option<usize>) -> Self {
        Self { rows, ..self }
    }

    /// After a failure or a signal, what the work found out is still shown and saved.
    pub fn run(
        self,
        shares_stdout: bool,
        work: impl FnOnce(&dyn Observer) -> (Option<T>, tare_bench::Result<()>),
    ) -> Result<Option<T>> {
        // From here on nothing that a job starts outlives tare, and a signal lets the job clean up first.
        // SAFETY: the commands that compare start no thread before this.
        unsafe { tare_bench::supervise() }.context("cannot start a process")?;
        let signals = Signals::catch().context("cannot catch Ctrl-C")?;
        let (mut result, outcome) = work(&Progress::new(&signals, self.style, shares_stdout));
        result.iter_mut().for_each(T::mask);
        let sent = result.iter().try_for_each(|result| self.send(result));
        signals.resend();
        outcome?;
        sent.map(|()| result)
    }

    /// One outlet that fails costs none of the others.
    fn send(&self, result: &T) -> Result<()> {
        let layout = Layout { rows: self.rows, ..Layout::default() };
        let saved = self.saved.save_in_style(result, Style { layout, ..Style::default() });
        let mut style = Style { layout, ..self.stdout.style() };
        style.colour = matches!(self.style, OutputStyle::Full | OutputStyle::Color)
            || (self.style == OutputStyle::Auto && style.colour);
        let report = self.stdout.format.render(&result.clone().into_saved(), style)?;
        let is_shown = self.style != OutputStyle::None || self.stdout.format != Format::Text;
        let mut written = Vec::from_iter(is_shown.then(|| self.stdout.write(&report)));
        written.extend(self.exports.iter().map(|(file, export)| file.write(export(result).as_bytes())));
        saved?;
        if self.style != OutputStyle::None {
            say(&format!("saved {}", store::shown(self.saved.path())));
        }
        written.into_iter().collect()
    }
}
