//! A process's executable memory as the kernel lists it, which is right where the loader's paths are not.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use procfs::process::{MMPermissions, MMapPath, MemoryMap};
use rustc_hash::FxHashMap;
use tare_sys::memory::Live;
use tare_wire::memory::Memory;

use super::binary::{Binaries, Binary, Role, build_at};
use super::maps::{file_of, in_root, maps};
use super::space::AddressSpace;
use super::unwind::NativeFrame;

/// The list is read this often for nothing but strange addresses, and after that once for as many of them.
const PATIENCE: u64 = 64;
/// A library that is in use is checked this often for being the one that it was.
const CHECK_NS: u64 = 20_000_000;

#[derive(Default)]
pub struct Mappings {
    pid: u32,
    executable: Vec<Range<u64>>,
    misses: u64,
    /// Some path meant another file to the process than to tare, as after `chroot`.
    sees_other_files: bool,
    /// The process was found gone or closed to tare, so a path is all that there is.
    is_unlisted: bool,
    /// By their bias, the end and the name of the binaries whose files were gone or held another build.
    lost: BTreeMap<u64, (u64, PathBuf)>,
    /// By the start of each executable mapping, the inode that it had when the list was last read.
    inodes: BTreeMap<u64, u64>,
    /// By each binary's id, when it is to be checked again.
    checks: FxHashMap<u32, u64>,
}

/// How far above its file's addresses a binary lies, if this mapping is part of it as the loader laid it out. The program
/// may map the file too, as libffi does with one page for its trampolines.
fn bias(binary: &Binary, map: &MemoryMap, maps: &[MemoryMap]) -> Option<u64> {
    let (last_address, last_place) = binary.segments().next_back()?;
    let has_last_segment = |bias: &u64| {
        let address = bias.wrapping_add(last_address);
        let around = maps.get(maps.partition_point(|other| other.address.1 <= address));
        around.is_some_and(|other| {
            other.inode == map.inode
                && address.checked_sub(other.address.0) == last_place.start.checked_sub(other.offset)
                && address >= other.address.0
        })
    };
    let end = map.offset.saturating_add(map.address.1 - map.address.0);
    let segments = binary.segments().filter(|(_, place)| place.start < end && map.offset < place.end);
    segments
        .map(|(address, place)| {
            map.address.0.wrapping_sub(map.offset).wrapping_add(place.start).wrapping_sub(address)
        })
        .find(has_last_segment)
}

impl Mappings {
    pub fn new(pid: u32) -> Self {
        Self { pid, ..Self::default() }
    }

    /// Loads a binary that the process's loader lists. The path is empty if the process could not tell it.
    pub fn load(
        &mut self,
        place: Range<u64>,
        build: Option<u64>,
        path: &Path,
        binaries: &mut Binaries,
        space: &mut AddressSpace,
    ) {
        let bias = place.start;
        if path.file_name() == Some(path.as_os_str()) {
            return binaries.vdso(path).into_iter().for_each(|vdso| space.load(bias, vdso));
        }
        let Some(build) = build else { return self.load_by_path(bias, path, binaries, space) };
        let name = path.to_str().map_or(path, |text| text.trim_end_matches(" (deleted)").as_ref());
        let found = binaries.open(self.pid, name, name, Some(build)).or_else(|| binaries.recall(name, build));
        let found = found.or_else(|| {
            let maps = maps(self.pid);
            let start = |map: &&MemoryMap| map.offset == 0 && (bias == 0 || map.address.0 == bias);
            let mut files = maps.iter().filter(start).filter_map(|map| file_of(self.pid, map));
            files.find_map(|(file, name)| binaries.open(self.pid, &file, &name, Some(build)))
        });
        let found =
            found.or_else(|| binaries.copy(self.pid, bias, name).filter(|copy| copy.build == Some(build)));
        match found {
            Some(binary) => {
                self.lost.remove(&bias);
                space.load(bias, binary)
            }
            None => {
                space.unload(place.clone());
                self.lost.insert(bias, (place.end, name.to_owned()));
            }
        }
    }

    fn load_by_path(&mut self, bias: u64, path: &Path, binaries: &mut Binaries, space: &mut AddressSpace) {
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let is_same_file =
            || identity(path).is_some_and(|ours| identity(&in_root(self.pid, path)) == Some(ours));
        if !self.is_unlisted && !is_same_file() {
            let is_loaded = self.sees_other_files && space.has_bias(bias);
            self.sees_other_files |= is_loaded || self.read(binaries, space);
            if self.sees_other_files {
                return;
            }
            self.is_unlisted = true;
        }
        binaries.open(self.pid, path, path, None).into_iter().for_each(|binary| space.load(bias, binary));
    }

    /// Notes that a sample lacks its name, if this address lies in a binary that could not be read.
    pub fn blame_change(&self, address: u64, binaries: &mut Binaries) {
        let around = self.lost.range(..=address).next_back().filter(|(_, (end, _))| address < *end);
        around.into_iter().for_each(|(_, (_, name))| binaries.note_changed(name));
    }

