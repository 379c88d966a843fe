//! How a side's programs are started: their words, folder, environment and stdout, and the hooks around them.

mod cold;
mod launcher;
mod stdout;
pub(crate) mod target;

pub use launcher::{Environment, ExitCodes, Launcher};
pub(crate) use stdout::Drain;
pub use stdout::Stdout;
pub(crate) use target::Target;
