//! `tare bisect`.

use std::process::ExitCode;

use anyhow::Result;
use tare_bench::{Job, Names, Search, Subject};
use tare_core::model::suite::Suite;

use crate::check::outlets::Shared;
use crate::compare::options::seconds;

const EXAMPLES: &str = "\
Examples:
  tare bisect --good v1.2 bench.py:load
  tare bisect --good v1.2 --build make './program input.dat'
  tare bisect --good main~40 --benchmark 'test_speed.py::test_parse'

Exit code: 0 a commit was found; 1 none was; 2 bad usage, or the good or the bad commit could not be measured.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = clap::ArgGroup::new("subject").required(true))]
pub struct Args {
    /// A commit that is still fast
    #[arg(long, value_name = "REV")]
    good: String,
    /// A later one that is slow
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    bad: String,
    /// A command, file.py:function or package.module:function
    #[arg(value_name = "VARIANT", group = "subject", conflicts_with = "executables")]
    variant: Option<String>,
    /// In place of a variant, a benchmark by the name that `tare check` gives it
    #[arg(long, value_name = "NAME", group = "subject")]
    benchmark: Option<String>,
    /// Returns a tuple of fresh arguments for every call of the variant, outside the clock
    #[arg(long, value_name = "CALLABLE", conflicts_with = "benchmark")]
    args: Option<String>,
    /// Run the variant in this shell
    #[arg(short = 'S', long, value_name = "SHELL", conflicts_with = "benchmark")]
    shell: Option<String>,
    /// Time to spend on each step
    #[arg(long, value_name = "SECONDS", default_value_t = 10.0, value_parser = seconds)]
    budget: f64,
    #[command(flatten)]
    shared: Shared,
}

pub fn main(Args { good, bad, variant, benchmark, args, shell, budget, shared }: Args) -> Result<ExitCode> {
    let subject = match benchmark {
        Some(name) => Subject::Benchmark(Box::new(shared.check_job(budget, Names::Exactly(name)))),
        None => Subject::Variant(Box::new(Job {
            settings: shared.settings(budget),
            variants: vec![variant.unwrap_or_default(); 2],
            build: shared.build.clone(),
            python: shared.python.clone(),
            timeout: shared.timeout(),
            arguments: args,
            shell,
            ..Job::default()
        })),
    };
    let result = shared.run(|observer| {
        let (result, outcome) = Search { subject, good, bad }.run(observer);
        (result.comparison.is_some().then(|| Suite::Bisect(Box::new(result))), outcome)
    })?;
    let is_found = matches!(result, Some(Suite::Bisect(bisection)) if bisection.commit.is_some());
    Ok(ExitCode::from(u8::from(!is_found)))
}
