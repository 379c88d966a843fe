//! `tare report`.

pub mod output;
pub mod shape;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use output::{Output, say};
use tare_core::analysis::Part;
use tare_core::analysis::select::Selection;

use tare_core::model::saved::Saved;
use tare_core::model::{REGION, REQUEST};
use tare_core::report::{Format, shown, text};
use tare_core::secrets::mask;
use tare_store::{self as store, Bound, DEFAULT_FOLDER, Period};

#[derive(clap::Args)]
pub struct Args {
    /// Saved results, or pstats, pprof, folded or speedscope files. Several profiles are merged, and the files
    /// of `--every` joined in time
    /// [default: the newest result in .tare/]
    #[arg(value_name = "FILE|FOLDER")]
    inputs: Vec<PathBuf>,
    /// [default: what the name given to -o implies, or text]
    #[arg(long, value_parser = output::formats(Format::names()))]
    format: Option<Format>,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    #[command(flatten)]
    shape: shape::Shape,
    /// Leave out what came before this: a second of the run (a negative one counts from the end), a time of day such as
    /// 14:02, or an ISO 8601 moment
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    from: Option<Bound>,
    /// Leave out what came after this
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    to: Option<Bound>,
    /// Only what ran in the regions with this name, or below them; globs work too
    #[arg(long, value_name = "NAME")]
    region: Option<String>,
    /// Only the requests with this name, as in 'GET /orders/*'
    #[arg(long, value_name = "GLOB")]
    request: Option<String>,
    /// Only the samples that have a matching label, such as one of a pprof file's (repeatable)
    #[arg(long, value_name = "KEY=GLOB", value_parser = label)]
    label: Vec<(String, String)>,
    /// Only the threads whose name or id matches
    #[arg(long, value_name = "GLOB")]
    thread: Option<String>,
}

fn label(text: &str) -> Result<(String, String)> {
    let (key, glob) = text.split_once('=').context("give a key and a value, as in region=load")?;
    Ok((key.to_owned(), glob.to_owned()))
}

pub fn main(mut args: Args) -> Result<ExitCode> {
    if args.inputs.is_empty() {
        let newest = store::newest(Path::new(DEFAULT_FOLDER))?.into_iter().next();
        args.inputs.push(newest.with_context(|| {
            format!(
                "there is no saved result in {DEFAULT_FOLDER}/; name a file, or run a command such as `tare run` without -o"
            )
        })?);
    }
    let output = Output::new(args.output, args.format, &args.inputs)?;
    if args.shape.at.is_some() && ![Format::Text, Format::Markdown, Format::Html].contains(&output.format) {
        bail!("--at has no {} format; use text, markdown or html", output.format);
    }
    let period = Period { from: args.from, to: args.to };
    let (mut saved, window, status) = open(&args.inputs, period)?;
    let named = [(REGION, args.region), (REQUEST, args.request)].into_iter();
    let labels = named.filter_map(|(key, glob)| Some((key.to_owned(), glob?))).chain(args.label).collect();
    let selection = Selection { labels, thread: args.thread, ..window };
    let style = args.shape.applied_to(output.style());
    match &mut saved {
        Saved::Profile(profile) => {
            args.shape.add_to(&mut [profile]);
            let names: Vec<String> = args.inputs.iter().take(3).map(|path| store::shown(path)).collect();
            let more = if args.inputs.len() > names.len() { ", …" } else { "" };
            let part = Part { whole: profile, selections: &[selection] };
            let failed = |error| anyhow!("cannot select from {}{more}: {error}", names.join(", "));
            let report = match output.format {
                Format::Text => {
                    let (report, deeper) =
                        text::screen(&shown(part, style.layout).map_err(failed)?, style, &command());
                    [report, deeper].concat().into()
                }
                format => format.part(part, style).map_err(failed)?,
            };
            output.write(&report)?;
            output.format.notes(part).iter().for_each(|note| say(&note.message));
        }
        Saved::Scale(_) => {
            ensure!(
                selection == Selection::default() && period.is_all() && args.shape.has_only_rows(),
                "a result of `tare scale` takes only --rows, --format and -o; for --own, run `tare scale --own` again"
            );
            output.write(&output.format.render(&saved, style)?)?;
        }
        Saved::Heap(_) => {
            ensure!(
                selection == Selection::default() && period.is_all() && args.shape.has_only_rows(),
                "a result of `tare heap` takes only --rows, --format and -o"
            );
            output.write(&output.format.render(&saved, style)?)?;
        }
        _ if selection != Selection::default() || !period.is_all() => {
            bail!(
                "--from, --to, --region, --request, --label and --thread apply to profiles, and this is a comparison"
            )
        }
        _ if args.shape != shape::Shape::default() => {
            bail!(
                "--no-profiling, --own, --view, --measure, --at and --rows apply to profiles, and this is a comparison"
            )
        }
        _ => output.write(&output.format.render(&saved, style)?)?,
    }
    Ok(status)
}

/// The words that show the same profile again: those of this command, without what only concerns this report.
fn command() -> Vec<String> {
    const OWN: [&str; 6] = ["-o", "--output", "--format", "--rows", "--measure", "--view"];
    let (mut words, mut kept) = (std::env::args_os().skip(1), vec!["tare".to_owned()]);
    while let Some(word) = words.next().map(|word| word.to_string_lossy().into_owned()) {
        match OWN.iter().find_map(|option| word.strip_prefix(option)) {
            Some("") => drop(words.next()),
            Some(_) => {}
            None => kept.push(mask(&word).into_owned()),
        }
    }
    kept
}

/// What could be read, the window that is yet to be cut out of it, and a failing status if that is not all.
pub fn open(paths: &[PathBuf], period: Period) -> Result<(Saved, Selection, ExitCode)> {
    let opened = store::open_within(paths, period)?;
    opened.skipped.iter().for_each(|(path, why)| say(&format!("skipped {}: {why}", store::shown(path))));
    opened.failures.iter().for_each(|failure| say(&failure.to_string()));
    Ok((
        opened.saved,
        opened.selection,
        ExitCode::from(if opened.failures.is_empty() { 0 } else { crate::FAILED }),
    ))
}
