//! Reads `/proc/PID/maps`, and finds the files behind it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs::FromBufRead;
use procfs::process::{MMapPath, MemoryMap, MemoryMaps};

/// Empty if the process is gone, or closed to tare.
pub fn maps(pid: u32) -> Vec<MemoryMap> {
    let text = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    MemoryMaps::from_buf_read(String::from_utf8_lossy(&text).as_bytes()).map_or(Vec::new(), |maps| maps.0)
}

/// A path that may lead to a file that a process has mapped, once it has been renamed or deleted.
pub fn path_to(pid: u32, inode: u64) -> Option<PathBuf> {
    let map = maps(pid).into_iter().find(|map| map.inode == inode);
    map.and_then(|map| file_of(pid, &map)).map(|(file, _)| file)
}

/// A path that opens the very file that is mapped, and the one to show.
pub fn file_of(pid: u32, map: &MemoryMap) -> Option<(PathBuf, PathBuf)> {
    let MMapPath::Path(name) = &map.pathname else { return None };
    let name = PathBuf::from(name.to_string_lossy().trim_end_matches(" (deleted)"));
    let ((start, end), folder) = (map.address, PathBuf::from(format!("/proc/{pid}")));
    let is_mapped = |path: &PathBuf| path.metadata().is_ok_and(|file| file.ino() == map.inode);
    let file = [name.clone(), in_root(pid, &name), folder.join("exe")].into_iter().find(is_mapped);
    // Only a privileged user may open that.
    Some((file.unwrap_or_else(|| folder.join(format!("map_files/{start:x}-{end:x}"))), name))
}

pub fn in_root(pid: u32, path: &Path) -> PathBuf {
    Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path))
}
