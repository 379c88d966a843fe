//! The options that `tare compare` and `tare bench` share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::value_parser;
use tare_bench::limits::{self, Checked};
use tare_bench::{Job, Settings};
use tare_core::analysis::comparison::Rule;
use tare_core::model::comparison::Kind;
use tare_core::report::Format;

use crate::report::output::formats;

const TIMING: &str = "Timing";
const VARIANTS: &str = "Running the variants";
const RESOURCES: &str = "Resources";
const RESULTS: &str = "Results";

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
    /// Run this after each comparison, also one that failed
    #[arg(short, long, value_name = "CMD", help_heading = VARIANTS)]
    cleanup: Option<String>,
    /// The stdin of commands: a file, or `null`
    #[arg(long, value_name = "FILE", help_heading = VARIANTS)]
    input: Option<String>,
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
    pub format: Format,
    /// Where the result is saved for `tare report`: a file or a folder [default: .tare/]
    #[arg(short, long, value_name = "PATH", help_heading = RESULTS)]
    pub output: Option<PathBuf>,
    /// Also write the times as hyperfine's JSON
    #[arg(long, value_name = "FILE", help_heading = RESULTS)]
    pub export_json: Option<PathBuf>,
    /// Also write the times as hyperfine's Markdown table
    #[arg(long, value_name = "FILE", help_heading = RESULTS)]
    pub export_markdown: Option<PathBuf>,
    /// Also write the times as hyperfine's CSV
    #[arg(long, value_name = "FILE", help_heading = RESULTS)]
    pub export_csv: Option<PathBuf>,
}

impl Options {
    /// A job without what only a comparison has.
    pub fn job(&self, kind: Kind, variants: Vec<String>) -> Result<Job> {
        let count = variants.len();
        ensure!(
            self.command_name.len() <= count,
            "there are more names than variants: give -n at most {count} times"
        );
        ensure!(
            [0, 1, count].contains(&self.prepare.len()),
            "give --prepare once for all variants, or {count} times"
        );
        let rule = Rule {
            kind,
            budget_s: self.budget,
            margin: self.margin,
            gate: None,
            rounds: self.runs.map(|runs| runs as usize),
        };
        let settings = Settings {
            warmup: self.warmup,
            round_calls: self.round_calls,
            memory: self.memory,
            io: self.io,
            disk: self.io || !self.cold.is_empty(),
            ..Settings::new(rule)
        };
        Ok(Job {
            settings,
            variants,
            names: self.command_name.clone(),
            revisions: None,
            build: None,
            parameters: self.parameters()?,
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
            check_files: Vec::new(),
            cold: self.cold.clone(),
            timeout: self.timeout.map(Duration::from_secs_f64),
        })
    }

    fn parameters(&self) -> Result<Vec<(String, Vec<String>)>> {
        let mut parameters: Vec<(String, Vec<String>)> = Vec::new();
        for [name, values] in self.parameter_list.as_chunks().0 {
            let is_new = parameters.iter().all(|(other, _)| other != name);
            ensure!(is_new, "-L has {name:?} twice: list all its values in one -L");
            ensure!(
                !name.is_empty() && !values.is_empty(),
                "-L needs a name and values, as in -L size 10,1000"
            );
            parameters.push((name.clone(), split_values(values)));
        }
        Ok(parameters)
    }
}

/// As in hyperfine, a backslash keeps a comma or another backslash.
fn split_values(list: &str) -> Vec<String> {
    let (mut values, mut value) = (Vec::new(), String::new());
    let mut characters = list.chars().peekable();
    while let Some(c) = characters.next() {
        match c {
            ',' => values.push(std::mem::take(&mut value)),
            '\\' => value.push(characters.next_if(|next| matches!(next, ',' | '\\')).unwrap_or(c)),
            _ => value.push(c),
        }
    }
    values.push(value);
    values
}

pub fn non_negative(text: &str) -> Result<f64, String> {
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
