//! The `tare` command: one module for each subcommand.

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
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// The exit code for bad usage and unreadable input.
const FAILED: u8 = 2;

pub fn main() -> ExitCode {
    let outcome: anyhow::Result<ExitCode> = match Cli::parse().command {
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
