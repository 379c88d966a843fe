//! Source lines and inlined functions, from DWARF.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, Reader as _};

use super::bytes::{Bytes, Part};
use super::elf::Elf;

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

#[derive(Default)]
pub struct Location {
    /// Still mangled.
    pub symbol: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub struct DebugInfo {
    context: addr2line::Context<Part>,
    /// The `.dwp` beside the binary.
    package: Option<DwarfPackage<Part>>,
    folder: PathBuf,
}

impl DebugInfo {
    pub fn load(path: &Path, elf: &Elf) -> Option<Self> {
        let separate = match elf.section(".debug_info") {
            Some(_) => None,
            None => Some(separate_debug_file(path, elf)?),
        };
        let (file, elf) = separate.as_ref().map_or((path, elf), |(file, elf)| (file, elf));
        let mut dwarf = Dwarf::load(sections(elf, |id| Some(id.name()))).ok()?;
        if let Some(shared) = shared_debug_file(file, elf) {
            dwarf.load_sup(sections(&shared, |id| Some(id.name()))).ok()?;
        }
        let package =
            [path.to_owned(), path.canonicalize().unwrap_or_default()].into_iter().find_map(|path| {
                let mut name = path.into_os_string();
                name.push(".dwp");
                let elf = Elf::open(name.as_ref())?;
                DwarfPackage::load(sections(&elf, gimli::SectionId::dwo_name), Part::default()).ok()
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

    /// The MD5 sums that the unit at this address has for files of this name. Clang writes them.
    pub fn checksums(&self, address: u64, file: &str) -> Option<Vec<[u8; 16]>> {
        let unit = self.context.find_dwarf_and_unit(address).skip_all_loads()?;
        let header = unit.line_program.as_ref()?.header();
        let is_it = |entry: &&gimli::FileEntry<Part>| {
            let name = unit.attr_string(entry.path_name()).ok();
            let name = name.as_ref().and_then(|name| name.to_slice().ok());
            *entry.md5() != [0; 16]
                && name.is_some_and(|name| Path::new(file).ends_with(OsStr::from_bytes(&name)))
        };
        // The GNU sink takes a sum for a number, and so writes its last byte first.
        let orders = |sum: [u8; 16]| [sum, u128::from_le_bytes(sum).to_be_bytes()];
        Some(header.file_names().iter().filter(is_it).flat_map(|entry| orders(*entry.md5())).collect())
    }

    /// From the package, or from the `.dwo` where it was built or beside the binary.
    fn split_unit(&self, load: &SplitDwarfLoad<Part>) -> Option<Dwarf<Part>> {
        let packed =
            self.package.as_ref().and_then(|package| package.find_cu(load.dwo_id, &load.parent).ok()?);
        let path =
            |text: &Option<Part>| Some(PathBuf::from(OsStr::from_bytes(&text.as_ref()?.to_slice().ok()?)));
        let open = |file: PathBuf| {
            let elf = Elf::open(&file)?;
            let mut dwarf = Dwarf::load(sections(&elf, gimli::SectionId::dwo_name)).ok()?;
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

/// Whether names or lines may come from a section. Where variables lie is often half of all debug information.
pub fn is_for_lines(section: &str) -> bool {
    let kind = section.strip_prefix(".debug_").or(section.strip_prefix(".zdebug_"));
    kind.is_some_and(|kind| {
        !["loc", "mac", "types", "names", "pub"].iter().any(|start| kind.starts_with(start))
    })
}

/// Gives a file's sections to gimli.
fn sections(
    elf: &Elf,
    name: fn(gimli::SectionId) -> Option<&'static str>,
) -> impl Fn(gimli::SectionId) -> gimli::Result<Part> {
    move |id| {
        // A package's index points into all its sections.
        let is_needed = |name: &&str| is_for_lines(name) || name.ends_with(".dwo");
        Ok(name(id).filter(is_needed).and_then(|name| elf.part(name)).unwrap_or_default())
    }
}

fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(Path::new(SYSTEM_FOLDER).join(format!(".build-id/{first:02x}/{rest}.debug")))
}

/// A section that names another file: the name, and what follows it.
fn link(elf: &Elf, section: &str) -> Option<(PathBuf, Vec<u8>)> {
    let bytes = elf.bytes(section)?;
    let end = memchr::memchr(0, &bytes)?;
    Some((OsStr::from_bytes(&bytes[..end]).into(), bytes[end + 1..].to_vec()))
}

/// Looks where gdb does: by build id, and by the name in `.gnu_debuglink`.
pub fn separate_debug_file(path: &Path, elf: &Elf) -> Option<(PathBuf, Elf)> {
    let (id, link) = (elf.build_id.as_deref(), link(elf, ".gnu_debuglink"));
    let mut candidates = Vec::from_iter(id.and_then(by_build_id));
    if let Some((name, _)) = &link {
        let real = path.canonicalize().unwrap_or_default();
        for folder in [path, &real].into_iter().filter_map(Path::parent) {
            let mirrored = Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
            let folders = [folder.to_owned(), folder.join(".debug"), mirrored];
            candidates.extend(folders.map(|folder| folder.join(name)));
        }
    }
    let is_same_build = |debug: &Elf| match id {
        Some(_) => debug.build_id.as_deref() == id,
        None => link.as_ref().is_some_and(|(_, rest)| rest.ends_with(&debug.checksum().to_le_bytes())),
    };
    let open = |file: PathBuf| Elf::open(&file).filter(is_same_build).map(|debug| (file, debug));
    candidates.into_iter().filter(|candidate| candidate != path).find_map(open)
}

/// What `dwz` took out of several debug files that had it in common.
fn shared_debug_file(path: &Path, elf: &Elf) -> Option<Elf> {
    let (name, id) = link(elf, ".gnu_debugaltlink")?;
    let candidates = [Some(path.canonicalize().ok()?.with_file_name("").join(name)), by_build_id(&id)];
    let mut files = candidates.into_iter().flatten().filter_map(|file| Elf::open(&file));
    files.find(|file| file.build_id.as_ref() == Some(&id))
}

/// The symbols that Fedora and its kin keep, compressed, in a stripped binary.
pub fn mini_debug_file(elf: &Elf) -> Option<Elf> {
    let packed = elf.bytes(".gnu_debugdata")?;
    let mut file = Vec::new();
    lzma_rs::xz_decompress(&mut &packed[..], &mut file).ok()?;
    Elf::in_memory(Bytes::new(file))
}
