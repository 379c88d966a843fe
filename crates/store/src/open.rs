//! Reads what a user names: saved files, other profilers' files, and folders of either.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;

use tare_core::analysis::merge::Merger;
use tare_core::import;
use tare_core::model::Note;
use tare_core::model::saved::{self, Kind, Saved};
use tare_core::report::units::counted;

use super::{Error, files_in, is_saved_name, kind, read};

/// Each holds up to two decoded files.
const MOST_READERS: usize = 3;

pub struct Opened {
    pub saved: Saved,
    /// The files that should be part of the result and could not be read.
    pub failures: Vec<Error>,
    /// The files in the folders that are not profiles.
    pub skipped: Vec<PathBuf>,
}

/// One file as it is, or several profiles merged. It fails only if nothing can be read.
pub fn open(paths: &[PathBuf]) -> Result<Opened, Error> {
    let (mut files, mut skipped, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        match profiles_in(path) {
            Ok((profiles, others)) => {
                files.extend(profiles);
                skipped.extend(others);
            }
            Err(error) => failures.push(error),
        }
    }
    let mut seen = HashSet::new();
    files.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    if let ([path], []) = (&files[..], &failures[..]) {
        return Ok(Opened { saved: open_file(path)?, failures, skipped });
    }

    let (mut merger, mut merged) = (Merger::default(), 0);
    open_each(&files, |path, opened| {
        match opened {
            Ok(Saved::Profile(profile)) => {
                merger.add(*profile).map_err(|error| Error::Merge(path.to_owned(), error))?;
                merged += 1;
            }
            Ok(_) => failures.push(Error::NotProfile(path.to_owned())),
            Err(error) => failures.push(error),
        }
        Ok(())
    })?;
    if merged == 0 {
        return Err(Error::Several(failures));
    }
    let mut profile = merger.finish().map_err(|error| Error::Merge(paths[0].clone(), error))?;
    if let Some(first) = failures.first() {
        let message =
            format!("This leaves out {}: {first}", counted(failures.len() as u64, "unreadable file"));
        profile.warnings.insert(0, Note::new("unreadable_files", message));
    }
    Ok(Opened { saved: Saved::Profile(Box::new(profile)), failures, skipped })
}

/// Hands the files over in order. Decoding takes longer than merging, so a few threads take turns to do it ahead.
fn open_each(
    files: &[PathBuf],
    mut take: impl FnMut(&Path, Result<Saved, Error>) -> Result<(), Error>,
) -> Result<(), Error> {
    let readers = thread::available_parallelism().map_or(1, usize::from).min(MOST_READERS);
    thread::scope(|scope| {
        let start = |first: usize| {
            let (sender, receiver) = mpsc::sync_channel(1);
            let turns = files.iter().skip(first).step_by(readers);
            let read = move || turns.map(|path| open_file(path)).try_for_each(|file| sender.send(file));
            _ = thread::Builder::new().spawn_scoped(scope, read);
            receiver
        };
        let receivers: Vec<_> = (0..readers).map(start).collect();
        for (path, receiver) in files.iter().zip(receivers.iter().cycle()) {
            // A limit on processes may have kept its thread from starting.
            take(path, receiver.recv().unwrap_or_else(|_| open_file(path)))?;
        }
        Ok(())
    })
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

/// A folder's profiles, and its other files. Beside tare's own profiles, exports would count twice.
fn profiles_in(folder: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>), Error> {
    let files = files_in(folder)?;
    if files.is_empty() {
        return Err(Error::EmptyFolder(folder.to_owned()));
    }
    let is_profile = |path: &PathBuf| kind(path).map_or(is_saved_name(path), |kind| kind == Kind::Profile);
    let (profiles, others): (Vec<_>, Vec<_>) = files.into_iter().partition(is_profile);
    Ok(if profiles.is_empty() { (others, profiles) } else { (profiles, others) })
}
