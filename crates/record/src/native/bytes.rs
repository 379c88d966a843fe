//! The bytes of an ELF file, shared without copying.

use std::fs::File;
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};

pub type Elf<'a> = ElfFile64<'a, object::LittleEndian>;

/// A cheaply cloned part of a mapped file, or of a decompressed section.
#[derive(Clone)]
pub struct Bytes(Arc<dyn AsRef<[u8]> + Send + Sync>, Range<usize>);

impl Bytes {
    pub fn new(data: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        let length = data.as_ref().len();
        Self(Arc::new(data), 0..length)
    }

    pub fn map(path: &Path) -> Option<Self> {
        let file = path.is_file().then(|| File::open(path).ok())??;
        // SAFETY: linkers and installers replace binaries rather than write into them, since the programs that
        // have them loaded would crash too.
        unsafe { memmap2::Mmap::map(&file) }.ok().map(Self::new)
    }

    /// The section's contents, and its addresses.
    pub fn section(&self, elf: &Elf, name: &str) -> Option<(Self, Range<u64>)> {
        let section = elf.section_by_name(name)?;
        let bytes = match section.uncompressed_data().ok()? {
            std::borrow::Cow::Owned(data) => Self::new(data),
            std::borrow::Cow::Borrowed(data) => {
                let start = section.file_range()?.0 as usize;
                Self(Arc::clone(&self.0), start..start + data.len())
            }
        };
        Some((bytes, section.address()..section.address().checked_add(section.size())?))
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Self::new([])
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.0).as_ref()[self.1.clone()]
    }
}

impl std::fmt::Debug for Bytes {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} bytes", self.len())
    }
}

// SAFETY: the data lies behind an `Arc` and is never changed, so it does not move with the handle.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: a clone shares the same `Arc` and range.
unsafe impl gimli::CloneStableDeref for Bytes {}
