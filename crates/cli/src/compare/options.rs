//! The options that `tare compare` and `tare bench` share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use tare_bench::limits::{self, Checked};
use tare_bench::{ExitCodes, Job, Settings, Stdout, Tolerance};
use tare_core::analysis::comparison::Rule;
use tare_core::model::comparison::{Comparisons, Kind, Order, TimeUnit};
use tare_core::report::Format;
use tare_core::report::comparison::hyperfine;

use super::parameters;
use super::progress::OutputStyle;
use super::session::{Export, Session};
use crate::report::output::{formats, say};

const TIMING: &str = "Timing";
const VARIANTS: &str = "Running the variants";
const RESOURCES: &str = "Resources";
const RESULTS: &str = "Results";

const UNITS: [(&str, TimeUnit); 3] = [
    ("microsecond", TimeUnit::Microsecond),
    ("millisecond", TimeUnit::Millisecond),
    ("second", TimeUnit::Second),
];
const ORDERS: [(&str, Option<Order>); 3] =
    [("auto", None), ("command", Some(Order::Given)), ("mean-time", Some(Order::Time))];

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Options {
    /// Time to spend on each comparison; a clear result comes sooner
    #[arg(long, value_name = "SECONDS", default_value_t = 30.0, value_parser = seconds, help_heading = TIMING)]
    budget: f64,
    /// The smallest difference that matters
    #[arg(long, value_name = "PERCENT", default_value = "2", value_parser = percent, help_heading = TIMING)]
    margin: f64,
    /// Exactly this many rounds, in place of the budget
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u64).range(limits::TIMED), help_heading = TIMING)]
    runs: Option<u64>,
    /// At least this many rounds, whatever the budget [default: 8]
    #[arg(short, long, value_name = "N", conflicts_with = "runs", value_parser = value_parser!(u64).range(limits::TIMED), help_heading = TIMING)]
    min_runs: Option<u64>,
    /// At most this many rounds
    #[arg(short = 'M', long, value_name = "N", conflicts_with = "runs", value_parser = value_parser!(u64).range(limits::TIMED), help_heading = TIMING)]
    max_runs: Option<u64>,
    /// Untimed runs of a command, or calls in each worker of a callable
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u64).range(limits::WARMUP), help_heading = TIMING)]
    warmup: Option<u64>,
    /// Timed calls of each side in a round, and so in each worker
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(limits::TIMED), help_heading = TIMING)]
    round_calls: Option<u64>,
    /// The limit for one call
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = TIMING)]
    timeout: Option<f64>,

    /// One comparison for each value. It replaces {NAME}, and is a keyword argument of callables (repeatable)
    #[arg(short = 'L', long, num_args = 2, value_names = ["NAME", "V1,V2,…"], allow_hyphen_values = true, help_heading = VARIANTS)]
    parameter_list: Vec<String>,
    /// The same for each number from MIN to MAX
    #[arg(short = 'P', long, num_args = 3, value_names = ["NAME", "MIN", "MAX"], action = clap::ArgAction::Set, help_heading = VARIANTS)]
    parameter_scan: Vec<String>,
    /// The step of -P [default: 1]
    #[arg(short = 'D', long, value_name = "DELTA", requires = "parameter_scan", help_heading = VARIANTS)]
    parameter_step_size: Option<String>,
    /// Returns a tuple of fresh arguments for every call, outside the clock
    #[arg(long, value_name = "CALLABLE", help_heading = VARIANTS)]
    args: Option<String>,
    /// The interpreter for callables; it does not need tare installed
    #[arg(long, value_name = "PATH", default_value = "python3", help_heading = VARIANTS)]
    python: PathBuf,
    /// Run this before each comparison
    #[arg(short, long, value_name = "CMD", help_heading = VARIANTS)]
    setup: Option<String>,
    /// Run this before every call: give it once, or once for each variant
    #[arg(short, long, value_name = "CMD", help_heading = VARIANTS)]
    prepare: Vec<String>,
    /// Run this after every call: give it once, or once for each variant
    #[arg(short = 'C', long, value_name = "CMD", help_heading = VARIANTS)]
    conclude: Vec<String>,
    /// Run this after each comparison, also one that failed
    #[arg(short, long, value_name = "CMD", help_heading = VARIANTS)]
    cleanup: Option<String>,
    /// The stdin of commands: a file, or `null`
    #[arg(long, value_name = "FILE", help_heading = VARIANTS)]
    input: Option<String>,
    /// The stdout of commands while they are timed: `pipe`, `null`, `inherit` or a file
    #[arg(long, value_name = "WHERE", default_value = "pipe", help_heading = VARIANTS)]
    stdout: PathBuf,
    /// Let commands write to tare's own stdout and stderr while they are timed
    #[arg(long, conflicts_with = "stdout", help_heading = VARIANTS)]
    show_output: bool,
    /// Time commands that fail, or only those with these exit codes
    #[arg(short, long, value_name = "CODES", num_args = 0..=1, require_equals = true, default_missing_value = "all-non-zero", value_parser = exit_codes, help_heading = VARIANTS)]
    ignore_failure: Option<ExitCodes>,
    /// Run commands in this shell: a command line, `default` for sh, or `none`
    #[arg(short = 'S', long, value_name = "SHELL", help_heading = VARIANTS)]
    shell: Option<String>,
    /// Run commands without a shell, which is the default
    #[arg(short = 'N', conflicts_with = "shell", help_heading = VARIANTS)]
    no_shell: bool,

    /// Add memory used, max RSS and peak allocated, from a separate counting run
    #[arg(long, help_heading = RESOURCES)]
    memory: bool,
    /// Add seeks, reads, writes and their bytes, from a separate counting run
    #[arg(long, help_heading = RESOURCES)]
    io: bool,
    /// Evict this file or folder from the page cache before every call, and verify it (repeatable)
    #[arg(long, value_name = "PATH", help_heading = RESOURCES)]
    cold: Vec<String>,

    /// Name the variants, in order (repeatable)
    #[arg(short = 'n', long, value_name = "NAME", allow_hyphen_values = true, help_heading = RESULTS)]
    command_name: Vec<String>,
    /// What goes to stdout
    #[arg(long, default_value = "text", value_parser = formats(["text", "markdown", "json"]), help_heading = RESULTS)]
    format: Format,
    /// The unit of the times in tables
    #[arg(short = 'u', long, value_name = "UNIT", value_parser = one_of(UNITS), help_heading = RESULTS)]
    time_unit: Option<TimeUnit>,
    /// The order of the ranking and of --export-markdown; `auto` sorts the ranking alone
    #[arg(long, value_name = "METHOD", default_value = "auto", value_parser = one_of(ORDERS), help_heading = RESULTS)]
    // Spelled out, since clap would take a plain `Option` for a flag that may be missing.
    sort: std::option::Option<Order>,
    /// Colour and progress
    #[arg(long, value_name = "TYPE", default_value = "auto", help_heading = RESULTS)]
    style: OutputStyle,
    /// Where the result is saved for `tare report`: a file or a folder. A name such as page.html gets that report instead
    /// [default: .tare/]
    #[arg(short, long, value_name = "PATH", help_heading = RESULTS)]
    output: Option<PathBuf>,
    /// Also write the times as hyperfine's JSON
    #[arg(long, value_name = "FILE", help_heading = RESULTS)]
    export_json: Option<PathBuf>,
    /// Also write the times as hyperfine's Markdown table
    #[arg(long, value_name = "FILE", help_heading = RESULTS)]
    export_markdown: Option<PathBuf>,
    /// Also write the times as hyperfine's CSV
    #[arg(long, value_name = "FILE", help_heading = RESULTS)]
    export_csv: Option<PathBuf>,
}

