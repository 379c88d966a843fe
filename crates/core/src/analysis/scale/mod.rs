//! How each line's cost grows with a parameter. Nothing here reads a clock, so tests replay known truth through it.
//!
//! `tally` adds each run's profile to the model, and `schedule` says what to run next. `points` gives a cost's mean and
//! variance at each value, `curve` fits one curve to those, and `growth` finds all the curves that they allow. `row`
//! does that for a line and the code below it, `outlook` for all lines, and `doubts` says what is not supported.

mod curve;
mod doubts;
mod growth;
mod outlook;
mod points;
mod row;
mod schedule;
mod tally;
#[cfg(test)]
mod tests;

pub use growth::{Growth, Shape};
pub use outlook::{DEFAULT_REACH, Outlook};
pub use row::{Row, Trend};
pub use schedule::Schedule;
pub use tally::Tally;
