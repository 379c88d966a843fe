//! An ELF file, of which only the headers are read at first.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use object::elf::{self, CompressionHeader64, FileHeader64, ProgramHeader64, SectionHeader64, Sym64};
use object::read::elf::NoteIterator;
use object::{CompressedData, CompressionFormat, LittleEndian as LE, Pod, pod};
use rustc_hash::FxHashMap;

use super::bytes::{Bytes, Part};
use super::file::BinaryFile;
use super::loaded::Loaded;
use super::section::Section;

/// A section up to this size is read whole and kept, so that it is at hand once the file is gone.
const SMALL_BYTES: u64 = 8 << 20;
/// Whole symbols, and few enough that the allocator gives each piece the pages of the last.
const PIECE_BYTES: u64 = 5000 * size_of::<Sym64<LE>>() as u64;

enum Source {
    File(Arc<BinaryFile>),
    Memory(Bytes),
    Process(Loaded),
}

pub struct Elf {
    source: Source,
    pub header: FileHeader64<LE>,
    pub segments: Vec<ProgramHeader64<LE>>,
    pub sections: Vec<Section>,
    pub build_id: Option<Vec<u8>>,
    /// Small stretches that have been read, by their place in the file.
    kept: Mutex<FxHashMap<Range<u64>, Bytes>>,
}

impl Elf {
    pub fn open(path: &Path) -> Option<Self> {
        Self::of_file(BinaryFile::find(path)?)
    }

    pub fn of_file(file: BinaryFile) -> Option<Self> {
        let elf = Self::parse(Source::File(Arc::new(file)))?;
        elf.file()?.has_build_id.store(elf.build_id.is_some(), Relaxed);
        elf.file()?.close().then_some(elf)
    }

    pub fn in_memory(bytes: Bytes) -> Option<Self> {
        Self::parse(Source::Memory(bytes))
    }

    /// `start` is the address of its first byte. Its tables are read at once, since the process may end.
    pub fn in_process(pid: u32, start: u64) -> Option<Self> {
        let (header, segments) = Source::Process(Loaded::new(pid, start, Vec::new())).headers()?;
        let loaded = Loaded::new(pid, start, segments.clone());
        let (sections, source) = (loaded.sections(), Source::Process(loaded));
        let mut elf = Self { source, header, segments, sections, build_id: None, kept: Mutex::default() };
        elf.build_id = elf.find_build_id();
        elf.keep(|_| true);
        Some(elf)
    }

    fn parse(source: Source) -> Option<Self> {
        let (header, segments) = source.headers()?;
        let headers: Vec<SectionHeader64<LE>> =
            source.table(header.e_shoff.get(LE), header.e_shnum.get(LE).into()).unwrap_or_default();
        let mut sections: Vec<_> =
            headers.into_iter().map(|header| Section { name: String::new(), header }).collect();
        let names =
            sections.get(usize::from(header.e_shstrndx.get(LE))).and_then(|it| source.read(it.place()));
        let names = Part::from(Bytes::new(names.unwrap_or_default()));
        for section in &mut sections {
            let name = names.text(section.header.sh_name.get(LE) as usize).unwrap_or_default();
            section.name = String::from_utf8_lossy(&name).into_owned();
        }
        let mut elf = Self { source, header, segments, sections, build_id: None, kept: Mutex::default() };
        elf.build_id = elf.find_build_id();
        Some(elf)
    }

