//! `tare bench`.

use std::process::ExitCode;

use tare_core::model::comparison::Kind;

use crate::compare::options::Options;

const EXAMPLES: &str = "\
Examples:
  tare bench 'gzip -1 -c data' 'gzip -9 -c data' --export-json times.json
  tare bench read.py:whole read.py:windows --memory --io --cold data/

Exit code: 0 measured; 2 bad usage, or a variant failed or timed out.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Each is a command, file.py:function or package.module:function
    #[arg(required = true, value_name = "VARIANT")]
    variants: Vec<String>,
    /// Accepted for symmetry with `tare compare`: a benchmark never checks outputs
    #[arg(long, hide = true)]
    no_check: bool,
    #[command(flatten)]
    options: Options,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    args.options.run(&args.options.job(Kind::Bench, args.variants)?)?;
    Ok(ExitCode::SUCCESS)
}
