//! Source lines and inlined functions, from DWARF.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gimli::{EndianReader, LittleEndian};
use object::Object;

use super::bytes::{Bytes, Elf};

#[derive(Default)]
pub struct Location {
    /// Still mangled.
    pub symbol: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub struct DebugInfo(addr2line::Context<EndianReader<LittleEndian, Bytes>>);

impl DebugInfo {
    pub fn load(path: &Path, bytes: &Bytes) -> Option<Self> {
        Self::from_file(bytes).or_else(|| Self::from_file(&separate_debug_file(path, bytes)?))
    }

    fn from_file(bytes: &Bytes) -> Option<Self> {
        let elf = Elf::parse(bytes).ok().filter(Object::has_debug_symbols)?;
        let dwarf = gimli::Dwarf::load(|section| {
            let data = bytes.section(&elf, section.name()).map(|(data, _)| data).unwrap_or_default();
            Ok::<_, gimli::Error>(EndianReader::new(data, LittleEndian))
        });
        addr2line::Context::from_dwarf(dwarf.ok()?).ok().map(Self)
    }

    /// Innermost first.
    pub fn locate(&self, address: u64) -> Vec<Location> {
        let Ok(mut frames) = self.0.find_frames(address).skip_all_loads() else { return Vec::new() };
        let location = |frame: addr2line::Frame<_>| Location {
            symbol: frame.function.as_ref().and_then(|function| Some(function.raw_name().ok()?.into_owned())),
            file: frame.location.as_ref().and_then(|location| location.file).map(str::to_owned),
            line: frame.location.as_ref().and_then(|location| location.line).filter(|&line| line > 0),
        };
        std::iter::from_fn(|| frames.next().ok()?).map(location).collect()
    }
}

/// Looks where gdb does: by build id, and by the name in `.gnu_debuglink`.
pub fn separate_debug_file(path: &Path, bytes: &Bytes) -> Option<Bytes> {
    let elf = Elf::parse(bytes).ok()?;
    let (system, folder) = (Path::new("/usr/lib/debug"), path.parent()?);
    let build_id = elf.build_id().ok().flatten();
    let mut candidates = Vec::new();
    if let Some([first, rest @ ..]) = build_id {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        candidates.push(system.join(format!(".build-id/{first:02x}/{rest}.debug")));
    }
    if let Ok(Some((name, _))) = elf.gnu_debuglink() {
        let folders = [
            folder.to_owned(),
            folder.join(".debug"),
            system.join(folder.strip_prefix("/").unwrap_or(folder)),
        ];
        candidates.extend(folders.map(|folder| folder.join(OsStr::from_bytes(name))));
    }
    let is_same_build =
        |debug: &Bytes| Elf::parse(debug).is_ok_and(|debug| debug.build_id().ok().flatten() == build_id);
    candidates
        .iter()
        .filter(|candidate| *candidate != path)
        .filter_map(|path| Bytes::map(path))
        .find(is_same_build)
}
