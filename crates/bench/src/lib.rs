//! Runs and times the variants of a comparison.
//!
//! A [`Job`] holds the command line's request and turns it into [`Side`]s. [`measure`] takes any sides through the
//! same steps: guards, output check, timed rounds, counting. Python's API brings sides of its own through [`Host`].

mod callable;
mod check;
mod cold;
mod command;
mod context;
mod counting;
mod error;
mod interpreter;
mod job;
pub mod machine;
mod measure;
mod orphans;
mod output;
mod process;
mod revisions;
mod rounds;
mod side;
mod stage;
mod target;

pub use callable::{Callable, Host};
pub use context::{Context, Observer, Signals};
pub use error::{Error, Result};
pub use job::Job;
pub use measure::{Entrant, Settings, measure};
pub use output::Tolerance;
pub use side::{Environment, Side};
pub use stage::Stage;
