//! Saved results on disk.

mod ahead;
mod archive;
mod continuous;
mod destination;
mod open;
mod period;
mod place;
mod segments;
#[cfg(test)]
mod tests;
mod users;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub use archive::{Archive, Keep, Packed};
pub use destination::Destination;
pub use open::{Opened, open, open_within};
pub use period::{Bound, Period, PeriodError};
pub use place::create;
use tare_core::analysis::merge;
use tare_core::import::{FORMATS, ImportError};
use tare_core::model::saved::{self, Kind, MAX_BYTES, Saved};
use tare_core::report::{FormatError, safe};

/// Where results go unless the user names a place.
pub const DEFAULT_FOLDER: &str = ".tare";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {}{}", shown(.0), reason(.1), remedy(.1))]
    Read(PathBuf, io::Error),
    #[error("cannot read {}: {}", shown(.0), .1)]
    Decode(PathBuf, saved::Error),
    #[error("cannot write {}: {}; choose another place", shown(.0), reason(.1))]
    Write(PathBuf, io::Error),
    #[error("cannot write {}: {}", shown(.0), .1)]
    Format(PathBuf, FormatError),
    #[error("cannot read {}: {}", shown(.0), safe::terminal(&.1.to_string()))]
    Import(PathBuf, ImportError),
    #[error("cannot read {}: it is not a file of tare's, nor of another format that tare reads: {FORMATS}", shown(.0))]
    Unknown(PathBuf),
    #[error("cannot use {}: it holds a comparison or another result that is not a profile; give it to `tare report` alone", shown(.0))]
    NotProfile(PathBuf),
    #[error("cannot read {}: the folder holds no files", shown(.0))]
    EmptyFolder(PathBuf),
    #[error("cannot select from {}: {}", shown(.0), .1)]
    Period(PathBuf, PeriodError),
    #[error("cannot read {}: it is not the file of a continuous recording that its name says; rename it", shown(.0))]
    Misnamed(PathBuf),
    #[error("cannot merge {}: {}", shown(.0), .1)]
    Merge(PathBuf, merge::Error),
    #[error("{}", .0.iter().map(Error::to_string).collect::<Vec<_>>().join("\n"))]
    Several(Vec<Error>),
}

/// A path as it may be printed.
pub fn shown(path: &Path) -> String {
    safe::terminal(&path.to_string_lossy()).into_owned()
}

/// The system's words for an error.
pub fn reason(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}

fn remedy(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "; results are their owner's alone, so use sudo, or name one of your own"
        }
        _ => "",
    }
}

/// A file's bytes, up to the limit on what tare reads.
pub fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let failed = |error| Error::Read(path.to_owned(), error);
    let too_large = || Error::Decode(path.to_owned(), saved::Error::TooLarge);
    let mut file = File::open(path).map_err(failed)?;
    if file.metadata().map_err(failed)?.len() > MAX_BYTES {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    file.by_ref().take(4096).read_to_end(&mut bytes).map_err(failed)?;
    // No format starts with a page of zeros; sparse files and /dev/zero do, and are slow to read.
    if bytes.len() == 4096 && bytes.iter().all(|&byte| byte == 0) {
        return Err(Error::Decode(path.to_owned(), saved::Error::Foreign));
    }
    file.take(MAX_BYTES).read_to_end(&mut bytes).map_err(failed)?;
    if bytes.len() as u64 > MAX_BYTES { Err(too_large()) } else { Ok(bytes) }
}

pub fn load(path: &Path) -> Result<Saved, Error> {
    saved::decode(&read(path)?).map_err(|error| Error::Decode(path.to_owned(), error))
}

/// What a saved file holds, without reading all of it.
pub fn kind(path: &Path) -> Result<Kind, Error> {
    let file = File::open(path).map_err(|error| Error::Read(path.to_owned(), error))?;
    saved::kind(file).map_err(|error| Error::Decode(path.to_owned(), error))
}

/// A folder's files by name. Hidden ones are left out, such as saves in progress.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let failed = |error| Error::Read(folder.to_owned(), error);
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).map_err(failed)? {
        let entry = entry.map_err(failed)?;
        // A dangling link stays in the list, so that it is reported.
        let is_file = entry.file_type().is_ok_and(|kind| kind.is_file())
            || fs::metadata(entry.path()).map_or(true, |metadata| metadata.is_file());
        if is_file && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

fn is_saved_name(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "tare")
}

/// The saved results in a folder, newest first. A missing folder holds none.
pub fn newest(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut files = if folder.exists() { files_in(folder)? } else { Vec::new() };
    files.retain(|path| is_saved_name(path));
    files.sort_by_cached_key(|path| fs::metadata(path).and_then(|metadata| metadata.modified()).ok());
    files.reverse();
    Ok(files)
}