    fn find_build_id(&self) -> Option<Vec<u8>> {
        let notes = self.sections.iter().filter(|section| section.header.sh_type.get(LE) == elf::SHT_NOTE);
        notes.filter(|section| section.has_flag(elf::SHF_ALLOC)).find_map(|section| {
            let (bytes, align) = (self.source.read(section.place())?, section.header.sh_addralign.get(LE));
            let mut notes = NoteIterator::<FileHeader64<LE>>::new(LE, align, &bytes).ok()?;
            std::iter::from_fn(|| notes.next().ok()?)
                .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID)
                .map(|note| note.desc().to_vec())
        })
    }

    pub fn file(&self) -> Option<&BinaryFile> {
        match &self.source {
            Source::File(file) => Some(file),
            _ => None,
        }
    }

    /// One that has contents. `.zdebug_info` passes for `.debug_info`.
    pub fn section(&self, name: &str) -> Option<&Section> {
        let is_named = |section: &&Section| {
            section.name == name
                || section.name.strip_prefix(".z").is_some_and(|rest| name.get(1..) == Some(rest))
        };
        self.sections
            .iter()
            .filter(|section| section.header.sh_type.get(LE) != elf::SHT_NOBITS)
            .find(is_named)
    }

    /// A section's contents.
    pub fn bytes(&self, name: &str) -> Option<Bytes> {
        let section = self.section(name)?;
        let bytes = self.read(section.place())?;
        if !section.is_compressed() {
            return Some(bytes);
        }
        let (format, uncompressed_size, data) = match bytes.strip_prefix(b"ZLIB") {
            Some(rest) => {
                let (size, data) = rest.split_first_chunk()?;
                (CompressionFormat::Zlib, u64::from_be_bytes(*size), data)
            }
            None => {
                let (header, data) = pod::from_bytes::<CompressionHeader64<LE>>(&bytes).ok()?;
                let is_zstd = header.ch_type.get(LE) == elf::ELFCOMPRESS_ZSTD;
                (
                    if is_zstd { CompressionFormat::Zstandard } else { CompressionFormat::Zlib },
                    header.ch_size.get(LE),
                    data,
                )
            }
        };
        Some(Bytes::new(CompressedData { format, data, uncompressed_size }.decompress().ok()?))
    }

    /// The same for an uncompressed one, which is not kept.
    pub fn read_once(&self, name: &str) -> Option<Vec<u8>> {
        self.source.read(self.section(name)?.place())
    }

    /// The same, but of a large one only what comes to be used is read.
    pub fn part(&self, name: &str) -> Option<Part> {
        let section = self.section(name)?;
        if section.is_compressed() || section.header.sh_size.get(LE) <= SMALL_BYTES {
            return self.bytes(name).map(Part::from);
        }
        self.lazy(section.place())
    }

    pub fn lazy(&self, place: Range<u64>) -> Option<Part> {
        match &self.source {
            Source::File(file) => Part::of_file(file, place),
            _ => self.read(place).map(Part::from),
        }
    }

    pub fn read(&self, place: Range<u64>) -> Option<Bytes> {
        let mut kept = self.kept.lock().ok()?;
        if let Some(bytes) = kept.get(&place) {
            return Some(bytes.clone());
        }
        let bytes = Bytes::new(self.source.read(place.clone())?);
        kept.extend((bytes.len() as u64 <= SMALL_BYTES).then(|| (place, bytes.clone())));
        Some(bytes)
    }

    /// Reads the sections that `is_wanted` picks ahead of their use, if they are small all together.
    pub fn keep(&self, is_wanted: impl Fn(&str) -> bool) {
        let places = self.sections.iter().filter(|section| is_wanted(&section.name)).map(Section::place);
        if places.clone().map(|place| place.end - place.start).fold(0, u64::saturating_add) <= 2 * SMALL_BYTES
        {
            places
                .filter(|place| place.end - place.start <= SMALL_BYTES)
                .for_each(|place| _ = self.read(place));
        }
    }

    pub fn kept_bytes(&self) -> usize {
        self.kept.lock().map_or(0, |kept| kept.values().map(|bytes| bytes.len()).sum())
    }

    /// A section in pieces that overlap by `overlap` bytes, so that a search through it needs little memory.
    pub fn pieces(&self, name: &str, overlap: u64) -> impl Iterator<Item = Bytes> {
        let place = self.section(name).map_or(0..0, Section::place);
        let kept = self.kept.lock().ok().and_then(|kept| kept.get(&place).cloned());
        let rest = self.pieces_of(if kept.is_some() { 0..0 } else { place }, overlap);
        kept.into_iter().chain(rest.map(Bytes::new))
    }

    fn pieces_of(&self, place: Range<u64>, overlap: u64) -> impl Iterator<Item = Vec<u8>> {
        let starts = place.clone().step_by(PIECE_BYTES as usize);
        starts.map_while(move |start| {
            self.source.read(start..place.end.min(start.saturating_add(PIECE_BYTES + overlap)))
        })
    }

    pub fn mentions(&self, section: &str, text: &str) -> bool {
        self.pieces(section, text.len() as u64)
            .any(|piece| memchr::memmem::find(&piece, text.as_bytes()).is_some())
    }

    /// Of the whole file, as `.gnu_debuglink` has it.
    pub fn checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        self.pieces_of(0..self.file().map_or(0, |file| file.version.length), 0)
            .for_each(|piece| hasher.update(&piece));
        hasher.finalize()
    }

    /// The symbols of one table, and their names.
    pub fn symbols(&self, is_dynamic: bool) -> Option<(impl Iterator<Item = Sym64<LE>>, Part)> {
        let (table, names) = if is_dynamic { (".dynsym", ".dynstr") } else { (".symtab", ".strtab") };
        self.section(table).filter(|section| !section.place().is_empty())?;
        let symbols = |bytes: Bytes| {
            let starts = (0..bytes.len()).step_by(size_of::<Sym64<LE>>());
            starts.map_while(move |start| Some(*pod::from_bytes(&bytes[start..]).ok()?.0))
        };
        Some((self.pieces(table, 0).flat_map(symbols), self.part(names)?))
    }

    /// The address and the size of a variable that it defines.
    pub fn find_symbol(&self, is_dynamic: bool, name: &str) -> Option<(u64, u64)> {
        self.find(is_dynamic, elf::STT_OBJECT, name)
    }

    /// The same of a function that it exports.
    pub fn find_function(&self, name: &str) -> Option<(u64, u64)> {
        self.find(true, elf::STT_FUNC, name)
    }

    /// The addresses of all that it exports.
    pub fn exports(&self) -> impl Iterator<Item = u64> {
        self.symbols(true).into_iter().flat_map(|(symbols, _)| symbols).map(|symbol| symbol.st_value.get(LE))
    }

    fn find(&self, is_dynamic: bool, kind: u8, name: &str) -> Option<(u64, u64)> {
        let (mut symbols, names) = self.symbols(is_dynamic)?;
        let is_it = |symbol: &Sym64<LE>| {
            symbol.st_shndx.get(LE) != elf::SHN_UNDEF
                && symbol.st_type() == kind
                && names.text(symbol.st_name.get(LE) as usize).as_deref() == Some(name.as_bytes())
        };
        symbols.find(is_it).map(|symbol| (symbol.st_value.get(LE), symbol.st_size.get(LE)))
    }
}

impl Source {
    fn read(&self, place: Range<u64>) -> Option<Vec<u8>> {
        match self {
            Self::File(file) => file.read(place),
            Self::Memory(bytes) => bytes.get(place.start as usize..place.end as usize).map(<[u8]>::to_vec),
            Self::Process(loaded) => loaded.read(place),
        }
    }

    fn headers(&self) -> Option<(FileHeader64<LE>, Vec<ProgramHeader64<LE>>)> {
        let header: FileHeader64<LE> = self.table(0, 1)?.pop()?;
        let ident = header.e_ident;
        ((ident.magic, ident.class, ident.data) == (elf::ELFMAG, elf::ELFCLASS64, elf::ELFDATA2LSB))
            .then_some(())?;
        Some((header, self.table(header.e_phoff.get(LE), header.e_phnum.get(LE).into())?))
    }

    fn table<T: Pod>(&self, start: u64, count: u64) -> Option<Vec<T>> {
        if count == 0 {
            return Some(Vec::new());
        }
        let bytes = self.read(start..start.checked_add(count * size_of::<T>() as u64)?)?;
        Some(pod::slice_from_all_bytes(&bytes).ok()?.to_vec())
    }
}
