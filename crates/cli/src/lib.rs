//! The `tare` command: one module for each subcommand.

pub mod allocator;
mod attach;
mod bench;
mod bisect;
mod check;
mod compare;
mod continuous;
mod diff;
mod dump;
mod heap;
mod history;
mod quantities;
mod report;
mod run;
mod scale;
mod top;

use std::borrow::Cow;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tare_core::report::Format;
use tare_core::secrets::mask;

use report::output::{Output, say};

const EXAMPLES: &str = "\
Examples:
  tare run train.py                      which of your lines takes the time?
  tare run --all train.py                and how many calls, bytes, copies and reads?
  tare scale -L k 2,4,8 './app {k}'      which line grows fastest with the input?
  tare attach 4242 --duration 30         where does a running service spend its time?
  tare dump 4242                         where does it hang?
  tare heap 4242                         what keeps its memory?
  tare compare old.py:load new.py:load   is the new one faster, with the same output?
  tare compare --rev main --rev . ./app  is the working tree faster than main?
  tare check                             did my change slow any of the project's benchmarks?
  tare report -o report.html             the newest result, as one page";

const REPORT_EXAMPLES: &str = "\
Examples:
  tare report                      the newest result, as text
  tare report --at train.py:40     one line, with its source, its callers and all that it calls
  tare report -o report.html       the newest result, as one page that works offline
  tare report ranks/               all profiles in a folder, merged
  tare report profiles/ --from 14:02 --to 14:05
                                   three minutes of what `--every` recorded
  tare report out.prof             a profile that cProfile wrote";

const DIFF_EXAMPLES: &str = "\
Examples:
  tare diff                                  the two newest profiles
  tare diff old.tare new.tare -o diff.html   with a differential flame graph
  tare diff profiles/ --old-from 13:02 --old-to 13:05 --new-from 14:02 --new-to 14:05
                                             two windows of what `--every` recorded";

const COMPLETION_EXAMPLES: &str = "\
Examples:
  tare completions bash > ~/.local/share/bash-completion/completions/tare
  tare completions fish > ~/.config/fish/completions/tare.fish";

/// A profiler and benchmark tool whose own weight is not in the reading.
#[derive(Parser)]
#[command(name = "tare", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Profile a command: where do time and memory go?
    #[command(after_help = run::EXAMPLES)]
    Run(run::Args),
    /// Profile a process that is already running
    #[command(after_help = attach::EXAMPLES)]
    Attach(attach::Args),
    /// Show where each thread and asyncio task of a process is, now
    #[command(after_help = dump::EXAMPLES)]
    Dump(dump::Args),
    /// Show what is in a running Python's memory, and which names keep it alive
    #[command(after_help = heap::EXAMPLES)]
    Heap(heap::Args),
    /// Watch a running process's hottest lines, live
    #[command(after_help = top::EXAMPLES)]
    Top(top::Args),
    /// Profile a command at several sizes: which line will dominate at a larger one?
    Scale(scale::Args),
    /// Is B faster than A, and is its output the same?
    Compare(compare::Args),
    /// Measure commands or Python callables, without a verdict
    Bench(bench::Args),
    /// Gate a change on the project's benchmarks: those of pytest, asv, criterion, divan, Google Benchmark and Catch2
    Check(check::Args),
    /// Find the commit that made a command, a callable or a benchmark slower
    Bisect(bisect::Args),
    /// Find every commit that made one of the project's benchmarks slower or faster
    History(history::Args),
    /// Show a saved result, or convert it
    #[command(after_help = REPORT_EXAMPLES)]
    Report(report::Args),
    /// Show which of your lines account for the difference between two profiles, or what grew between two heaps
    #[command(after_help = DIFF_EXAMPLES)]
    Diff(diff::Args),
    /// Print tare.h, which marks regions in C and C++
    #[command(after_help = "Example:\n  tare header > tare.h")]
    Header,
    /// Print a shell's completion script
    #[command(after_help = COMPLETION_EXAMPLES)]
    Completions { shell: clap_complete::Shell },
}

/// The exit code for bad usage and unreadable input.
const FAILED: u8 = 2;

pub fn main() -> ExitCode {
    let is_recording = std::env::args_os()
        .nth(1)
        .is_some_and(|word| ["run", "attach", "dump", "heap", "top"].iter().any(|it| word == *it));
    let code = if is_recording { run::FAILED } else { FAILED };
    allocator::EXIT_CODE.store(code, std::sync::atomic::Ordering::Relaxed);
    let failed = ExitCode::from(code);
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(error) if error.use_stderr() => {
            // It may quote an argument.
            _ = match mask(&error.to_string()) {
                Cow::Owned(masked) => write!(io::stderr(), "{masked}"),
                Cow::Borrowed(_) => error.print(),
            };
            return failed;
        }
        Err(error) => error.exit(),
    };
    let outcome = match command {
        Command::Run(args) => Ok(run::main(args)),
        Command::Attach(args) => attach::main(args),
        Command::Dump(args) => dump::main(args),
        Command::Heap(args) => heap::main(args),
        Command::Top(args) => top::main(args),
        Command::Scale(args) => scale::main(args),
        Command::Compare(args) => compare::main(args),
        Command::Bench(args) => bench::main(args),
        Command::Check(args) => check::main(args),
        Command::Bisect(args) => bisect::main(args),
        Command::History(args) => history::main(args),
        Command::Report(args) => report::main(args),
        Command::Diff(args) => diff::main(args),
        Command::Header => print(tare_probe::C_HEADER.as_bytes()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tare", &mut script);
            print(&script)
        }
    };
    outcome.unwrap_or_else(|error| {
        say(&format!("{error:#}"));
        failed
    })
}

fn print(bytes: &[u8]) -> anyhow::Result<ExitCode> {
    Output::new(None, Some(Format::Text), &[])?.write(bytes).map(|()| ExitCode::SUCCESS)
}
