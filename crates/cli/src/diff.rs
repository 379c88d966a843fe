//! `tare diff`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use tare_core::model::Profile;
use tare_core::model::saved::{Kind, Saved};
use tare_core::report::{Format, View};
use tare_store::{self as store, DEFAULT_FOLDER};

use crate::report::open;
use crate::report::output::{self, Output};
use crate::report::shape::{Lines, Shape};

#[derive(clap::Args)]
pub struct Args {
    /// A profile in any format that `tare report` reads, or a folder of them
    /// [default: the two newest profiles in .tare/]
    #[arg(requires = "new")]
    old: Option<PathBuf>,
    /// The same after the change
    new: Option<PathBuf>,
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
    let paths = match args.old.zip(args.new) {
        Some(paths) => paths.into(),
        None => newest_two()?,
    };
    let output = Output::new(args.output, args.format, &paths)?;
    let (mut old, mut new) = (whole_profile(&paths[0])?, whole_profile(&paths[1])?);
    // What either side hides or claims must be so in both, or it would show as a change.
    let hidden = [old.no_profiling.clone(), new.no_profiling.clone()].concat();
    (old.no_profiling, new.no_profiling) = (hidden.clone(), hidden);
    let own = [old.own.clone(), new.own.clone()].concat();
    (old.own, new.own) = (own.clone(), own);
    let shape = Shape { lines: args.lines, view: View::Lines };
    shape.add_to(&mut [&mut old, &mut new]);
    output.write(output.format.diff(&old, &new, shape.applied_to(output.style()))?.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn newest_two() -> Result<[PathBuf; 2]> {
    let saved = store::newest(Path::new(DEFAULT_FOLDER))?;
    // An unreadable file is kept, so that it is reported instead of passed over.
    let mut profiles =
        saved.into_iter().filter(|path| !matches!(store::kind(path), Ok(Kind::Comparisons | Kind::Suite)));
    match (profiles.next(), profiles.next()) {
        (Some(new), Some(old)) => Ok([old, new]),
        _ => bail!(
            "{DEFAULT_FOLDER}/ holds fewer than two profiles; name OLD and NEW, or use `tare run` twice"
        ),
    }
}

fn whole_profile(path: &Path) -> Result<Box<Profile>> {
    match open(&[path.to_owned()])? {
        (Saved::Profile(profile), ExitCode::SUCCESS) => Ok(profile),
        (Saved::Profile(_), _) => bail!("what is missing from {} would show as a change", store::shown(path)),
        _ => Err(store::Error::NotProfile(path.to_owned()).into()),
    }
}
