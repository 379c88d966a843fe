//! `tare heap`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use indicatif::ProgressBar;
use tare_core::model::Note;
use tare_core::model::heap::{Heap, ProcessHeap, Reading};
use tare_core::model::saved::{Kind, Saved};
use tare_core::report::{Format, Layout, Style};
use tare_core::secrets::Mask;
use tare_core::wording::units::{and_more, counted, seconds};
use tare_heap::{Error, Limit, Process};
use tare_store::{self as store, Destination, Keep};

use crate::report::output::{Output, formats, say};

pub const EXAMPLES: &str = "\
Examples:
  tare heap 4242                   what is in this process's memory, and what keeps it?
  tare heap 4242 --duration 60     read it twice, and put what grew first
  tare heap 4242 -o heap.html      as a page with a treemap

tare loads nothing into the process, and does not stop it. 125: it runs no Python, or tare may not inspect it.";

/// Without a terminal, progress is a line this often.
const LOG_PAUSE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// The process. Its descendants that run Python are read after it, in turn
    pid: u32,
    /// Read again after this many seconds, or a time such as 5m. Ctrl-C ends the wait early
    #[arg(short, long, value_name = "SECONDS", value_parser = crate::quantities::duration, allow_negative_numbers = true)]
    duration: Option<Duration>,
    /// Refuse a process that has more resident memory of its own [default: 32GiB]
    #[arg(long, value_name = "SIZE", value_parser = limit)]
    limit: Option<Limit>,
    /// How many rows. What is cut is summed in a last row
    #[arg(long, value_name = "N")]
    rows: Option<NonZeroUsize>,
    /// What goes to stdout
    #[arg(long, default_value = "text", value_parser = formats(["text", "markdown", "json", "html"]))]
    format: Format,
    /// Where the result is saved for `tare report` and `tare diff`. A name such as page.html gets that report instead
    /// [default: .tare/]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
}

fn limit(text: &str) -> Result<Limit, &'static str> {
    match crate::quantities::keep(text) {
        Ok(Keep::Bytes(bytes)) => Ok(Limit(bytes)),
        _ => Err("give a size with its unit, as in 500MB or 64GiB"),
    }
}

pub fn main(args: Args) -> Result<ExitCode> {
    let root = tare_record::attach::Process::open(args.pid, false)?.pid();
    let (mut readable, mut failures) = (Vec::new(), Vec::new());
    for pid in tare_heap::family(root) {
        match Process::open(pid, args.limit.unwrap_or(Limit::DEFAULT)) {
            Ok(process) => readable.push(process),
            Err(Error::NoPython | Error::Ended) if pid != root => {}
            Err(error) => failures.push((pid, error)),
        }
    }
    let command = readable.first().ok_or_else(|| refusal(&failures))?.command();
    let destination = Destination::resolve(args.output.as_deref(), Kind::Heap)?;
    let output = Output::new(None, Some(args.format), &[])?;

    let is_told_to_end = crate::attach::told_to_end()?;
    let mut reader = Reader { is_told_to_end: &is_told_to_end, failures };
    let (processes, warnings) = reader.read(readable, args.duration)?;
    let mut heap = Heap { command, processes, warnings };
    heap.mask();
    let layout = Layout { rows: args.rows.map(usize::from), ..Layout::default() };
    let saved = destination.save_in_style(&heap, Style { layout, ..Style::default() });
    output.write(&args.format.render(&Saved::Heap(Box::new(heap)), Style { layout, ..output.style() })?)?;
    saved?;
    say(&format!("saved to {}", store::shown(destination.path())));
    Ok(ExitCode::SUCCESS)
}

/// A shell or a supervisor runs no Python itself, so what stands in the way of its child says more.
fn refusal(failures: &[(u32, Error)]) -> anyhow::Error {
    match failures.iter().find(|it| !matches!(it.1, Error::NoPython)).or(failures.first()) {
        Some((pid, error)) => anyhow!("cannot read the heap of process {pid}: {error}"),
        None => anyhow!("there is no process to read"),
    }
}

struct Reader<'a> {
    is_told_to_end: &'a AtomicBool,
    failures: Vec<(u32, Error)>,
}

impl Reader<'_> {
    fn read(
        &mut self,
        all: Vec<Process>,
        duration: Option<Duration>,
    ) -> Result<(Vec<ProcessHeap>, Vec<Note>)> {
        let start = Instant::now();
        let (alive, first) = self.in_turn(all.into_iter().map(|process| (process, None)).collect())?;
        let mut warnings = self.warnings();
        let Some(duration) = duration else { return Ok((first, warnings)) };
        let left = || duration.checked_sub(start.elapsed());
        left().inspect(|left| {
            say(&format!("reading again in {}; Ctrl-C does so at once", seconds(left.as_secs_f64())))
        });
        while let Some(left) = left()
            && !self.is_told_to_end.swap(false, Relaxed)
        {
            std::thread::park_timeout(left);
        }
        match self.in_turn(alive.into_iter().zip(first.iter().map(|it| Some(it.reading.clone()))).collect()) {
            Ok((_, both)) => Ok((both, self.warnings())),
            // What was read once cannot be had again.
            Err(error) => {
                warnings
                    .push(Note::new("heap_read_once", format!("There is only the first reading; {error}.")));
                Ok((first, warnings))
            }
        }
    }

    /// Each process comes with its earlier reading. It fails if none can be read.
    fn in_turn(&mut self, all: Vec<(Process, Option<Reading>)>) -> Result<(Vec<Process>, Vec<ProcessHeap>)> {
        let (bar, count, mut done) = (ProgressBar::new_spinner(), all.len(), Vec::new());
        let mut next_line = Instant::now() + LOG_PAUSE;
        for (index, (mut process, earlier)) in all.into_iter().enumerate() {
            let (pid, turn) =
                (process.pid, if count > 1 { format!(" ({} of {count})", index + 1) } else { String::new() });
            let mut progress = |objects| {
                let message = || format!("reading process {pid}{turn}: {}", counted(objects, "object"));
                if !bar.is_hidden() {
                    bar.set_message(message());
                } else if Instant::now() >= next_line {
                    next_line = Instant::now() + LOG_PAUSE;
                    say(&message());
                }
                !self.is_told_to_end.load(Relaxed)
            };
            match process.read_heap(&mut progress) {
                Ok(reading) => done.push((process, ProcessHeap { pid, earlier, reading })),
                Err(error) => self.failures.push((pid, error)),
            }
        }
        bar.finish_and_clear();
        if done.is_empty() { Err(refusal(&self.failures)) } else { Ok(done.into_iter().unzip()) }
    }

    fn warnings(&self) -> Vec<Note> {
        let left_out: Vec<_> = self.failures.iter().filter(|it| !matches!(it.1, Error::NoPython)).collect();
        let note = |(pid, error): &&(u32, Error)| {
            let message = format!("This leaves out process {pid}{}: {error}.", and_more(left_out.len() - 1));
            Note::new("processes_left_out", message)
        };
        left_out.first().map(note).into_iter().collect()
    }
}
