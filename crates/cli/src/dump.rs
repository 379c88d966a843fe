//! `tare dump`.

use std::process::ExitCode;

use anyhow::Result;
use tare_core::report::{Format, dump};
use tare_record::attach::Process;

use crate::attach::Stops;
use crate::report::output::{Output, formats};

pub const EXAMPLES: &str = "\
Examples:
  tare dump 4242                  where is each thread and asyncio task, now?
  tare dump 4242 --locals         with the variables of each frame
  tare dump 4242 --format json    for a script

Frames come innermost first, and > marks your own.";

#[derive(clap::Args)]
pub struct Args {
    /// The process. Its descendants are shown with it
    pid: u32,
    #[arg(long, default_value = "text", value_parser = formats(["text", "json"]))]
    format: Format,
    /// Show every frame. Otherwise the text folds runs of library frames into one row
    #[arg(long)]
    all_frames: bool,
    /// Show the arguments and variables of Python frames, in short form and without secrets
    #[arg(long)]
    locals: bool,
    #[command(flatten)]
    stops: Stops,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let (dump, output) = (
        Process::open(args.pid, args.stops.stop)?.dump(args.locals)?,
        Output::new(None, Some(args.format), &[])?,
    );
    let text = if args.format == Format::Json {
        dump::json(&dump)
    } else {
        dump::text(&dump, args.all_frames, output.style())
    };
    output.write(text.as_bytes()).map(|()| ExitCode::SUCCESS)
}
