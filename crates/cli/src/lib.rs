//! The `tare` command: one module for each subcommand.

mod bench;
mod compare;
mod diff;
mod report;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A profiler and benchmark tool whose own weight is not in the reading.
#[derive(Parser)]
#[command(name = "tare", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Profile a command: where do time and memory go?
    Run(run::Args),
    /// Is B faster than A, and is its output the same?
    Compare(compare::Args),
    /// Measure commands or Python callables, without a verdict
    Bench(bench::Args),
    /// Show a saved result, or convert it
    Report(report::Args),
    /// Show which call sites account for the difference between two profiles
    Diff(diff::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// The exit code for bad usage and unreadable input.
const FAILED: u8 = 2;

pub fn main() -> ExitCode {
    let outcome: anyhow::Result<ExitCode> = match Cli::parse().command {
        Command::Run(args) => run::main(args),
        Command::Compare(args) => compare::main(args),
        Command::Bench(args) => bench::main(args),
        Command::Report(args) => report::main(args),
        Command::Diff(args) => diff::main(args),
        Command::Completions { shell } => {
            let mut command = <Cli as clap::CommandFactory>::command();
            clap_complete::generate(shell, &mut command, "tare", &mut std::io::stdout());
            Ok(ExitCode::SUCCESS)
        }
    };
    outcome.unwrap_or_else(|error| {
        anstream::eprintln!("tare: {error:#}");
        ExitCode::from(FAILED)
    })
}
