//! Asks the kernel what is resident.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;

use tare_wire::ledger::filled_pages;
use tare_wire::shared::CountingTotals;

use crate::arch::{PAGE, syscall};
use crate::sys::{self, Descriptor};
use crate::workspace::{self, Buffer};

const CHUNK_PAGES: usize = 4096;

pub fn page_faults(whose: i32) -> u64 {
    // SAFETY: zeros are a valid `rusage`, and it is writable.
    unsafe {
        let mut usage: libc::rusage = core::mem::zeroed();
        syscall(libc::SYS_getrusage, [whose as usize, &raw mut usage as usize]);
        (usage.ru_minflt + usage.ru_majflt) as u64
    }
}

fn read<'a>(totals: &CountingTotals, path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    let text = sys::read_file(path, buffer);
    totals.note_own_read(text.len());
    text
}

pub fn anonymous_bytes(totals: &CountingTotals) -> u64 {
    sys::anonymous_bytes(read(totals, c"/proc/self/statm", &mut [0; 128]))
}

pub fn note_mapped_files(totals: &CountingTotals) {
    workspace::with(|workspace| {
        let mut lines =
            read(totals, c"/proc/self/status", workspace.buffer.bytes()).split(|&byte| byte == b'\n');
        let kib = lines.find_map(|line| sys::number(line.strip_prefix(b"RssFile:")?.trim_ascii()));
        totals.peak_file_bytes.fetch_max(kib.unwrap_or(0) << 10, Relaxed);
    });
}

/// The start and the number of pages of each piece of a range.
fn chunks(address: u64, size: u64) -> impl Iterator<Item = (u64, usize)> {
    let end = address.saturating_add(size);
    let starts = (address / PAGE * PAGE..end).step_by(CHUNK_PAGES * PAGE as usize);
    starts.map(move |start| (start, CHUNK_PAGES.min((end - start).div_ceil(PAGE) as usize)))
}

fn mapped_pages(start: u64, count: usize) -> u64 {
    let mut pages = [0u8; CHUNK_PAGES];
    let pages = &mut pages[..count];
    // SAFETY: `pages` has a byte for each page of the range, and the kernel checks the range itself.
    let error = unsafe {
        syscall(libc::SYS_mincore, [start as usize, count * PAGE as usize, pages.as_mut_ptr() as usize])
    };
    if error == 0 { pages.iter().map(|&page| u64::from(page & 1)).sum() } else { 0 }
}

/// Quick, but it includes zeros that were only read. Needs a workspace's stack.
pub fn mapped_bytes(address: u64, size: u64) -> u64 {
    size.min(PAGE * chunks(address, size).map(|(start, count)| mapped_pages(start, count)).sum::<u64>())
}

/// Tells pages that were filled from zeros that were only read. It holds a descriptor from its first need of one.
pub struct PageMap<'a> {
    totals: &'a CountingTotals,
    buffer: &'a mut Buffer,
    file: Option<Option<Descriptor>>,
}

impl<'a> PageMap<'a> {
    pub fn new(totals: &'a CountingTotals, buffer: &'a mut Buffer) -> Self {
        Self { totals, buffer, file: None }
    }

    pub fn filled_bytes(&mut self, address: u64, size: u64, may_be_shared: bool) -> u64 {
        let in_chunk = |(start, count)| match mapped_pages(start, count) {
            mapped if mapped == 0 || may_be_shared => mapped,
            // A process that has changed its user may not open the file.
            mapped => self.entries(start, count).map_or(mapped, |entries| filled_pages(entries, false)),
        };
        size.min(PAGE * chunks(address, size).map(in_chunk).sum::<u64>())
    }

    fn entries(&mut self, start: u64, count: usize) -> Option<&[u64]> {
        let file = self.file.get_or_insert_with(|| sys::open(c"/proc/self/pagemap")).as_ref()?;
        let entries = self.buffer.0.get_mut(..count)?;
        let arguments = [file.0, entries.as_mut_ptr() as usize, 8 * count, 8 * (start / PAGE) as usize];
        // SAFETY: `entries` is writable for that length.
        let length = unsafe { syscall(libc::SYS_pread64, arguments) }.max(0) as usize;
        self.totals.note_own_read(length);
        (length == 8 * count).then_some(entries)
    }
}
