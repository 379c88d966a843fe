//! One section of an ELF file.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, SectionHeader64};

pub struct Section {
    pub name: String,
    pub header: SectionHeader64<LE>,
}

impl Section {
    pub fn addresses(&self) -> Range<u64> {
        let start = self.header.sh_addr.get(LE);
        start..start.saturating_add(self.header.sh_size.get(LE))
    }

    pub fn place(&self) -> Range<u64> {
        let start = self.header.sh_offset.get(LE);
        start..start.saturating_add(self.header.sh_size.get(LE))
    }

    pub fn has_flag(&self, flag: u32) -> bool {
        self.header.sh_flags.get(LE) & u64::from(flag) != 0
    }

    pub fn is_compressed(&self) -> bool {
        self.has_flag(elf::SHF_COMPRESSED) || self.name.starts_with(".zdebug_")
    }
}