impl Options {
    /// A job without what only a comparison has.
    pub fn job(&self, kind: Kind, variants: Vec<String>) -> Result<Job> {
        let count = variants.len();
        ensure!(
            self.command_name.len() <= count,
            "there are more names than variants: give -n at most {count} times"
        );
        for (option, scripts) in [("--prepare", &self.prepare), ("--conclude", &self.conclude)] {
            ensure!(
                [0, 1, count].contains(&scripts.len()),
                "give {option} once for all variants, or {count} times"
            );
        }
        ensure!(
            self.min_runs.unwrap_or(0) <= self.max_runs.unwrap_or(u64::MAX),
            "--min-runs is above --max-runs: lower it"
        );
        if let Some(word @ ("null" | "pipe" | "inherit")) =
            self.output.as_ref().and_then(|path| path.to_str())
        {
            say(&format!(
                "the result will be saved in a file called {word}; for hyperfine's --output, write --stdout {word}"
            ));
        }
        let rounds = self.runs.map(|runs| runs as usize);
        let settings = Settings {
            rule: Rule { kind, budget_s: self.budget, margin: self.margin, gate: None, rounds },
            least_rounds: self.min_runs.map(|runs| runs as usize),
            most_rounds: self.max_runs.map(|runs| runs as usize),
            warmup: self.warmup,
            round_calls: self.round_calls,
            memory: self.memory,
            io: self.io,
            disk: self.io || !self.cold.is_empty(),
            ..Settings::default()
        };
        Ok(Job {
            settings,
            variants,
            names: self.command_name.clone(),
            parameters: parameters::all(
                &self.parameter_list,
                &self.parameter_scan,
                self.parameter_step_size.as_deref(),
            )?,
            arguments: self.args.clone(),
            python: self.python.clone(),
            shell: self
                .shell
                .as_deref()
                .filter(|&shell| shell != "none")
                .map(|shell| if shell == "default" { "sh" } else { shell }.into()),
            setup: self.setup.clone(),
            prepare: self.prepare.clone(),
            cleanup: self.cleanup.clone(),
            input: self.input.clone().filter(|input| input != "null"),
            cold: self.cold.clone(),
            timeout: self.timeout.map(Duration::from_secs_f64),
            conclude: self.conclude.clone(),
            stdout: self.stdout(),
            shows_stderr: self.show_output,
            exit_codes: self.ignore_failure.clone().unwrap_or(ExitCodes::ZeroAnd(Vec::new())),
            time_unit: self.time_unit,
            order: self.sort,
            ..Job::default()
        })
    }

