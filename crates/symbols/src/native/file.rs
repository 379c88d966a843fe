//! One version of a file, which is opened anew for each later read and may be gone by then.

use std::cell::Cell;
use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use tare_wire::build;

use super::maps::path_to;
use crate::foreign;

/// Differs between any two versions.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Version {
    device: u64,
    inode: u64,
    pub modified: SystemTime,
    pub length: u64,
    /// Two writes can come within one step of the clock.
    pub build: u64,
}

impl Version {
    fn of(file: &File) -> Option<Self> {
        let mut head = [0; build::HEAD_BYTES];
        let length = file.read_at(&mut head, 0).ok()?;
        let found: Metadata = file.metadata().ok()?;
        Some(Self {
            device: found.dev(),
            inode: found.ino(),
            modified: found.modified().ok()?,
            length: found.len(),
            build: build::fingerprint(&head[..length])?,
        })
    }
}

struct Opened {
    file: File,
    wanted: Version,
    /// What it was when it was opened, which may be a copy of that.
    found: Version,
}

thread_local! {
    static IS_IN_BURST: Cell<bool> = const { Cell::new(false) };
    static LAST_READ: Cell<Option<Opened>> = const { Cell::new(None) };
}

/// Keeps the file that was read last open meanwhile, since opening takes longer than most reads. `work` must not wait.
pub fn in_a_burst<T>(work: impl FnOnce() -> T) -> T {
    IS_IN_BURST.set(true);
    let result = work();
    IS_IN_BURST.set(false);
    LAST_READ.take();
    result
}

pub struct BinaryFile {
    pub version: Version,
    /// Then another copy of the same build will do.
    pub has_build_id: AtomicBool,
    /// A read has failed, since the file had changed.
    pub was_lost: AtomicBool,
    path: Mutex<PathBuf>,
    /// It stays open from [`Self::find`] to [`Self::close`], for the many small reads of its headers.
    opened: Mutex<Option<File>>,
    /// The first and the last process that loaded it. They may still lead to it once its name does not.
    users: Mutex<Vec<u32>>,
}

impl BinaryFile {
    pub fn find(path: &Path) -> Option<Self> {
        let file = foreign::open(path)?;
        Some(Self {
            version: Version::of(&file)?,
            opened: Mutex::new(Some(file)),
            has_build_id: false.into(),
            was_lost: false.into(),
            path: Mutex::new(path.to_owned()),
            users: Mutex::default(),
        })
    }

    /// Says whether all that was read so far is of this version.
    pub fn close(&self) -> bool {
        let file = self.opened.lock().ok().and_then(|mut file| file.take());
        file.is_some_and(|file| Version::of(&file) == Some(self.version))
    }

    pub fn add_user(&self, pid: u32, path: &Path) {
        if let (Ok(mut users), Ok(mut known)) = (self.users.lock(), self.path.lock()) {
            users.truncate(1);
            users.push(pid);
            path.clone_into(&mut known);
        }
    }

    /// Gives bytes of this version or none.
    pub fn read(&self, range: Range<u64>) -> Option<Vec<u8>> {
        let length = range.end.checked_sub(range.start).filter(|_| range.end <= self.version.length)?;
        let mut bytes = foreign::room(length as usize)?;
        bytes.resize(length as usize, 0);
        if let Some(file) = &*self.opened.lock().ok()? {
            return file.read_exact_at(&mut bytes, range.start).ok().map(|()| bytes);
        }
        let mut read_from = |opened: Opened| {
            opened.file.read_exact_at(&mut bytes, range.start).ok()?;
            (Version::of(&opened.file)? == opened.found)
                .then(|| LAST_READ.set(IS_IN_BURST.get().then_some(opened)))
        };
        if LAST_READ.take().filter(|last| last.wanted == self.version).and_then(&mut read_from).is_some() {
            return Some(bytes);
        }
        let mut read = |path: &Path| {
            let file = foreign::open(path)?;
            let found = Version::of(&file).filter(|found| self.is(found))?;
            read_from(Opened { file, wanted: self.version, found })
        };
        let mut path = self.path.lock().ok()?;
        if read(&path).is_none() {
            let mut users = self.users.lock().ok()?;
            let found = users
                .iter()
                .filter_map(|&pid| path_to(pid, self.version.inode))
                .find(|it| read(it).is_some());
            if found.is_none() {
                // Their lists of mappings are long, and will not lead to it later either.
                users.clear();
                self.was_lost.store(true, Relaxed);
            }
            *path = found?;
        }
        Some(bytes)
    }

    fn is(&self, found: &Version) -> bool {
        let is_copy = (found.build, found.length) == (self.version.build, self.version.length);
        *found == self.version || is_copy && self.has_build_id.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_gives_no_bytes_of_another_version_and_leaves_nothing_open() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("copy");
        std::fs::copy("/bin/true", &path).unwrap();
        let file = BinaryFile::find(&path).filter(BinaryFile::close).unwrap();
        let is_open = || {
            let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
            descriptors.filter_map(|it| it.path().read_link().ok()).any(|target| target == path)
        };
        assert!(in_a_burst(|| file.read(0..4).is_some() && is_open()) && !is_open());
        assert!(file.read(0..4).is_some() && !is_open());
        in_a_burst(|| {
            assert_eq!(file.read(1..4).unwrap(), b"ELF");
            std::fs::copy("/bin/sh", &path).unwrap();
            assert_eq!(file.read(1..4), None);
        });
    }
}
