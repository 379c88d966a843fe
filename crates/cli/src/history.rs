//! `tare history`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use tare_bench::HistoryJob;
use tare_core::model::suite::Suite;

use crate::check::outlets::{Shared, Wanted};
use crate::compare::options::{percent, seconds};

const EXAMPLES: &str = "\
Examples:
  tare history --since v1.2                     every step in every benchmark since that tag
  tare history --since HEAD~200 -k parse        only these benchmarks
  tare history --since v1.2 -o history.html     with a plot for each

What is measured is kept in .tare/, so the same command goes on after an interruption or after new commits.

Exit code: 0 the history was measured, with or without steps; 2 bad usage, or no benchmark ran at any commit.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    wanted: Wanted,
    /// The first commit. The others lead from it to HEAD, along first parents
    #[arg(long, value_name = "REV")]
    since: String,
    /// Time to spend on each benchmark for each pair of commits
    #[arg(long, value_name = "SECONDS", default_value_t = 5.0, value_parser = seconds)]
    budget: f64,
    /// The smallest change that counts as a step
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = percent)]
    min_step: f64,
    #[command(flatten)]
    shared: Shared,
}

pub fn main(Args { wanted, since, budget, min_step, shared }: Args) -> Result<ExitCode> {
    ensure!(min_step > 0.0, "--min-step must be above 0: no measurement shows that nothing changed");
    let check = wanted.job(&shared, budget);
    shared.run(|observer| {
        let (history, outcome) = HistoryJob { check, since, least_step: min_step }.run(observer);
        let has_points = history.benchmarks.iter().any(|track| !track.points.is_empty());
        (has_points.then(|| Suite::History(Box::new(history))), outcome)
    })?;
    Ok(ExitCode::SUCCESS)
}
