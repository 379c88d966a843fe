//! Reads which of a process's pages are filled.

use std::fs::File;
use std::os::unix::fs::FileExt;

use tare_wire::ledger::filled_pages;

const CHUNK_PAGES: u64 = 8192;

pub fn page_bytes() -> u64 {
    rustix::param::page_size() as u64
}

/// It stays tied to the image, and stays readable when that changes its user.
pub struct PageMap(File);

impl PageMap {
    pub fn open(pid: u32) -> Option<Self> {
        File::open(format!("/proc/{pid}/pagemap")).ok().map(Self)
    }

    /// Calls `each` with the address of a piece of the range, and its pages' entries. `None` once the image is gone.
    pub fn visit(&self, start: u64, size: u64, mut each: impl FnMut(u64, &[u64])) -> Option<()> {
        let pages = start / page_bytes()..start.checked_add(size)?.div_ceil(page_bytes());
        let mut entries = vec![0u64; (pages.end - pages.start).min(CHUNK_PAGES) as usize];
        for first in pages.clone().step_by(CHUNK_PAGES as usize) {
            let entries = &mut entries[..(pages.end - first).min(CHUNK_PAGES) as usize];
            // SAFETY: it is the same memory, and any bits are valid in both.
            let bytes =
                unsafe { std::slice::from_raw_parts_mut(entries.as_mut_ptr().cast(), size_of_val(entries)) };
            self.0.read_exact_at(bytes, 8 * first).ok()?;
            each(first * page_bytes(), entries);
        }
        Some(())
    }

    pub fn filled_bytes(&self, start: u64, size: u64, may_be_shared: bool) -> Option<u64> {
        let mut pages = 0;
        self.visit(start, size, |_, entries| pages += filled_pages(entries, may_be_shared))?;
        Some(size.min(pages * page_bytes()))
    }
}
