//! The options that `tare check`, `bisect` and `history` share, and where their results go.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use tare_bench::{CheckJob, Names, Observer, Settings};
use tare_core::analysis::comparison::Rule;
use tare_core::model::suite::Suite;
use tare_core::report::Format;

use crate::compare::options::seconds;
use crate::compare::progress::OutputStyle;
use crate::compare::session::Session;
use crate::report::output::formats;

#[derive(clap::Args)]
pub struct Wanted {
    /// Only the benchmarks in these files and folders [default: all under the current folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only the benchmarks with this text in their name
    #[arg(short = 'k', value_name = "TEXT")]
    keyword: Option<String>,
}

impl Wanted {
    pub fn job(self, shared: &Shared, budget_s: f64) -> CheckJob {
        let names = Names::Containing(self.keyword.unwrap_or_default());
        CheckJob { paths: self.paths, ..shared.check_job(budget_s, names) }
    }
}

#[derive(clap::Args)]
pub struct Shared {
    /// Run this once in each revision's folder
    #[arg(long, value_name = "CMD")]
    pub build: Option<String>,
    /// A program of Google Benchmark or Catch2 that --build makes; may be repeated
    #[arg(long = "executable", value_name = "PATH")]
    pub executables: Vec<PathBuf>,
    /// The interpreter for Python benchmarks; it does not need tare installed
    #[arg(long, value_name = "PATH", default_value = "python3")]
    pub python: PathBuf,
    /// The limit for one call
    #[arg(long, value_name = "SECONDS", default_value_t = 120.0, value_parser = seconds)]
    timeout: f64,
    /// What goes to stdout
    #[arg(long, default_value = "text", value_parser = formats(["text", "markdown", "json", "html"]))]
    format: Format,
    /// Where the result is saved for `tare report`. A name such as comment.md or page.html gets that report instead
    /// [default: .tare/]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
}

impl Shared {
    pub fn settings(&self, budget_s: f64) -> Settings {
        Settings { rule: Rule { budget_s, ..Rule::default() }, ..Settings::default() }
    }

    pub fn timeout(&self) -> Option<Duration> {
        Some(Duration::from_secs_f64(self.timeout))
    }

    /// Times these benchmarks once, whether or not they are affected.
    pub fn check_job(&self, budget_s: f64, names: Names) -> CheckJob {
        CheckJob {
            settings: self.settings(budget_s),
            base: None,
            head: ".".to_owned(),
            paths: Vec::new(),
            names,
            all: true,
            confirms: false,
            wants_footprints: false,
            build: self.build.clone(),
            executables: self.executables.clone(),
            python: self.python.clone(),
            timeout: self.timeout(),
        }
    }

    pub fn run(
        &self,
        work: impl FnOnce(&dyn Observer) -> (Option<Suite>, tare_bench::Result<()>),
    ) -> Result<Option<Suite>> {
        Session::new(self.format, OutputStyle::Auto, self.output.as_deref(), &[])?.run(false, work)
    }
}
