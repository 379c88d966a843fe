//! `tare check`.

pub mod outlets;

use std::process::ExitCode;

use anyhow::Result;
use outlets::{Shared, Wanted};
use tare_bench::CheckJob;
use tare_core::model::suite::{Benchmark, Status, Suite};

use crate::compare::options::{Tolerated, percent, seconds};

const EXAMPLES: &str = "\
Examples:
  tare check                            the working tree against the merge base with the default branch
  tare check benchmarks/ -k parse       only these benchmarks
  tare check --build make --executable build/bench
  tare check --format markdown > comment.md

Exit code: 0 passed; 1 a benchmark is slower beyond the gate, or its output changed; 2 bad usage, a benchmark failed, or
nothing was compared.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    wanted: Wanted,
    /// Compare the working tree with its merge base with this [default: the default branch]
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// Also time the benchmarks that run no changed code
    #[arg(long)]
    all: bool,
    /// Time to spend on each benchmark; a suspect gets as much again, up to twelve times
    #[arg(long, value_name = "SECONDS", default_value_t = 5.0, value_parser = seconds)]
    budget: f64,
    /// Exit with 1 when a benchmark is shown to be slower by more than this
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = percent)]
    fail_if_slower: f64,
    #[command(flatten)]
    tolerated: Tolerated,
    #[command(flatten)]
    shared: Shared,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let mut job = CheckJob {
        base: args.base,
        all: args.all,
        confirms: true,
        ..args.wanted.job(&args.shared, args.budget)
    };
    job.settings.tolerance = args.tolerated.tolerance();
    (job.settings.rule.gate, job.settings.explain) = (Some(args.fail_if_slower), true);

    let result = args.shared.run(|observer| {
        let (check, outcome) = job.run(observer);
        ((outcome.is_ok() || !check.benchmarks.is_empty()).then_some(Suite::Check(Box::new(check))), outcome)
    })?;
    let code = |row: &Benchmark| match row.status {
        Status::Failed => crate::FAILED,
        status => u8::from(row.fails_gate || status == Status::Refused),
    };
    Ok(ExitCode::from(match result {
        Some(Suite::Check(check)) if !check.has_compared_nothing() => {
            check.benchmarks.iter().map(code).fold(0, u8::max)
        }
        _ => crate::FAILED,
    }))
}
