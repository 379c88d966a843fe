//! Plain operations on the files of a checkout or of its copy.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

pub(super) fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::OpenOptions::new().append(true).open(path)?.write_all(bytes)
}

pub(super) fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    match fs::read_link(from) {
        Ok(target) => std::os::unix::fs::symlink(target, to),
        Err(_) => fs::copy(from, to).map(drop),
    }
}

pub(super) fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::read_dir(from)?.try_for_each(|entry| {
        let entry = entry?;
        let copy = if entry.file_type()?.is_dir() { copy_folder } else { copy_file };
        copy(&entry.path(), &to.join(entry.file_name()))
    })
}

pub(super) fn starts_with(path: &Path, start: &[u8]) -> bool {
    let mut read = vec![0; start.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut read)).is_ok() && read == start
}

/// An earlier run may have left it, and it is no part of a change.
pub(super) fn is_saved_result(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "tare")
}

pub(crate) fn is_compiled_program(path: &Path) -> bool {
    starts_with(path, b"\x7fELF")
}
