//! Runs and times the variants of a comparison.
//!
//! A [`Job`] holds the command line's request and turns it into [`Side`]s. [`measure`] takes any sides through the
//! same steps: guards, output check, timed rounds, counting. Python's API brings sides of its own through [`Executor`].
//!
//! Each folder uses only those after it: `history`, `bisect` and `scale`; `job` and `suite`; `measure`; `revisions`; `side`;
//! `worker`; `launch`; `process`.

mod bisect;
mod error;
mod history;
mod job;
mod launch;
pub mod limits;
pub mod machine;
mod measure;
mod output;
mod process;
mod revisions;
mod scale;
mod side;
mod suite;
mod worker;

pub use bisect::{Search, Subject};
pub use error::{Error, Result};
pub use history::HistoryJob;
pub use job::Job;
pub use launch::{Environment, ExitCodes, Launcher, Stdout};
pub use measure::{Settings, measure};
pub use output::Tolerance;
pub use process::{Context, Observer, Signals, is_under_nohup, supervise};
pub use scale::ScaleJob;
pub use side::{Callable, NamedSide, Side};
pub use suite::{CheckJob, Names};
pub use worker::{Executor, Worker};
