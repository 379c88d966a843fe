//! A process's executable memory as the kernel lists it, which is right where the loader's paths are not.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use procfs::FromBufRead;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, MemoryMaps};

use super::binary::{Binaries, Binary};
use super::unwind::AddressSpace;

/// The list is read this often for nothing but strange addresses, and after that once for as many of them.
const PATIENCE: u64 = 64;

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
}

/// Empty if the process is gone, or closed to tare.
pub fn maps(pid: u32) -> Vec<MemoryMap> {
    let text = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    MemoryMaps::from_buf_read(String::from_utf8_lossy(&text).as_bytes()).map_or(Vec::new(), |maps| maps.0)
}

/// A path that may lead to a file that a process has mapped, once it has been renamed or deleted.
pub fn path_to(pid: u32, inode: u64) -> Option<PathBuf> {
    let map = maps(pid).into_iter().find(|map| map.inode == inode);
    map.and_then(|map| Mappings::new(pid).file_of(&map)).map(|(file, _)| file)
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
            let mut files = maps.iter().filter(start).filter_map(|map| self.file_of(map));
            files.find_map(|(file, name)| binaries.open(self.pid, &file, &name, Some(build)))
        });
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
        let is_same_file = || identity(path).is_some_and(|ours| identity(&self.in_root(path)) == Some(ours));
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

    /// For addresses in no binary. They may lie in a library that was loaded since the last sample.
    pub fn explain(&mut self, addresses: &[u64], binaries: &mut Binaries, space: &mut AddressSpace) {
        if !addresses.iter().all(|&address| self.is_executable(address)) {
            self.misses += 1;
            if self.misses < PATIENCE || self.misses.is_multiple_of(PATIENCE) {
                self.read(binaries, space);
            }
        }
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
                && let Some((file, name)) = self.file_of(map)
                && let Some(binary) = binaries.open(self.pid, &file, &name, None)
            {
                space.load(binary.bias(start, map.offset), binary);
            }
        }
        true
    }

    /// The executable, and then the libraries whose names start so, each with its bias.
    pub fn executable_and(&self, start: &str, binaries: &mut Binaries) -> Vec<(u64, Arc<Binary>)> {
        let executable = std::fs::read_link(format!("/proc/{}/exe", self.pid)).unwrap_or_default();
        let mut found = Vec::new();
        for map in maps(self.pid).iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE)) {
            if let MMapPath::Path(path) = &map.pathname
                && (*path == executable
                    || path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start)))
                && let Some((file, name)) = self.file_of(map)
                && let Some(binary) = binaries.open(self.pid, &file, &name, None)
            {
                let at = if *path == executable { 0 } else { found.len() };
                found.insert(at, (binary.bias(map.address.0, map.offset), binary));
            }
        }
        found
    }

    /// A path that opens the very file that is mapped, and the one to show.
    fn file_of(&self, map: &MemoryMap) -> Option<(PathBuf, PathBuf)> {
        let MMapPath::Path(name) = &map.pathname else { return None };
        let name = PathBuf::from(name.to_string_lossy().trim_end_matches(" (deleted)"));
        let ((start, end), folder) = (map.address, PathBuf::from(format!("/proc/{}", self.pid)));
        let is_mapped = |path: &PathBuf| path.metadata().is_ok_and(|file| file.ino() == map.inode);
        let file = [name.clone(), self.in_root(&name), folder.join("exe")].into_iter().find(is_mapped);
        // Only a privileged user may open that.
        Some((file.unwrap_or_else(|| folder.join(format!("map_files/{start:x}-{end:x}"))), name))
    }

    fn in_root(&self, path: &Path) -> PathBuf {
        Path::new(&format!("/proc/{}/root", self.pid)).join(path.strip_prefix("/").unwrap_or(path))
    }
}
