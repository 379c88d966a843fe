//! The outputs of one call, kept in files for the output check.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Error, Result, cannot};
use crate::launch::Launcher;

/// Longer than a step of the clock that stamps files.
const STAMP_STEP: Duration = Duration::from_millis(15);

#[derive(Clone, Debug)]
pub struct Capture {
    pub source: Source,
    /// Missing for a checked file that the call did not write.
    pub copy: Option<PathBuf>,
    /// A part of a returned value that could not be looked into.
    pub opaque: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Stdout,
    /// What a worker's first or second call returned.
    Returned {
        again: bool,
    },
    File(PathBuf),
}

/// Makes a call, and copies the checked files that it wrote into `folder`.
///
/// A file that the other side left behind must not pass for this side's, but it is the user's and stays.
pub(super) fn with_files(
    launcher: &Launcher,
    folder: &Path,
    call: impl FnOnce() -> Result<Capture>,
) -> Result<Vec<Capture>> {
    let stamp = |path: &PathBuf| {
        let metadata = fs::metadata(launcher.locate(path)).ok();
        metadata.map(|metadata| (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
    };
    let before: Vec<_> = launcher.check_files.iter().map(stamp).collect();
    if before.iter().any(Option::is_some) {
        std::thread::sleep(STAMP_STEP);
    }
    let mut captures = vec![call()?];
    for (number, (path, before)) in launcher.check_files.iter().zip(before).enumerate() {
        let is_written = stamp(path).is_some_and(|after| Some(after) != before);
        let copy = is_written.then(|| folder.join(format!("file-{number}")));
        if launcher.locate(path).metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(Error::Usage(format!(
                "--check-file {} is not a plain file: name each file",
                path.display()
            )));
        }
        if let Some(copy) = &copy {
            fs::copy(launcher.locate(path), copy).map_err(cannot(format!("copy {}", path.display())))?;
        }
        captures.push(Capture { source: Source::File(path.clone()), copy, opaque: None });
    }
    Ok(captures)
}
