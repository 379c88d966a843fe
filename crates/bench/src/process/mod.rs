//! Starts and watches a job's processes, and sees that none outlives it.

mod child;
mod context;
mod helpers;
mod log;
mod orphans;
mod scratch;
mod signals;
mod supervisor;

pub(crate) use child::{Exit, Process, Ready, ending};
pub use context::{Context, Observer};
pub(crate) use log::Log;
pub(crate) use scratch::{remove, scratch};
pub use signals::{Signals, is_under_nohup};
pub use supervisor::supervise;
