//! A running process as a [`Source`], and the reasons for not reading one.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use procfs::process::{MMPermissions, MMapPath};
use rustc_hash::FxHashMap;
use tare_core::model::heap::Reading;
use tare_core::wording::units::{bytes, count};
use tare_symbols::native::{interpreter, maps};
use tare_sys::pages::{PageMap, page_bytes};
use tare_sys::{limits, proc};
use tare_wire::memory::Memory;
use tare_wire::python::{Interpreter, Symbols};
use zerocopy::IntoBytes;

use crate::source::{Pages, Source};
use crate::{Familiar, Progress, Stop};

/// The most that tare needs for an object and its references.
const BYTES_PER_OBJECT: u64 = 80;
/// Reading the list of mappings holds up the program's own calls of `mmap`, so it takes at most this part of the time.
const MAPS_REST: u32 = 20;
const IS_PRESENT: u64 = 1 << 63;

/// The most resident memory of its own that a process may have, in bytes.
#[derive(Clone, Copy)]
pub struct Limit(pub u64);

impl Limit {
    pub const DEFAULT: Self = Self(32 << 30);
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it runs no Python. For a native program's memory, start it with `tare run --leaks`")]
    NoPython,
    #[error(
        "its Python is not one whose objects tare knows: CPython 3.11 to 3.15, and free-threaded from 3.14. If it is still starting, try again"
    )]
    UnknownPython,
    #[error("it holds {}, which is past the limit of {}. Raise that with --limit", bytes(*.0), bytes(*.1))]
    PastLimit(u64, u64),
    #[error(
        "its objects are too many: the free memory has room for {} of them, and tare can follow them through 32 GiB. Free some memory, or read it earlier in its growth",
        count(*.0)
    )]
    TooMany(u64),
    #[error("it ended, or became another program, while it was read")]
    Ended,
    #[error("the reading was interrupted")]
    Cancelled,
    #[error("its memory cannot be opened ({0}). Run tare as the same user, or with sudo")]
    Closed(io::Error),
}

pub struct Process {
    pub pid: u32,
    symbols: Symbols,
    familiar: Familiar,
    /// `process_vm_readv` pins pages, and for that the kernel copies each that a worker shares with its master. Reading
    /// this file does not.
    memory: File,
    pages: Option<PageMap>,
    /// In order: the private and writable mappings, those of them without a file, and all that must not be read.
    data: Vec<Range<u64>>,
    anonymous: Vec<Range<u64>>,
    forbidden: Vec<Range<u64>>,
    next_refresh: Instant,
}

/// The process and its descendants, parents first.
pub fn family(root: u32) -> Vec<u32> {
    let mut children = FxHashMap::<u32, Vec<u32>>::default();
    for (pid, stat) in proc::processes().filter_map(|pid| Some((pid, proc::stat(pid)?))) {
        children.entry(stat.ppid as u32).or_default().push(pid);
    }
    let (mut family, mut done) = (vec![root], 0);
    while let Some(pid) = family.get(done) {
        family.extend(children.remove(pid).into_iter().flatten().filter(|&pid| pid != std::process::id()));
        done += 1;
    }
    family
}

/// What it has resident that is private and belongs to no file.
pub fn resident_bytes(pid: u32) -> Option<u64> {
    proc::field_bytes(&std::fs::read(format!("/proc/{pid}/status")).ok()?, "RssAnon:")
}

fn overlaps(ranges: &[Range<u64>], wanted: Range<u64>) -> bool {
    ranges.get(ranges.partition_point(|it| it.end <= wanted.start)).is_some_and(|it| it.start < wanted.end)
}

impl Process {
    pub fn open(pid: u32, Limit(limit): Limit) -> Result<Self, Error> {
        let memory = File::open(format!("/proc/{pid}/mem"))
            .map_err(|error| if proc::is_gone(&error) { Error::Ended } else { Error::Closed(error) })?;
        let (symbols, familiar, data, anonymous, forbidden) = Default::default();
        let (pages, next_refresh) = (PageMap::open(pid), Instant::now());
        let mut process =
            Self { pid, symbols, familiar, memory, pages, data, anonymous, forbidden, next_refresh };
        process.symbols = interpreter::symbols(pid, &mut Pages::new(&mut process));
        let python = Interpreter::inspect(process.symbols, &mut Pages::new(&mut process));
        match resident_bytes(pid) {
            None => Err(Error::Ended),
            _ if process.symbols.code_type == 0 => Err(Error::NoPython),
            _ if python.is_none() => Err(Error::UnknownPython),
            Some(resident) if resident > limit => Err(Error::PastLimit(resident, limit)),
            Some(_) => Ok(process),
        }
    }

