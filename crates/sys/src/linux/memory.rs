//! Reads another process's memory.

use std::io;

use rustc_hash::FxHashMap;
use tare_wire::memory::Memory;
use tare_wire::python::Extent;

/// The smallest page of any machine. A larger one is read in several parts.
const PAGE_BYTES: usize = 4096;
const PAGE: u64 = PAGE_BYTES as u64;
const PAGE_WORDS: usize = PAGE as usize / 8;

/// Reads each word afresh.
pub struct Live(pub u32);

impl Live {
    /// As many of `count` words as are mapped.
    pub fn words(&self, address: u64, count: usize) -> Vec<u64> {
        let mut words = vec![0; count];
        let read = self.read(address, words.as_mut_ptr().cast(), 8 * count);
        words.truncate(read / 8);
        words
    }

    pub fn bytes(&self, Extent { address, length }: Extent) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        (self.read(address, bytes.as_mut_ptr(), length) == length).then_some(bytes)
    }

    /// Whether the process is there and may not be read. The kernel checks the right before the address.
    pub fn is_denied(&self) -> bool {
        let is_refusal = |code| code == libc::EPERM || code == libc::ENOSYS;
        self.words(0, 1).is_empty() && io::Error::last_os_error().raw_os_error().is_some_and(is_refusal)
    }

    fn read(&self, address: u64, buffer: *mut u8, length: usize) -> usize {
        let to = libc::iovec { iov_base: buffer.cast(), iov_len: length };
        let from = libc::iovec { iov_base: address as *mut _, iov_len: length };
        // SAFETY: each caller passes its own buffer of `length` bytes, for which any bits are valid.
        unsafe { libc::process_vm_readv(self.0 as i32, &to, 1, &from, 1, 0) }.max(0) as usize
    }
}

impl Memory for Live {
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        let mut word = 0u64;
        (self.read(address, (&raw mut word).cast(), 8) == 8).then_some(word)
    }

    fn process(&self) -> Option<u32> {
        Some(self.0)
    }
}

/// Reads each page once, for walking a thread that holds still.
pub struct Still {
    pub live: Live,
    pages: FxHashMap<u64, Vec<u64>>,
}

impl Still {
    pub fn new(pid: u32) -> Self {
        Self { live: Live(pid), pages: FxHashMap::default() }
    }

    pub fn byte(&mut self, address: u64) -> Option<u8> {
        Some((self.aligned_word(address & !7)? >> (address % 8 * 8)) as u8)
    }

    pub fn c_string(&mut self, address: u64, most: usize) -> Vec<u8> {
        (address..u64::MAX)
            .take(most)
            .map_while(|address| self.byte(address).filter(|&byte| byte != 0))
            .collect()
    }

    /// Reads these pages in one call, in this order. Those that are not mapped cost another each.
    fn of_pages(pid: u32, mut pages: &[u64]) -> Self {
        const MOST_EXTENTS: usize = 1024;
        let mut memory = Self::new(pid);
        let extent = |base| libc::iovec { iov_base: base, iov_len: PAGE_BYTES };
        while !pages.is_empty() {
            let mut copies = vec![vec![0u64; PAGE_WORDS]; pages.len().min(MOST_EXTENTS)];
            let (from, to): (Vec<_>, Vec<_>) = (pages.iter().zip(&mut copies))
                .map(|(page, words)| (extent((page * PAGE) as *mut _), extent(words.as_mut_ptr().cast())))
                .unzip();
            let count = to.len() as _;
            // SAFETY: each local extent is a buffer of one page, for which any bits are valid.
            let read =
                unsafe { libc::process_vm_readv(pid as i32, to.as_ptr(), count, from.as_ptr(), count, 0) };
            let read = read.max(0) as usize / PAGE_BYTES;
            copies.truncate(read + 1);
            copies.get_mut(read).into_iter().for_each(Vec::clear);
            let (done, rest) = pages.split_at(copies.len());
            memory.pages.extend(done.iter().copied().zip(copies));
            pages = rest;
        }
        memory
    }
}

/// The pages that a walk over changing memory needed lately, so that the next can have them all from one instant.
#[derive(Default)]
pub struct Footprint(Vec<u64>);

/// Notes the pages that are asked for.
pub struct Traced {
    memory: Still,
    pages: Vec<u64>,
}

impl Footprint {
    /// The memory that `walk` read, and its result if one call had fetched all of that.
    pub fn copy<T>(&mut self, pid: u32, walk: impl FnOnce(&mut Traced) -> Option<T>) -> (Still, Option<T>) {
        const SPARE_PAGES: usize = 6;
        let mut traced = Traced { memory: Still::of_pages(pid, &self.0), pages: Vec::new() };
        let result = walk(&mut traced).filter(|_| traced.memory.pages.len() == self.0.len());
        let Traced { memory, mut pages } = traced;
        let unused = self.0.iter().filter(|page| !pages.contains(page) && !memory.pages[page].is_empty());
        pages.extend(unused.take(SPARE_PAGES).copied().collect::<Vec<_>>());
        self.0 = pages;
        (memory, result)
    }
}

impl Memory for Traced {
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        let word = self.memory.aligned_word(address)?;
        if !self.pages.iter().rev().any(|&page| page == address / PAGE) {
            self.pages.push(address / PAGE);
        }
        Some(word)
    }
}

impl Memory for Still {
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        let page = self
            .pages
            .entry(address / PAGE)
            .or_insert_with_key(|page| self.live.words(page * PAGE, PAGE_WORDS));
        page.get((address % PAGE / 8) as usize).copied()
    }
}
