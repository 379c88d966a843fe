//! Evicting files from the page cache.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{Access, Advice, access, fadvise};
use tare_core::wording::units;

use crate::error::{Error, Result};

const TMPFS_MAGIC: u64 = 0x0102_1994;
/// Pages that are still being read ahead cannot be evicted yet.
const ATTEMPTS: u32 = 5;
/// A file's pages are looked up this many bytes at a time.
const WINDOW: u64 = 1 << 30;

/// Evicts a file, or all files under a folder. Where that cannot be shown to have worked, it says why.
pub(crate) fn evict(path: &Path) -> Result<Option<String>> {
    evict_all(path).map_err(|error| {
        Error::Usage(format!(
            "--cold cannot evict {}: {error}; name a readable file or folder",
            path.display()
        ))
    })
}

fn evict_all(path: &Path) -> io::Result<Option<String>> {
    let metadata = fs::metadata(path)?;
    if metadata.is_file() {
        return evict_file(path, &metadata);
    }
    let mut cause = None;
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        // Links to folders are not followed, since they may form a loop.
        if entry.file_type()?.is_dir() || entry.path().is_file() {
            cause = cause.or(evict_all(&entry.path())?);
        }
    }
    Ok(cause)
}

fn evict_file(path: &Path, metadata: &fs::Metadata) -> io::Result<Option<String>> {
    let (file, name) = (File::open(path)?, path.display());
    if metadata.len() > 0 && rustix::fs::fstatfs(&file)?.f_type as u64 == TMPFS_MAGIC {
        return Ok(Some(format!("{name} is on tmpfs, which keeps files in memory only: move it to a disk.")));
    }
    // The kernel tells only those who may write to a file which of its pages are cached.
    let can_verify =
        metadata.uid() == rustix::process::geteuid().as_raw() || access(path, Access::WRITE_OK).is_ok();
    let mut cached = 0;
    for attempt in 0..ATTEMPTS {
        std::thread::sleep(Duration::from_millis(5) * attempt * attempt);
        // Dirty pages stay until they are written. A read-only file system has none, and may refuse the call.
        let _ = file.sync_data();
        fadvise(&file, 0, None, Advice::DontNeed)?;
        cached = match cached_bytes(&file, metadata.len()) {
            Ok(0) => return Ok(None),
            Ok(cached) if can_verify => cached,
            _ => {
                return Ok(Some(format!(
                    "Whether {name} left the cache cannot be seen: use a copy that you own."
                )));
            }
        };
    }
    let cached = units::bytes(cached.min(metadata.len()));
    Ok(Some(format!(
        "{cached} of {name} stayed in the cache: close every memory map of it before the call returns."
    )))
}

fn cached_bytes(file: &File, length: u64) -> io::Result<u64> {
    let page = rustix::param::page_size();
    let mut pages = 0;
    for start in (0..length).step_by(WINDOW as usize) {
        let size = (length - start).min(WINDOW) as usize;
        let map = memmap2::MmapOptions::new().offset(start).len(size).map_raw_read_only(file)?;
        let mut states = vec![0u8; size.div_ceil(page)];
        // SAFETY: the range is one whole mapping, and `states` has a byte for each of its pages.
        if unsafe { libc::mincore(map.as_mut_ptr().cast(), size, states.as_mut_ptr()) } != 0 {
            return Err(io::Error::last_os_error());
        }
        pages += states.iter().filter(|&state| state & 1 == 1).count();
    }
    Ok((pages * page) as u64)
}
