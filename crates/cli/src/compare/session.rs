//! Runs a job, and sends its results where they were asked for.

use std::path::Path;

use anyhow::{Context, Result};
use tare_bench::{Job, Signals, Stdout};
use tare_core::model::comparison::Comparisons;
use tare_core::model::saved::{Kind, Saved};
use tare_core::report::Format;
use tare_core::report::comparison::hyperfine;
use tare_core::secrets::Mask;
use tare_store::{self as store, Destination};

use super::options::{Options, OutputStyle};
use super::progress::Progress;
use crate::report::output::{Output, say};

type Export = fn(&Comparisons) -> String;

/// After a failure or Ctrl-C, the finished part of a sweep is still shown and saved.
pub fn run(job: &Job, options: &Options) -> Result<Comparisons> {
    let outlets = Outlets::new(options)?;
    let signals = supervise()?;
    let progress = match options.style {
        OutputStyle::None => Progress::silent(&signals),
        OutputStyle::Basic | OutputStyle::Color => Progress::in_lines(&signals),
        // A bar and the variants' output would write over each other.
        _ if job.stdout == Stdout::Inherit => Progress::in_lines(&signals),
        _ => Progress::new(&signals),
    };
    let (mut results, outcome) = job.run(&progress);
    results.mask();
    drop(progress);
    let sent = if results.comparisons.is_empty() { Ok(()) } else { outlets.send(&results) };
    signals.resend();
    outcome?;
    sent.map(|()| results)
}

/// From here on nothing that a job starts outlives tare, and a signal lets the job clean up first.
pub fn supervise() -> Result<Signals> {
    // SAFETY: the commands that compare start no thread before this.
    unsafe { tare_bench::supervise() }.context("cannot start a process")?;
    Signals::catch().context("cannot catch Ctrl-C")
}

/// Found to be writable before any time is spent.
struct Outlets {
    stdout: Output,
    output_style: OutputStyle,
    saved: Destination,
    exports: Vec<(Output, Export)>,
}

impl Outlets {
    fn new(options: &Options) -> Result<Self> {
        let wanted: [(_, Export); 3] = [
            (&options.export_json, hyperfine::json),
            (&options.export_markdown, hyperfine::markdown),
            (&options.export_csv, hyperfine::csv),
        ];
        let open = |path: Option<&Path>| Output::new(path.map(Into::into), Some(options.format), &[]);
        let exports = wanted
            .into_iter()
            .filter_map(|(path, export)| Some(open(Some(path.as_deref()?)).map(|file| (file, export))));
        Ok(Self {
            stdout: open(None)?,
            output_style: options.style,
            exports: exports.collect::<Result<_>>()?,
            saved: Destination::resolve(options.output.as_deref(), Kind::Comparisons)?,
        })
    }

    /// One outlet that fails costs none of the others.
    fn send(&self, results: &Comparisons) -> Result<()> {
        let saved = self.saved.save(results);
        let mut style = self.stdout.style();
        style.colour = matches!(self.output_style, OutputStyle::Full | OutputStyle::Color)
            || (self.output_style == OutputStyle::Auto && style.colour);
        let report = self.stdout.format.render(&Saved::Comparisons(Box::new(results.clone())), style)?;
        let is_shown = self.output_style != OutputStyle::None || self.stdout.format != Format::Text;
        let mut written = Vec::from_iter(is_shown.then(|| self.stdout.write(&report)));
        written.extend(self.exports.iter().map(|(file, export)| file.write(export(results).as_bytes())));
        saved?;
        if self.output_style != OutputStyle::None {
            say(&format!("saved {}", store::shown(self.saved.path())));
        }
        written.into_iter().collect()
    }
}
