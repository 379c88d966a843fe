//! The folder of a continuous recording: it gains files, and loses the oldest.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{self, Path, PathBuf};
use std::time::{Duration, Instant, UNIX_EPOCH};

use rustix::fs::{AtFlags, Dir, Mode, OFlags, openat, unlinkat};
use tare_core::model::Profile;
use tare_core::model::saved::{self, Kind, Segment};

use super::destination::random;
use super::place::{Folders, Place};
use super::{DEFAULT_FOLDER, Destination, Error, segments};

/// Looking for the files of recordings that have ended takes one part in this many of the time.
const REST_FACTOR: u32 = 2000;

/// How much of the past a folder holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    Age(Duration),
    Bytes(u64),
}

/// A file that is ready to be written.
pub struct Packed {
    pub segment: Segment,
    bytes: Vec<u8>,
}

impl Packed {
    pub fn new(recording: u32, number: u64, profile: Profile) -> Self {
        let milliseconds = |time_s: Option<f64>| (time_s.unwrap_or(0.0) * 1e3).round() as u64;
        let (start_unix_ms, length_ms) = (milliseconds(profile.started_unix_s), milliseconds(profile.wall_s));
        let segment = Segment { recording, number, start_unix_ms, length_ms };
        Self { segment, bytes: saved::encode_segment(profile, segment) }
    }
}

struct Kept {
    segment: Segment,
    bytes: u64,
    /// Since the archive was opened, by a clock that nobody sets.
    ended_s: f64,
}

pub struct Archive {
    pub recording: u32,
    path: PathBuf,
    /// Since the process may change its folder meanwhile.
    absolute: PathBuf,
    missing: Folders,
    /// It holds the lock by which others know that this recording goes on.
    folder: OwnedFd,
    keep: Option<Keep>,
    /// This recording's files and those of recordings that have ended, oldest first.
    kept: VecDeque<Kept>,
    opened: Instant,
    next_search: Instant,
}

impl Archive {
    /// Makes the folder if it is missing, and fails unless it can be written in.
    pub fn open(path: Option<&Path>, keep: Option<Keep>) -> Result<Self, Error> {
        Destination::resolve(path.map(|path| path.join("")).as_deref(), Kind::Profile)?;
        let missing = if path.is_some() { Folders::Named } else { Folders::Default };
        let (path, recording) = (path.unwrap_or(Path::new(DEFAULT_FOLDER)).to_owned(), random());
        let failed = |error| Error::Write(path.clone(), error);
        let absolute = path::absolute(&path).map_err(failed)?;
        let folder = claim(&absolute, missing, recording).map_err(failed)?;
        let (kept, opened) = (VecDeque::new(), Instant::now());
        Ok(Self { recording, path, absolute, missing, folder, keep, kept, opened, next_search: opened })
    }

    /// The path to show to the user.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Old files go first, so that a full disk has room for the new one. The newest always stays.
    pub fn add(&mut self, file: &Packed) -> io::Result<PathBuf> {
        self.add_at(
            file,
            self.opened.elapsed().as_secs_f64(),
            UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
        )
    }

    pub(super) fn add_at(
        &mut self,
        Packed { segment, bytes }: &Packed,
        now_s: f64,
        unix_s: f64,
    ) -> io::Result<PathBuf> {
        // Somebody may have removed or replaced the folder.
        self.folder = claim(&self.absolute, self.missing, self.recording)?;
        if let Some(keep) = self.keep {
            if Instant::now() >= self.next_search {
                let start = Instant::now();
                self.search(now_s, unix_s);
                self.next_search = start + (REST_FACTOR * start.elapsed()).min(Duration::from_secs(600));
            }
            self.make_room(keep, bytes.len() as u64, now_s);
        }
        let path = self.absolute.join(segments::name(segment));
        Destination::write_new(&path, bytes)?;
        let kept = Kept { segment: *segment, bytes: bytes.len() as u64, ended_s: now_s };
        self.kept.extend(self.keep.map(|_| kept));
        Ok(path)
    }

    fn make_room(&mut self, keep: Keep, new_bytes: u64, now_s: f64) {
        let mut all_bytes = self.kept.iter().map(|kept| kept.bytes).sum::<u64>() + new_bytes;
        while let Some(oldest) = self.kept.front().filter(|oldest| match keep {
            Keep::Age(age) => now_s - oldest.ended_s >= age.as_secs_f64(),
            Keep::Bytes(most) => all_bytes > most,
        }) {
            // One that cannot be removed is found again by the next search.
            if self.size_of(&oldest.segment).is_some() {
                _ = unlinkat(&self.folder, segments::name(&oldest.segment), AtFlags::empty());
            }
            all_bytes -= oldest.bytes;
            self.kept.pop_front();
        }
    }

    /// Takes in the files of recordings that have ended, and forgets those that are gone.
    fn search(&mut self, now_s: f64, unix_s: f64) {
        let Ok(entries) = Dir::read_from(&self.folder) else { return };
        let named =
            |entry: rustix::fs::DirEntry| segments::named(Path::new(entry.file_name().to_str().ok()?));
        let mut listed: HashSet<Segment> = entries.map_while(Result::ok).filter_map(named).collect();
        self.kept.retain(|kept| listed.remove(&kept.segment));
        let mut goes_on = HashMap::new();
        for segment in listed {
            if !*goes_on
                .entry(segment.recording)
                .or_insert_with(|| is_claimed(&self.folder, segment.recording))
                && let Some(bytes) = self.size_of(&segment)
            {
                let ended_s = now_s - (unix_s - segment.unix_s().end).max(0.0);
                self.kept.push_back(Kept { segment, bytes, ended_s });
            }
        }
        self.kept.make_contiguous().sort_by(|left, right| left.ended_s.total_cmp(&right.ended_s));
    }

    /// Nothing unless its name is that of a plain file, whose header says that a recording gave it this very name.
    fn size_of(&self, segment: &Segment) -> Option<u64> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(openat(&self.folder, segments::name(segment), flags, Mode::empty()).ok()?);
        let found = file.metadata().ok().filter(|found| found.is_file())?;
        (saved::segment(file)? == *segment).then_some(found.len())
    }
}

/// Opens a folder, and locks the one byte of it that stands for a recording. The lock ends with the process.
fn claim(path: &Path, missing: Folders, recording: u32) -> io::Result<OwnedFd> {
    let place = Place::find(&path.join(".tare-none"), missing)?;
    let folder = openat(&place.folder, ".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    // Where there are no locks, the recordings in a folder all keep to the shortest `--keep`.
    lock(&folder, libc::F_OFD_SETLK, libc::F_RDLCK, recording);
    Ok(folder)
}

/// By another recording than the one that has this descriptor.
fn is_claimed(folder: &OwnedFd, recording: u32) -> bool {
    lock(folder, libc::F_OFD_GETLK, libc::F_WRLCK, recording) == Some(libc::F_RDLCK)
}

/// Returns the kind of lock that the kernel answers with.
fn lock(folder: &OwnedFd, command: i32, kind: i32, byte: u32) -> Option<i32> {
    let (l_type, l_whence) = (kind as i16, libc::SEEK_SET as i16);
    let mut lock = libc::flock { l_type, l_whence, l_start: byte.into(), l_len: 1, l_pid: 0 };
    // SAFETY: both commands take a pointer to such a record, and keep none.
    (unsafe { libc::fcntl(folder.as_raw_fd(), command, &mut lock) } == 0).then_some(lock.l_type.into())
}
