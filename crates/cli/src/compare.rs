//! `tare compare`.

pub mod options;
pub mod parameters;
pub mod progress;
pub mod session;

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use options::{Options, Tolerated};
use tare_core::analysis::comparison::{MIN_ROUNDS, fails_gate};
use tare_core::model::comparison::{Comparison, Kind, Verdict};
use tare_core::report::comparison::heading;
use tare_core::report::safe;
use tare_core::wording::units::exact_percent;

use crate::report::output::say;

const EXAMPLES: &str = "\
Examples:
  tare compare 'sort -n data' 'sort -g data'
  tare compare bench.py:old bench.py:new --args bench.py:make_input -L size 10,10000
  tare compare --rev main --rev . --build make ./program --fail-if-slower 5

Exit code: 0 measured; 1 verdict refused or gate failed; 2 bad usage, or a variant failed or timed out.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A and B; with --rev, just one. Each is a command, file.py:function or package.module:function
    #[arg(required = true, value_name = "VARIANT")]
    variants: Vec<String>,
    /// Give it twice, old then new: any git revision, or . for the working tree
    #[arg(long, value_name = "REVISION")]
    rev: Vec<String>,
    /// Run this once in each revision's folder
    #[arg(long, value_name = "CMD", requires = "rev")]
    build: Option<String>,
    /// A third variant to catch up with; reports the share of the gap that B closed
    #[arg(long, value_name = "VARIANT")]
    reference: Option<String>,
    /// Exit with 1 when B is shown to be slower by more than this
    #[arg(long, value_name = "PERCENT", value_parser = options::percent)]
    fail_if_slower: Option<f64>,
    /// Profile both sides afterwards, and show which call sites account for the difference
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    check: Check,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output check")]
struct Check {
    /// Also compare this file, which the variants write (repeatable)
    #[arg(long, value_name = "PATH")]
    check_file: Vec<String>,
    /// Let the rows of returned data frames come in any order
    #[arg(long)]
    ignore_order: bool,
    #[command(flatten)]
    tolerated: Tolerated,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let sides = match (&args.rev[..], &args.variants[..]) {
        ([], [a, b]) => [a, b],
        ([_, _], [variant]) => [variant, variant],
        ([], _) => bail!(
            "compare takes two variants, A and B: put quotes around a command with arguments, or use `tare bench` for any number"
        ),
        ([_, _], _) => {
            bail!("--rev compares one variant in two revisions: give just one, in quotes if it has arguments")
        }
        _ => bail!("give --rev twice, old then new; . stands for the working tree"),
    };
    let variants = sides.into_iter().cloned().chain(args.reference).collect();
    let mut job = args.options.job(Kind::Comparison, variants)?;
    let counts = [job.settings.rule.rounds, job.settings.least_rounds, job.settings.most_rounds];
    let can_gate = counts.into_iter().flatten().all(|rounds| rounds >= MIN_ROUNDS);
    ensure!(
        args.fail_if_slower.is_none() || can_gate,
        "--fail-if-slower needs at least {MIN_ROUNDS} rounds: raise --runs, --min-runs or --max-runs"
    );
    (job.revisions, job.build) = (args.rev.try_into().ok(), args.build);
    (job.check_files, job.ignore_order) = (args.check.check_file, args.check.ignore_order);
    job.settings.rule.gate = args.fail_if_slower;
    job.settings.explain = args.explain;
    job.settings.tolerance = args.check.tolerated.tolerance();
    let results = args.options.run(&job)?;
    let failures =
        results.comparisons.iter().filter(|comparison| fails(comparison, args.fail_if_slower)).count();
    Ok(ExitCode::from(u8::from(failures > 0)))
}

fn fails(comparison: &Comparison, gate: Option<f64>) -> bool {
    let failed_gate = gate.filter(|&gate| comparison.ratio().is_some_and(|ratio| fails_gate(&ratio, gate)));
    if let Some(gate) = failed_gate {
        let place =
            heading(comparison).map(|values| format!(" at {}", safe::terminal(&values))).unwrap_or_default();
        say(&format!("the gate failed: B is slower by more than {}{place}", exact_percent(gate)));
    }
    failed_gate.is_some() || comparison.verdict() == Verdict::Refused
}