    pub fn command(&self) -> Vec<String> {
        let line = std::fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&line).trim_end_matches('\0').split('\0').map(str::to_owned).collect()
    }

    pub fn read_heap(&mut self, progress: Progress) -> Result<Reading, Error> {
        let (start, now) = (Instant::now(), SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
        let resident = resident_bytes(self.pid).ok_or(Error::Ended)?;
        let (symbols, most_objects) = (self.symbols, self.room_bytes(resident) / BYTES_PER_OBJECT);
        self.next_refresh = start;
        self.refresh();
        let mut familiar = std::mem::take(&mut self.familiar);
        let reading = crate::read(self, symbols, most_objects as usize, &mut familiar, progress);
        self.familiar = familiar;
        // The file stays with the program that it was opened for, and is empty once that is gone.
        Pages::new(self).word(symbols.code_type).ok_or(Error::Ended)?;
        match reading {
            Ok(reading) => Ok(Reading {
                started_unix_s: now.as_secs_f64(),
                took_s: start.elapsed().as_secs_f64(),
                resident_bytes: resident_bytes(self.pid).filter(|_| self.pages.is_some()),
                ..reading
            }),
            Err(Stop::UnknownLayout) => Err(Error::UnknownPython),
            Err(Stop::TooLarge) => Err(Error::TooMany(most_objects)),
            Err(Stop::Cancelled) => Err(Error::Cancelled),
        }
    }

    /// What tare may take without bringing the kernel to kill the program: half of what is free, for both of them.
    fn room_bytes(&self, resident: u64) -> u64 {
        let machine =
            std::fs::read("/proc/meminfo").ok().and_then(|it| proc::field_bytes(&it, "MemAvailable:"));
        let limit = limits::memory_bytes(std::process::id());
        let is_same_group = limit == limits::memory_bytes(self.pid);
        let group = limit.map(|limit| limit.saturating_sub(if is_same_group { resident } else { 0 }));
        machine.into_iter().chain(group).min().unwrap_or(u64::MAX) / 2
    }
}

impl Source for Process {
    fn read(&mut self, address: u64, words: &mut [u64]) -> usize {
        let bytes = words.as_mut_bytes();
        let next = self.forbidden.get(self.forbidden.partition_point(|it| it.end <= address));
        let allowed =
            next.map_or(u64::MAX, |next| next.start.saturating_sub(address)).min(bytes.len() as u64);
        self.memory.read_at(&mut bytes[..allowed as usize], address).unwrap_or(0) / 8
    }

    fn is_data(&self, address: u64) -> bool {
        overlaps(&self.data, address..address.saturating_add(1))
    }

    fn refresh(&mut self) {
        let start = Instant::now();
        if start < self.next_refresh {
            return;
        }
        (self.data, self.anonymous, self.forbidden) = Default::default();
        for map in maps(self.pid) {
            let range = map.address.0..map.address.1;
            let is_device = matches!(&map.pathname, MMapPath::Path(path) if path.starts_with("/dev"));
            // Reading a device's memory can have effects, and reading a shared file's can make the program's disk work.
            if is_device || map.perms.contains(MMPermissions::SHARED) {
                self.forbidden.push(range);
            } else if map.perms.contains(MMPermissions::READ | MMPermissions::WRITE) {
                self.anonymous.extend((map.inode == 0).then(|| range.clone()));
                self.data.push(range);
            }
        }
        self.next_refresh = start + (start.elapsed() * MAPS_REST).min(Duration::from_secs(1));
    }

    fn anonymous(&self) -> Vec<Range<u64>> {
        self.anonymous.clone()
    }

    fn resident(&mut self, range: Range<u64>) -> Vec<Range<u64>> {
        let (mut runs, page) = (Vec::<Range<u64>>::new(), page_bytes());
        let add = |first: u64, entries: &[u64]| {
            for (start, _) in
                (first..).step_by(page as usize).zip(entries).filter(|it| it.1 & IS_PRESENT != 0)
            {
                let part = start.max(range.start)..range.end.min(start + page);
                match runs.last_mut() {
                    Some(last) if last.end == part.start => last.end = part.end,
                    _ => runs.push(part),
                }
            }
        };
        self.pages.as_ref().map(|pages| pages.visit(range.start, range.end - range.start, add));
        runs
    }
}
