//! A binary as a process has it in memory, for when its file is gone. Only what the loader needs is there: the exported
//! symbols, the unwind rules and the build id.

use std::ops::Range;

use object::elf::{self, Dyn64, ProgramHeader64, SectionHeader64};
use object::{LittleEndian as LE, U32, U64, pod};
use tare_sys::memory::Live;
use tare_wire::python::Extent;

use super::section::Section;

const LARGEST_READ_BYTES: u64 = 64 << 20;

pub struct Loaded {
    pid: u32,
    /// The address of its first byte.
    start: u64,
    segments: Vec<ProgramHeader64<LE>>,
}

impl Loaded {
    pub fn new(pid: u32, start: u64, segments: Vec<ProgramHeader64<LE>>) -> Self {
        Self { pid, start, segments }
    }

    fn of_kind(&self, kind: u32) -> impl Iterator<Item = &ProgramHeader64<LE>> {
        self.segments.iter().filter(move |segment| segment.p_type.get(LE) == kind)
    }

    fn bias(&self) -> u64 {
        self.start.wrapping_sub(self.of_kind(elf::PT_LOAD).next().map_or(0, |first| first.p_vaddr.get(LE)))
    }

    /// A stretch of the file.
    pub fn read(&self, place: Range<u64>) -> Option<Vec<u8>> {
        let address = self.of_kind(elf::PT_LOAD).find_map(|segment| {
            let within = place
                .start
                .checked_sub(segment.p_offset.get(LE))
                .filter(|&at| at < segment.p_filesz.get(LE))?;
            Some(self.bias().wrapping_add(segment.p_vaddr.get(LE)).wrapping_add(within))
        });
        // The headers are read before the segments are known.
        let address = address.or(self.segments.is_empty().then(|| self.start.wrapping_add(place.start)))?;
        let length =
            place.end.checked_sub(place.start).filter(|&length| length <= LARGEST_READ_BYTES)? as usize;
        Live(self.pid).bytes(Extent { address, length })
    }

    /// It ends with its segment at the latest.
    fn section(&self, name: &str, kind: u32, address: u64, size: u64) -> Option<Section> {
        let (offset, room) = self.of_kind(elf::PT_LOAD).find_map(|segment| {
            let within = address.checked_sub(segment.p_vaddr.get(LE))?;
            let room = segment.p_filesz.get(LE).checked_sub(within).filter(|&room| room > 0)?;
            Some((segment.p_offset.get(LE).checked_add(within)?, room))
        })?;
        let (narrow, wide) = (|number| U32::new(LE, number), |number| U64::new(LE, number));
        let header = SectionHeader64 {
            sh_name: narrow(0),
            sh_type: narrow(kind),
            sh_flags: wide(elf::SHF_ALLOC.into()),
            sh_addr: wide(address),
            sh_offset: wide(offset),
            sh_size: wide(size.min(room)),
            sh_link: narrow(0),
            sh_info: narrow(0),
            sh_addralign: wide(4),
            sh_entsize: wide(0),
        };
        Some(Section { name: name.to_owned(), header })
    }

    fn segment(&self, name: &str, kind: u32, segment: &ProgramHeader64<LE>) -> Option<Section> {
        self.section(name, kind, segment.p_vaddr.get(LE), segment.p_filesz.get(LE))
    }

    /// Those that the segments lead to. The file's own list of them is not loaded.
    pub fn sections(&self) -> Vec<Section> {
        let notes = self.of_kind(elf::PT_NOTE).filter_map(|note| self.segment(".note", elf::SHT_NOTE, note));
        notes.chain([self.unwind_rules(), self.symbols()].into_iter().flatten().flatten()).collect()
    }

    fn unwind_rules(&self) -> Option<[Section; 2]> {
        let index =
            self.segment(".eh_frame_hdr", elf::SHT_PROGBITS, self.of_kind(elf::PT_GNU_EH_FRAME).next()?)?;
        // Every linker gives the rules' place as four bytes, which count from themselves.
        let [1, 0x1b, _, _, a, b, c, d] =
            self.read(index.place().start..index.place().start.checked_add(8)?)?[..]
        else {
            return None;
        };
        let address =
            index.addresses().start.wrapping_add_signed(4 + i64::from(i32::from_le_bytes([a, b, c, d])));
        Some([self.section(".eh_frame", elf::SHT_PROGBITS, address, LARGEST_READ_BYTES)?, index])
    }

    fn symbols(&self) -> Option<[Section; 2]> {
        const TABLES: [i64; 7] = [
            elf::DT_STRTAB,
            elf::DT_HASH,
            elf::DT_GNU_HASH,
            elf::DT_VERSYM,
            elf::DT_VERNEED,
            elf::DT_VERDEF,
            elf::DT_RELA,
        ];
        const SYMBOL_BYTES: u64 = size_of::<elf::Sym64<LE>>() as u64;
        let bytes =
            self.read(self.segment("", elf::SHT_DYNAMIC, self.of_kind(elf::PT_DYNAMIC).next()?)?.place())?;
        let entries: &[Dyn64<LE>] = pod::slice_from_all_bytes(&bytes).ok()?;
        let value =
            |tag| entries.iter().find(|entry| entry.d_tag.get(LE) == tag).map(|entry| entry.d_val.get(LE));
        // glibc's loader moves some of the addresses in place.
        let address = |tag| value(tag).map(|address| address.checked_sub(self.bias()).unwrap_or(address));
        let start = address(elf::DT_SYMTAB)?;
        // Nothing gives the table's size, but another follows it.
        let end = TABLES.into_iter().filter_map(address).filter(|&other| other > start).min()?;
        Some([
            self.section(".dynsym", elf::SHT_DYNSYM, start, (end - start) / SYMBOL_BYTES * SYMBOL_BYTES)?,
            self.section(".dynstr", elf::SHT_STRTAB, address(elf::DT_STRTAB)?, value(elf::DT_STRSZ)?)?,
        ])
    }
}
