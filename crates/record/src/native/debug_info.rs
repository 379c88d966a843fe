//! Source lines and inlined functions, from DWARF.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, EndianReader, LittleEndian};
use object::Object;

use super::bytes::{Bytes, Elf};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

type Reader = EndianReader<LittleEndian, Bytes>;

#[derive(Default)]
pub struct Location {
    /// Still mangled.
    pub symbol: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub struct DebugInfo {
    context: addr2line::Context<Reader>,
    /// The `.dwp` beside the binary.
    package: Option<DwarfPackage<Reader>>,
    folder: PathBuf,
}

impl DebugInfo {
    pub fn load(path: &Path, bytes: &Bytes) -> Option<Self> {
        let has_dwarf = Elf::parse(bytes).is_ok_and(|elf| elf.has_debug_symbols());
        let (file, bytes) =
            if has_dwarf { (path.to_owned(), bytes.clone()) } else { separate_debug_file(path, bytes)? };
        let mut dwarf = Dwarf::load(sections(&bytes, |id| Some(id.name()))?).ok()?;
        if let Some(shared) = shared_debug_file(&file, &bytes) {
            dwarf.load_sup(sections(&shared, |id| Some(id.name()))?).ok()?;
        }
        let package =
            [path.to_owned(), path.canonicalize().unwrap_or_default()].into_iter().find_map(|path| {
                let mut name = path.into_os_string();
                name.push(".dwp");
                let bytes = Bytes::map(name.as_ref())?;
                let empty = Reader::new(Bytes::default(), LittleEndian);
                DwarfPackage::load(sections(&bytes, gimli::SectionId::dwo_name)?, empty).ok()
            });
        let context = addr2line::Context::from_dwarf(dwarf).ok()?;
        Some(Self { context, package, folder: path.parent()?.to_owned() })
    }

    /// Innermost first.
    pub fn locate(&self, address: u64) -> Vec<Location> {
        let mut lookup = self.context.find_frames(address);
        let frames = loop {
            match lookup {
                LookupResult::Output(frames) => break frames,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_unit(&load).map(Arc::new));
                }
            }
        };
        let Ok(mut frames) = frames else { return Vec::new() };
        let location = |frame: addr2line::Frame<_>| Location {
            symbol: frame.function.as_ref().and_then(|function| Some(function.raw_name().ok()?.into_owned())),
            file: frame.location.as_ref().and_then(|location| location.file).map(str::to_owned),
            line: frame.location.as_ref().and_then(|location| location.line).filter(|&line| line > 0),
        };
        std::iter::from_fn(|| frames.next().ok()?).map(location).collect()
    }

    /// From the package, or from the `.dwo` where it was built or beside the binary.
    fn split_unit(&self, load: &SplitDwarfLoad<Reader>) -> Option<Dwarf<Reader>> {
        let packed =
            self.package.as_ref().and_then(|package| package.find_cu(load.dwo_id, &load.parent).ok()?);
        let path = |text: &Option<Reader>| Some(PathBuf::from(OsStr::from_bytes(text.as_ref()?.bytes())));
        let open = |file: PathBuf| {
            let bytes = Bytes::map(&file)?;
            let mut dwarf = Dwarf::load(sections(&bytes, gimli::SectionId::dwo_name)?).ok()?;
            dwarf.make_dwo(&load.parent);
            // One that was compiled again since would give wrong names.
            let mut units = dwarf.units();
            let is_same = |header| dwarf.unit(header).is_ok_and(|unit| unit.dwo_id == Some(load.dwo_id));
            std::iter::from_fn(|| units.next().ok()?).any(is_same).then_some(dwarf)
        };
        packed.or_else(|| {
            let name = path(&load.path)?;
            open(path(&load.comp_dir).unwrap_or_default().join(&name))
                .or_else(|| open(self.folder.join(name.file_name()?)))
        })
    }
}

/// Gives a file's sections to gimli.
fn sections(
    bytes: &Bytes,
    name: fn(gimli::SectionId) -> Option<&'static str>,
) -> Option<impl Fn(gimli::SectionId) -> gimli::Result<Reader>> {
    let elf = Elf::parse(bytes).ok()?;
    Some(move |id| {
        let data = name(id).and_then(|name| bytes.section(&elf, name)).map(|(data, _)| data);
        Ok(Reader::new(data.unwrap_or_default(), LittleEndian))
    })
}

fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(Path::new(SYSTEM_FOLDER).join(format!(".build-id/{first:02x}/{rest}.debug")))
}

fn build_id(bytes: &Bytes) -> Option<&[u8]> {
    Elf::parse(bytes).ok()?.build_id().ok()?
}

/// Looks where gdb does: by build id, and by the name in `.gnu_debuglink`.
pub fn separate_debug_file(path: &Path, bytes: &Bytes) -> Option<(PathBuf, Bytes)> {
    let (id, link) = (build_id(bytes), Elf::parse(bytes).ok()?.gnu_debuglink().ok().flatten());
    let mut candidates = Vec::from_iter(id.and_then(by_build_id));
    if let Some((name, _)) = link {
        let real = path.canonicalize().unwrap_or_default();
        for folder in [path, &real].into_iter().filter_map(Path::parent) {
            let mirrored = Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
            let folders = [folder.to_owned(), folder.join(".debug"), mirrored];
            candidates.extend(folders.map(|folder| folder.join(OsStr::from_bytes(name))));
        }
    }
    let is_same_build = |debug: &Bytes| match id {
        Some(_) => build_id(debug) == id,
        None => link.is_some_and(|(_, checksum)| crc32fast::hash(debug) == checksum),
    };
    let open = |file: PathBuf| Bytes::map(&file).filter(is_same_build).map(|debug| (file, debug));
    candidates.into_iter().filter(|candidate| candidate != path).find_map(open)
}

/// What `dwz` took out of several debug files that had it in common.
fn shared_debug_file(path: &Path, bytes: &Bytes) -> Option<Bytes> {
    let (name, id) = Elf::parse(bytes).ok()?.gnu_debugaltlink().ok()??;
    let candidates =
        [Some(path.canonicalize().ok()?.with_file_name("").join(OsStr::from_bytes(name))), by_build_id(id)];
    candidates
        .into_iter()
        .flatten()
        .filter_map(|file| Bytes::map(&file))
        .find(|file| build_id(file) == Some(id))
}

/// The symbols that Fedora and its kin keep, compressed, in a stripped binary.
pub fn mini_debug_file(bytes: &Bytes) -> Option<Bytes> {
    let (packed, _) = bytes.section(&Elf::parse(bytes).ok()?, ".gnu_debugdata")?;
    let mut file = Vec::new();
    lzma_rs::xz_decompress(&mut &packed[..], &mut file).ok()?;
    Some(Bytes::new(file))
}
