//! `tare diff`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};
use tare_core::analysis::Part;
use tare_core::model::heap::Heap;
use tare_core::model::saved::{Kind, Saved};
use tare_core::model::{Profile, REQUEST};
use tare_core::report::Format;
use tare_store::{self as store, Bound, DEFAULT_FOLDER, Period};

use crate::report::open;
use crate::report::output::{self, Output};
use crate::report::shape::{Lines, Shape};

#[derive(clap::Args)]
pub struct Args {
    /// A profile in any format that `tare report` reads, a folder of them, or a result of `tare heap`
    /// [default: the two newest profiles or heaps in .tare/]
    old: Option<PathBuf>,
    /// The same after the change [default with windows: OLD]
    new: Option<PathBuf>,
    /// Of OLD, leave out what came before this second of the run, time of day or ISO 8601 moment
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    old_from: Option<Bound>,
    /// Of OLD, leave out what came after this
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    old_to: Option<Bound>,
    /// Of NEW, leave out what came before this
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    new_from: Option<Bound>,
    /// Of NEW, leave out what came after this
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    new_to: Option<Bound>,
    /// Only the requests with this name, as in 'GET /orders/*'
    #[arg(long, value_name = "GLOB")]
    request: Option<String>,
    /// [default: what the name given to -o implies, or text]
    #[arg(long, value_parser = output::formats(["text", "markdown", "json", "html"]))]
    format: Option<Format>,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    #[command(flatten)]
    lines: Lines,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let periods =
        [(args.old_from, args.old_to), (args.new_from, args.new_to)].map(|(from, to)| Period { from, to });
    let paths = match (args.old, args.new) {
        (Some(old), Some(new)) => [old, new],
        (Some(_), None) if periods.iter().all(Period::is_all) => {
            bail!(
                "there is nothing to compare it with; name <NEW> too, or choose windows with --old-to and --new-from"
            )
        }
        (Some(both), None) => [both.clone(), both],
        (None, _) => newest_two()?,
    };
    let output = Output::new(args.output, args.format, &paths)?;
    if paths.iter().any(|path| is_heap(path)) {
        let shape = Shape { lines: args.lines, ..Shape::default() };
        ensure!(
            periods.iter().all(Period::is_all) && args.request.is_none() && shape.has_only_rows(),
            "results of `tare heap` take only --rows, --format and -o"
        );
        let (old, new) = (heap(&paths[0])?, heap(&paths[1])?);
        output.write(output.format.heap_diff(&old, &new, shape.applied_to(output.style()))?.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    let request = args.request.as_deref();
    let (mut old, mut new) = (side(&paths[0], periods[0], request)?, side(&paths[1], periods[1], request)?);
    // What either side hides or claims must be so in both, or it would show as a change.
    let hidden = [old.no_profiling.clone(), new.no_profiling.clone()].concat();
    (old.no_profiling, new.no_profiling) = (hidden.clone(), hidden);
    let own = [old.own.clone(), new.own.clone()].concat();
    (old.own, new.own) = (own.clone(), own);
    let shape = Shape { lines: args.lines, ..Shape::default() };
    shape.add_to(&mut [&mut old, &mut new]);
    output.write(output.format.diff(&old, &new, shape.applied_to(output.style()))?.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn newest_two() -> Result<[PathBuf; 2]> {
    let saved = store::newest(Path::new(DEFAULT_FOLDER))?;
    let wanted = if saved.first().is_some_and(|newest| is_heap(newest)) { Kind::Heap } else { Kind::Profile };
    // An unreadable file is kept, so that it is reported instead of passed over.
    let mut profiles = saved.into_iter().filter(|path| !store::kind(path).is_ok_and(|kind| kind != wanted));
    match (profiles.next(), profiles.next()) {
        (Some(new), Some(old)) => Ok([old, new]),
        _ if wanted == Kind::Heap => bail!(
            "the newest result in {DEFAULT_FOLDER}/ is its only heap; name OLD and NEW, or use `tare heap` again"
        ),
        _ => bail!(
            "{DEFAULT_FOLDER}/ holds fewer than two profiles; name OLD and NEW, or use `tare run` twice"
        ),
    }
}

/// A pipe can be read only once, so its kind is not asked for.
fn is_heap(path: &Path) -> bool {
    path.is_file() && store::kind(path).is_ok_and(|kind| kind == Kind::Heap)
}

fn heap(path: &Path) -> Result<Box<Heap>> {
    match open(&[path.to_owned()], Period::default())?.0 {
        Saved::Heap(heap) => Ok(heap),
        _ => bail!(
            "{} holds no heap, and the other file does; give two results of `tare heap`",
            store::shown(path)
        ),
    }
}

fn side(path: &Path, period: Period, request: Option<&str>) -> Result<Profile> {
    match open(&[path.to_owned()], period)? {
        (Saved::Profile(whole), _, ExitCode::SUCCESS) if period.is_all() && request.is_none() => Ok(*whole),
        (Saved::Profile(whole), mut window, ExitCode::SUCCESS) => {
            window.labels.extend(request.map(|glob| (REQUEST.to_owned(), glob.to_owned())));
            match (Part { whole: &whole, selections: &[window] }).recorded() {
                Ok(part) => Ok(part.into_owned()),
                Err(error) => Err(anyhow!("cannot select from {}: {error}", store::shown(path))),
            }
        }
        (Saved::Profile(_), ..) => {
            bail!("what is missing from {} would show as a change", store::shown(path))
        }
        _ => Err(store::Error::NotProfile(path.to_owned()).into()),
    }
}
