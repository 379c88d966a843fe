//! Reads what a user names: saved files, other profilers' files, and folders of either.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use tare_core::analysis::merge::Merger;
use tare_core::analysis::select::Selection;
use tare_core::import;
use tare_core::model::saved::{self, Kind, Saved, Segment};
use tare_core::model::{Note, Profile};
use tare_core::report::units::counted;

use super::ahead::open_each;
use super::period::{self, Bound, Period, PeriodError};
use super::{Error, continuous, files_in, is_saved_name, kind, read, segments};

pub struct Opened {
    pub saved: Saved,
    /// The window that is yet to be cut out of it.
    pub selection: Selection,
    /// The files that should be part of the result and could not be read.
    pub failures: Vec<Error>,
    /// The files in the folders that are left out, and why.
    pub skipped: Vec<(PathBuf, &'static str)>,
}

/// What some paths lead to.
#[derive(Default)]
struct Inputs {
    files: Vec<PathBuf>,
    continuous: continuous::Files,
    failures: Vec<Error>,
    skipped: Vec<(PathBuf, &'static str)>,
}

/// One file as it is, or several profiles merged. It fails only if nothing can be read.
pub fn open(paths: &[PathBuf]) -> Result<Opened, Error> {
    open_within(paths, Period::default())
}

/// The same, but of continuous recordings only the files that a period needs.
pub fn open_within(paths: &[PathBuf], period: Period) -> Result<Opened, Error> {
    let Inputs { files, continuous, mut failures, skipped } = Inputs::of(paths);
    // Beside other profiles, seconds count from the start of them all.
    let narrowed = if files.is_empty() { period } else { Period::default() };
    let mut joined = None;
    if !continuous.is_empty() {
        joined = continuous.open(&paths[0], narrowed, &TimeZone::system(), &mut failures)?;
    }
    let mut saved = match (joined, &files[..], &failures[..]) {
        (Some(joined), [], _) => Saved::Profile(Box::new(joined)),
        (None, [path], []) => open_file(path)?,
        (joined, ..) => Saved::Profile(Box::new(merge(joined, &files, &paths[0], &mut failures)?)),
    };
    let left = if files.is_empty() { Period::default() } else { period };
    let seconds = |bound| if let Some(Bound::Seconds(seconds)) = bound { Some(seconds) } else { None };
    let mut selection =
        Selection { from_s: seconds(left.from), to_s: seconds(left.to), ..Selection::default() };
    if let Saved::Profile(profile) = &mut saved {
        if let Some(first) = failures.first() {
            let message =
                format!("This leaves out {}: {first}", counted(failures.len() as u64, "unreadable file"));
            profile.warnings.insert(0, Note::new("unreadable_files", message));
        }
        // The seconds of a saved window count from a file that its reader never saw.
        if profile.is_continuous && profile.unix_s().is_some() {
            profile.zone.get_or_insert_with(TimeZone::system);
        }
        if left.is_by_the_clock() {
            selection =
                by_the_clock(profile, left).map_err(|error| Error::Period(paths[0].clone(), error))?;
        }
    }
    Ok(Opened { saved, selection, failures, skipped })
}

/// In the profile's own seconds.
fn by_the_clock(profile: &mut Profile, period: Period) -> Result<Selection, PeriodError> {
    let (start_s, recorded) = profile.started_unix_s.zip(profile.unix_s()).ok_or(PeriodError::NoClock)?;
    let zone = profile.zone.insert(TimeZone::system());
    let window = period.resolve(&recorded, zone)?;
    if window.start >= recorded.end || window.end <= recorded.start {
        return Err(PeriodError::Outside(period::shown(&recorded, zone)));
    }
    let from_s = Some(window.start.max(recorded.start) - start_s);
    Ok(Selection { from_s, to_s: Some(window.end - start_s), ..Selection::default() })
}

fn merge(
    joined: Option<Profile>,
    files: &[PathBuf],
    name: &Path,
    failures: &mut Vec<Error>,
) -> Result<Profile, Error> {
    let (mut merger, mut merged) = (Merger::default(), 0);
    let mut add = |path: &Path, profile| {
        merged += 1;
        merger.add(profile).map_err(|error| Error::Merge(path.to_owned(), error))
    };
    joined.into_iter().try_for_each(|joined| add(name, joined))?;
    open_each(
        files,
        |path| open_file(path),
        |path, opened| {
            match opened {
                Ok(Saved::Profile(profile)) => add(path, *profile)?,
                Ok(_) => failures.push(Error::NotProfile(path.to_owned())),
                Err(error) => failures.push(error),
            }
            Ok(())
        },
    )?;
    if merged == 0 {
        return Err(Error::Several(std::mem::take(failures)));
    }
    merger.finish().map_err(|error| Error::Merge(name.to_owned(), error))
}

impl Inputs {
    fn of(paths: &[PathBuf]) -> Self {
        let mut inputs = Self::default();
        for path in paths {
            if path.is_dir() {
                inputs.add_folder(path).unwrap_or_else(|error| inputs.failures.push(error));
            } else if let Some(segment) = header_of(path) {
                inputs.continuous.add(segment, path.clone(), false);
            } else {
                inputs.files.push(path.clone());
            }
        }
        let mut seen = HashSet::new();
        inputs.files.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
        inputs
    }

    /// Beside tare's own profiles, exports would count twice. So would profiles beside a continuous recording.
    fn add_folder(&mut self, folder: &Path) -> Result<(), Error> {
        let (mut profiles, mut others, mut is_continuous) = (Vec::new(), Vec::new(), false);
        for path in files_in(folder)? {
            if let Some(segment) = segments::named(&path).or_else(|| header_of(&path)) {
                self.continuous.add(segment, path, true);
                is_continuous = true;
            } else if kind(&path).map_or(is_saved_name(&path), |kind| kind == Kind::Profile) {
                profiles.push(path);
            } else {
                others.push(path);
            }
        }
        if is_continuous {
            self.skipped
                .extend(profiles.drain(..).map(|path| (path, "not a file of the continuous recording")));
        } else if profiles.is_empty() && others.is_empty() {
            return Err(Error::EmptyFolder(folder.to_owned()));
        } else if profiles.is_empty() {
            profiles = std::mem::take(&mut others);
        }
        self.files.extend(profiles);
        self.skipped.extend(others.into_iter().map(|path| (path, "not a saved profile")));
        Ok(())
    }
}

/// A pipe can be read only once.
fn header_of(path: &Path) -> Option<Segment> {
    saved::segment(path.is_file().then(|| File::open(path))?.ok()?)
}

fn open_file(path: &Path) -> Result<Saved, Error> {
    let bytes = read(path)?;
    match saved::decode(&bytes) {
        Err(saved::Error::Foreign) => match import::read(&bytes) {
            Ok(Some(profile)) => Ok(Saved::Profile(Box::new(profile))),
            Ok(None) => Err(Error::Unknown(path.to_owned())),
            Err(error) => Err(Error::Import(path.to_owned(), error)),
        },
        decoded => decoded.map_err(|error| Error::Decode(path.to_owned(), error)),
    }
}
