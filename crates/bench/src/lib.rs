//! Runs and times the variants of a comparison.
//!
//! A [`Job`] holds the command line's request and turns it into [`Side`]s. [`measure`] takes any sides through the
//! same steps: guards, output check, timed rounds, counting. Python's API brings sides of its own through [`Host`].

mod bisect;
mod callable;
mod caveats;
mod check;
mod cold;
mod command;
mod context;
mod counting;
mod entrant;
mod error;
mod forecast;
mod history;
mod interpreter;
mod job;
mod kernel;
pub mod limits;
pub mod machine;
mod measure;
mod orphans;
mod output;
mod process;
mod protocol;
mod revisions;
mod rounds;
mod settings;
mod side;
mod stage;
mod stdout;
mod suite;
mod supervisor;
mod target;
mod worker;

pub use bisect::{Search, Subject};
pub use callable::{Callable, Host};
pub use context::{Context, Observer, Signals};
pub use entrant::Entrant;
pub use error::{Error, Result};
pub use history::HistoryJob;
pub use job::Job;
pub use measure::measure;
pub use output::Tolerance;
pub use settings::Settings;
pub use side::{Environment, Side};
pub use stage::{ExitCodes, Stage};
pub use stdout::Stdout;
pub use suite::{CheckJob, Names};
pub use supervisor::supervise;
pub use worker::Worker;
