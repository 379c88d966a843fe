//! A progress bar on a terminal, and nothing elsewhere.

use std::cell::RefCell;

use indicatif::{ProgressBar, ProgressStyle};
use tare_bench::{Observer, Signals};
use tare_core::report::safe;

use crate::report::output::say;

const STEPS: u64 = 1000;

/// It is drawn between rounds only: a thread that kept it moving would disturb the times.
pub struct Progress<'a> {
    bar: ProgressBar,
    heading: RefCell<String>,
    signals: &'a Signals,
}

impl<'a> Progress<'a> {
    pub fn new(signals: &'a Signals) -> Self {
        let style = ProgressStyle::with_template("{bar:24} {percent:>3}%  {wide_msg}")
            .expect("the template is valid");
        Self { bar: ProgressBar::new(STEPS).with_style(style), heading: RefCell::default(), signals }
    }
}

impl Observer for Progress<'_> {
    fn begin(&self, heading: Option<String>) {
        self.heading.replace(heading.map(|heading| heading + ": ").unwrap_or_default());
        self.bar.set_position(0);
    }

    fn progress(&self, step: &str, share: Option<f64>) {
        self.bar.set_message(safe::terminal(&format!("{}{step}", self.heading.borrow())).into_owned());
        match share {
            Some(share) => self.bar.set_position((share * STEPS as f64) as u64),
            None => self.bar.force_draw(),
        }
    }

    fn say(&self, message: &str) {
        self.bar.suspend(|| say(&safe::terminal(message)));
    }

    fn is_interrupted(&self) -> bool {
        self.signals.take()
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