    /// For addresses in no binary. They may lie in a library that was loaded since the last sample. Says whether
    /// one may still be code that was made at run time.
    pub fn explain(&mut self, addresses: &[u64], binaries: &mut Binaries, space: &mut AddressSpace) -> bool {
        if !addresses.iter().all(|&address| self.is_executable(address)) {
            self.misses += 1;
            let is_due = self.misses < PATIENCE || self.misses.is_multiple_of(PATIENCE);
            if !(is_due && self.read(binaries, space)) {
                return true;
            }
        }
        addresses.iter().any(|&address| self.is_executable(address) && space.find(address).is_none())
    }

    /// Whether nothing lies at an address, as where unwinding has taken a number for one. That takes a hundredth of the
    /// time of reading the list. `mapped` is another address, which shows that the process can still be read.
    pub fn is_unmapped(&self, address: u64, mapped: u64) -> bool {
        let is_readable = |address: u64| Live(self.pid).word(address & !7).is_some();
        !self.is_executable(address) && !is_readable(address) && is_readable(mapped)
    }

    pub fn is_executable(&self, address: u64) -> bool {
        let next = self.executable.partition_point(|range| range.end <= address);
        self.executable.get(next).is_some_and(|range| range.contains(&address))
    }

    /// Loads every binary that is missing. Says whether there was a list.
    pub fn read(&mut self, binaries: &mut Binaries, space: &mut AddressSpace) -> bool {
        let maps = maps(self.pid);
        if maps.is_empty() {
            return false;
        }
        let (earlier, inodes) = (std::mem::take(&mut self.executable), std::mem::take(&mut self.inodes));
        for map in maps.iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE)) {
            let (start, end) = map.address;
            self.executable.push(start..end);
            self.inodes.insert(start, map.inode);
            let overlapping = earlier[earlier.partition_point(|range| range.end <= start)..].iter();
            let mut before = overlapping.take_while(|range| range.start < end);
            // Another file has taken the place of a library that was unloaded.
            if map.inode != 0 && before.any(|range| inodes.get(&range.start) != Some(&map.inode)) {
                space.unload(start..end);
            }
            if map.pathname == MMapPath::Vdso && !space.has_code_in(start..end) {
                binaries
                    .vdso(Path::new("linux-vdso.so.1"))
                    .into_iter()
                    .for_each(|vdso| space.load(start, vdso));
            } else if !space.has_code_in(start..end)
                && let Some((bias, binary)) = self.binary_of(map, &maps, binaries)
            {
                space.load(bias, binary);
            }
        }
        true
    }

    /// The executable, and then the libraries whose names start so, each with its bias.
    pub fn executable_and(&self, start: &str, binaries: &mut Binaries) -> Vec<(u64, Arc<Binary>)> {
        let executable = std::fs::read_link(format!("/proc/{}/exe", self.pid)).unwrap_or_default();
        let mut found = Vec::new();
        let maps = maps(self.pid);
        for map in maps.iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE)) {
            if let MMapPath::Path(path) = &map.pathname
                && (*path == executable
                    || path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start)))
                && let Some(binary) = self.binary_of(map, &maps, binaries)
            {
                found.insert(if *path == executable { 0 } else { found.len() }, binary);
            }
        }
        found
    }

    /// With its bias.
    fn binary_of(
        &self,
        map: &MemoryMap,
        maps: &[MemoryMap],
        binaries: &mut Binaries,
    ) -> Option<(u64, Arc<Binary>)> {
        let (file, name) = file_of(self.pid, map)?;
        let binary = binaries.open(self.pid, &file, &name, None).or_else(|| {
            let is_start = |other: &&MemoryMap| {
                other.inode == map.inode && other.offset == 0 && other.address <= map.address
            };
            binaries.copy(self.pid, maps.iter().rev().find(is_start)?.address.0, &name)
        })?;
        Some((bias(&binary, map, maps)?, binary))
    }

    /// The places of those libraries among the frames that have given way to another. From outside, nothing else tells.
    pub fn swapped(&mut self, frames: &[NativeFrame], space: &AddressSpace, time_ns: u64) -> Vec<Range<u64>> {
        let libraries = frames.iter().filter_map(|frame| Some(frame.code?.0));
        let check = |binary: &Binary| {
            let due_ns = self.checks.entry(binary.id).or_default();
            (time_ns >= *due_ns).then(|| *due_ns = time_ns + CHECK_NS)?;
            let (bias, build) = (space.bias_of(binary)?, binary.build?);
            let (start, _) = binary.segments().find(|(_, place)| place.start == 0)?;
            let at = |address: u64| address.wrapping_add(bias);
            // One that is merely gone was still there for the samples that are yet to come.
            let is_swapped =
                Live(self.pid).word(at(start)).is_some() && build_at(self.pid, at(start)) != Some(build);
            is_swapped.then(|| at(binary.code.start)..at(binary.code.end))
        };
        libraries
            .filter(|binary| matches!(binary.role, Role::User | Role::Runtime))
            .filter_map(check)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_unmapped_only_in_a_process_that_can_be_read() {
        let mapped = &raw const *Box::leak(Box::new(0u64)) as u64;
        let [own, gone] = [std::process::id(), i32::MAX as u32].map(Mappings::new);
        assert!(own.is_unmapped(999_999, mapped));
        assert!(!own.is_unmapped(mapped + 1, mapped) && !gone.is_unmapped(999_999, mapped));
    }
}