    pub fn run(&self, job: &Job) -> Result<Comparisons> {
        let exports: [(_, Export<_>); 3] = [
            (&self.export_json, hyperfine::json),
            (&self.export_markdown, hyperfine::markdown),
            (&self.export_csv, hyperfine::csv),
        ];
        let session = Session::new(self.format, self.style, self.output.as_deref(), &exports)?;
        let results = session.run(job.stdout == Stdout::Inherit, |observer| {
            let (results, outcome) = job.run(observer);
            (Some(results).filter(|results| !results.comparisons.is_empty()), outcome)
        });
        results.map(Option::unwrap_or_default)
    }

    fn stdout(&self) -> Stdout {
        match self.stdout.to_str() {
            _ if self.show_output => Stdout::Inherit,
            Some("pipe") => Stdout::Pipe,
            Some("null") => Stdout::Null,
            Some("inherit") => Stdout::Inherit,
            _ => Stdout::File(self.stdout.clone()),
        }
    }
}

// How far the outputs of `tare compare` and `tare check` may differ.
#[derive(clap::Args)]
pub struct Tolerated {
    /// Tolerate this relative difference in the numbers of an output
    #[arg(long, value_name = "NUMBER", default_value_t = 0.0, value_parser = non_negative)]
    rtol: f64,
    /// Tolerate this absolute difference in the numbers of an output
    #[arg(long, value_name = "NUMBER", default_value_t = 0.0, value_parser = non_negative)]
    atol: f64,
    /// Do not compare outputs
    #[arg(long)]
    no_check: bool,
}

impl Tolerated {
    pub fn tolerance(&self) -> Option<Tolerance> {
        (!self.no_check).then_some(Tolerance { relative: self.rtol, absolute: self.atol })
    }
}

fn exit_codes(text: &str) -> Result<ExitCodes, String> {
    if text == "all-non-zero" {
        return Ok(ExitCodes::Any);
    }
    let codes = text.split(',').map(|code| code.trim().parse::<u8>().map(i32::from));
    let expected = "give all-non-zero, or codes from 1 to 255, as in -i=1,2";
    codes.collect::<Result<_, _>>().map(ExitCodes::ZeroAnd).map_err(|_| expected.to_owned())
}

/// Takes one of these words, and gives its value.
fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T> {
    let value = move |word: String| {
        choices.iter().find(|choice| choice.0 == word).map(|choice| choice.1).ok_or("unknown")
    };
    PossibleValuesParser::new(choices.map(|choice| choice.0)).try_map(value)
}

fn non_negative(text: &str) -> Result<f64, String> {
    number(text, limits::non_negative)
}

/// As a share of one.
pub fn percent(text: &str) -> Result<f64, String> {
    number(text.trim_end_matches('%'), limits::percent)
}

pub fn seconds(text: &str) -> Result<f64, String> {
    number(text, limits::seconds)
}

fn number(text: &str, check: fn(f64) -> Checked<f64>) -> Result<f64, String> {
    check(text.parse().unwrap_or(f64::NAN)).map_err(|expected| format!("give {expected}"))
}
