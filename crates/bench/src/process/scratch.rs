//! A job's temporary folders.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tempfile::TempDir;

use crate::error::{Result, cannot};

/// The folder that holds all scratch folders, in a process that has a sweeper.
pub(super) static FOLDER: OnceLock<PathBuf> = OnceLock::new();

/// A folder that no other user can enter.
pub(crate) fn scratch() -> Result<TempDir> {
    let parent = FOLDER.get().cloned().unwrap_or_else(std::env::temp_dir);
    let folder = tempfile::Builder::new()
        .prefix("tare-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent);
    folder.map_err(cannot("make a temporary folder (set TMPDIR to a writable one)"))
}

/// Builds leave folders that are read-only, as Go's cache of modules is.
pub(crate) fn remove(folder: &Path) {
    fn unlock(folder: &Path) {
        let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| unlock(&entry.path()));
    }
    if fs::remove_dir_all(folder).is_err() {
        unlock(folder);
        let _ = fs::remove_dir_all(folder);
    }
}
