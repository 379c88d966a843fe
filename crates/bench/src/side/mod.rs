//! One variant, as the steps of a comparison see it.

mod callable;
mod capture;
mod command;
mod kernel;
mod named;

use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

pub use callable::Callable;
pub(crate) use capture::{Capture, Source};
pub(crate) use command::Program;
pub use named::NamedSide;
use tare_core::model::comparison::Batch;
use tare_core::model::resource::Resources;

use crate::error::Result;
use crate::launch::Environment;

/// The shortest batch, in which the clock's own cost is under 0.1%.
pub(crate) const BATCH_S: f64 = 1e-3;

/// When the calls were made, if the recording holds much else.
pub type Recorded = Option<Range<SystemTime>>;

/// Only [`Side::time`] takes times. A harness does no more than time and record, and drops what a benchmark returns.
pub trait Side {
    /// Learns what the guards and the plan need. The side's Python code runs with `watching` set.
    fn dry_run(&mut self, _watching: &Environment) -> Result<DryRun> {
        Ok(DryRun::default())
    }

    /// Keeps the outputs of a call in `folder`.
    fn capture(&mut self, _folder: &Path) -> Result<Vec<Capture>> {
        Ok(Vec::new())
    }

    /// Starts a round's worker, without waiting for it.
    fn open(&mut self) -> Result<()> {
        Ok(())
    }

    /// Waits until the worker is idle.
    fn ready(&mut self) -> Result<()> {
        Ok(())
    }

    fn time(&mut self, calls: u64) -> Result<Timed>;

    /// Ends the worker, if there is one.
    fn close(&mut self) {}

    /// The kernel's figures for one call.
    fn count(&mut self) -> Result<Resources> {
        Ok(Resources::default())
    }

    /// Makes calls under a recorder that is gated for a side with a worker.
    fn record(&mut self, recorder: &Environment, calls: u64) -> Result<Recorded>;

    /// What the calls so far have shown to be amiss.
    fn caveats(&self) -> Caveats {
        Caveats::default()
    }
}

#[derive(Clone, Debug, Default)]
pub struct DryRun {
    /// Equal for sides that run the same code with the same arguments.
    pub code: Option<String>,
    /// Only for a side with a worker.
    pub calibration: Option<Calibration>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Calibration {
    pub start_s: f64,
    pub call_s: f64,
    /// What a call costs outside the clock.
    pub overhead_s: f64,
    /// False where something must happen before every call.
    pub can_batch: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Timed {
    pub batch: Batch,
    pub disk_bytes: u64,
    pub exit_code: i32,
}

#[derive(Clone, Debug, Default)]
pub struct Caveats {
    /// Files that later runs will read.
    pub changed_files: Vec<String>,
    /// Data that later calls will see.
    pub changed_shared: Vec<String>,
    /// Arguments that were made for one call.
    pub changed_fresh: Vec<String>,
    /// Why the page cache was not cold, if it was meant to be.
    pub warm_cache: Option<String>,
    /// Its stdout is a device while it is timed, and a pipe while it is checked.
    pub writes_to_device: bool,
}
