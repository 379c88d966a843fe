//! A progress bar on a terminal, and a line now and then in a log.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tare_bench::{Observer, Signals};
use tare_core::report::safe;
use tare_core::secrets::mask;

use crate::report::output::say;

const STEPS: u64 = 1000;
/// Lines come at a quarter of the time spent so far, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// hyperfine's choices of what a terminal gets.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum OutputStyle {
    /// As suits the terminal or the log
    Auto,
    /// No colour, and lines in place of the bar
    Basic,
    /// Colour and the bar
    Full,
    /// The bar without colour
    Nocolor,
    /// Colour, and lines in place of the bar
    Color,
    /// No progress and no text report
    None,
}

/// The bar is drawn between rounds only: a thread that kept it moving would disturb the times.
pub struct Progress<'a> {
    bar: ProgressBar,
    heading: RefCell<String>,
    /// The step under way, for the log.
    step: RefCell<String>,
    start: Instant,
    /// From the start. Missing where no lines are wanted.
    next_line: Cell<Option<Duration>>,
    signals: &'a Signals,
}

impl<'a> Progress<'a> {
    /// A bar and variants that share tare's stdout would write over each other.
    pub fn new(signals: &'a Signals, style: OutputStyle, shares_stdout: bool) -> Self {
        let template = ProgressStyle::with_template("{bar:24} {percent:>3}%  {wide_msg}");
        let bar = match style {
            OutputStyle::Auto | OutputStyle::Full | OutputStyle::Nocolor if !shares_stdout => {
                ProgressBar::new(STEPS).with_style(template.expect("the template is valid"))
            }
            _ => ProgressBar::hidden(),
        };
        let next_line = Cell::new((bar.is_hidden() && style != OutputStyle::None).then_some(SHORTEST_PAUSE));
        let (heading, step) = Default::default();
        Self { bar, heading, step, start: Instant::now(), next_line, signals }
    }

    fn log_if_due(&self) {
        let spent = self.start.elapsed();
        if self.next_line.get().is_some_and(|due| spent >= due) {
            self.next_line.set(Some(spent + (spent / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)));
            say(&format!("[{} s] {}", spent.as_secs(), self.step.borrow()));
        }
    }
}

impl Observer for Progress<'_> {
    fn begin(&self, heading: Option<String>) {
        self.heading.replace(heading.map(|heading| heading + ": ").unwrap_or_default());
        self.bar.set_position(0);
    }

    fn progress(&self, step: &str, share: Option<f64>) {
        let message = safe::terminal(&mask(&format!("{}{step}", self.heading.borrow()))).into_owned();
        let done = share.map(|share| format!(", {:.0}% done", share * 100.0)).unwrap_or_default();
        self.step.replace(format!("{message}{done}"));
        self.bar.set_message(message);
        match share {
            Some(share) => self.bar.set_position((share * STEPS as f64) as u64),
            None => self.bar.force_draw(),
        }
        self.log_if_due();
    }

    fn say(&self, message: &str) {
        if !self.bar.is_hidden() || self.next_line.get().is_some() {
            self.bar.suspend(|| say(&safe::terminal(message)));
        }
    }

    /// A long build or call is asked about this all along, and so is not silent either.
    fn is_interrupted(&self) -> bool {
        self.log_if_due();
        self.signals.take()
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
