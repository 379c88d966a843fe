//! `tare scale`.

mod values;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use tare_bench::ScaleJob;
use tare_core::report::{Format, safe};

use crate::compare::options::seconds;
use crate::compare::parameters;
use crate::compare::progress::OutputStyle;
use crate::compare::session::Session;
use crate::report::output::formats;

/// clap would print a line break for `{n}`.
const EXAMPLES: &str = "\
Examples:
  tare scale -L size 2000,4000,8000,16000 --forecast 1e6 'python3 dedupe.py {size}'
  tare scale -L rows 1e4,1e5,1e6 --setup './generate {rows} > {rows}.csv' --memory './load {rows}.csv'

Exit code: 0 measured; 2 bad usage, or the command failed. The finished runs are then still shown and saved.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The program and its arguments, in quotes, with {NAME} for the value. A .py file is run with python3
    #[arg(required = true, value_name = "COMMAND")]
    command: Vec<String>,
    /// The parameter, and three or more numbers. They should span 8× or more
    #[arg(short = 'L', long, required = true, num_args = 2, value_names = ["NAME", "VALUES"], allow_hyphen_values = true)]
    parameter_list: Vec<String>,
    /// Rank the lines by their CPU time at this value [default: 100 times the largest]
    #[arg(long, value_name = "VALUE", value_parser = values::number, allow_hyphen_values = true)]
    forecast: Option<f64>,
    /// Repeat the runs for at most this long. Each value runs at least once
    #[arg(long, value_name = "SECONDS", default_value_t = 60.0, value_parser = seconds)]
    budget: f64,
    /// Also fit each line's part of the memory peak, from one more run at each value
    #[arg(long)]
    memory: bool,
    /// Run the command in this shell: a command line, `default` for sh, or `none`
    #[arg(short = 'S', long, value_name = "SHELL")]
    shell: Option<String>,
    /// Run this once for each value, before all runs. Put {NAME} in the name of what it makes
    #[arg(short, long, value_name = "CMD")]
    setup: Option<String>,
    /// Run this before every run
    #[arg(short, long, value_name = "CMD")]
    prepare: Option<String>,
    /// Also count as yours the packages with this name, or the files with this path; '*' looks inside everything
    /// (repeatable)
    #[arg(long, value_name = "GLOB")]
    own: Vec<String>,
    /// How many rows. What is cut is summed in a last row
    #[arg(long, value_name = "N")]
    rows: Option<NonZeroUsize>,
    /// What goes to stdout
    #[arg(long, default_value = "text", value_parser = formats(["text", "markdown", "json", "html"]))]
    format: Format,
    /// Where the result is saved for `tare report`. A name such as page.html gets that report instead
    /// [default: .tare/]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let [(parameter, texts)] = &parameters::all(&args.parameter_list, &[], None)?[..] else {
        bail!("scale follows one parameter: give -L once, and write the others into the command");
    };
    let [command] = &args.command[..] else {
        bail!("scale takes one command: put quotes around it and its arguments");
    };
    let (values, slot) = (values::all(texts)?, format!("{{{parameter}}}"));
    ensure!(
        args.prepare.iter().chain([command]).any(|text| text.contains(&slot)),
        "the command has no {0}, so every value would run the same: put {0} where the size goes",
        safe::terminal(&slot)
    );
    let shell = args.shell.filter(|shell| shell != "none");
    let job = ScaleJob {
        command: command.clone(),
        parameter: parameter.clone(),
        values,
        forecast: args.forecast,
        budget_s: args.budget,
        memory: args.memory,
        own: args.own,
        shell: shell.map(|shell| if shell == "default" { "sh".to_owned() } else { shell }),
        setup: args.setup,
        prepare: args.prepare,
    };
    let session = Session::new(args.format, OutputStyle::Auto, args.output.as_deref(), &[])?;
    session.with_rows(args.rows.map(usize::from)).run(false, |observer| job.run(observer))?;
    Ok(ExitCode::SUCCESS)
}
