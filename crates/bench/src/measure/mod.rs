//! Takes the sides of one comparison through its steps: dry run, output check, timed rounds and counting.

mod caveats;
pub(crate) mod counting;
pub(crate) mod explanation_length;
mod forecast;
pub(crate) mod output_check;
mod rounds;
mod settings;
mod steps;

pub(crate) use forecast::{duration, is_overrun};
pub(crate) use rounds::Stepper;
pub use settings::Settings;
pub use steps::measure;
