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

/// Reads these extents in one call, in this order. One that is not mapped is empty, and costs another.
fn gather(pid: u32, starts: &[u64], words: usize) -> Vec<Vec<u64>> {
    const MOST_EXTENTS: usize = 1024;
    let extent = |base| libc::iovec { iov_base: base, iov_len: 8 * words };
    let mut all = Vec::with_capacity(starts.len());
    while all.len() < starts.len() {
        let starts = starts[all.len()..].iter().take(MOST_EXTENTS);
        let from: Vec<_> = starts.map(|&start| extent(start as *mut _)).collect();
        let mut copies: Vec<Vec<u64>> = from.iter().map(|_| Vec::with_capacity(words)).collect();
        let to: Vec<_> = copies.iter_mut().map(|copy| extent(copy.as_mut_ptr().cast())).collect();
        // SAFETY: each local extent is the room of one copy, and only those that the kernel has filled get a length.
        unsafe {
            let count = to.len() as _;
            let bytes = libc::process_vm_readv(pid as i32, to.as_ptr(), count, from.as_ptr(), count, 0);
            let whole = bytes.max(0) as usize / (8 * words);
            copies[..whole].iter_mut().for_each(|copy| copy.set_len(words));
            all.extend(copies.into_iter().take(whole + 1));
        }
    }
    all
}

/// Reads each page once, for walking a thread that holds still.
pub struct Still {
    pub live: Live,
    /// Each with its address.
    copies: Vec<(u64, Vec<u64>)>,
    /// The places of whole pages among them, by the page's number, and those of the other copies, by their addresses.
    pages: FxHashMap<u64, usize>,
    parts: Vec<(u64, usize)>,
    /// A walk mostly reads several words of an object.
    last: usize,
}

impl Still {
    pub fn new(pid: u32) -> Self {
        Self { live: Live(pid), copies: Vec::new(), pages: FxHashMap::default(), parts: Vec::new(), last: 0 }
    }

    pub fn byte(&mut self, address: u64) -> Option<u8> {
        Some((self.aligned_word(address & !7)? >> (address % 8 * 8)) as u8)
    }

    pub fn c_string(&mut self, address: u64, most: usize) -> Vec<u8> {
        self.c_bytes(address).take(most).collect()
    }

    /// Reads the first words of many objects at once, which is several times as quick as reading their pages.
    pub fn fetch(&mut self, mut objects: Vec<u64>, words: usize) {
        objects.sort_unstable();
        objects.dedup();
        objects.retain(|&object| object % 8 == 0 && !self.pages.contains_key(&(object / PAGE)));
        let copies = gather(self.live.0, &objects, words);
        objects.into_iter().zip(copies).for_each(|(object, copy)| self.keep(object, copy));
    }

    /// For words that have been read already.
    pub fn keep(&mut self, address: u64, words: Vec<u64>) {
        let place = self.parts.partition_point(|&(start, _)| start < address);
        self.parts.insert(place, (address, self.copies.len()));
        self.copies.push((address, words));
    }

    fn read_pages(&mut self, pages: &[u64]) {
        let starts: Vec<_> = pages.iter().map(|page| page * PAGE).collect();
        self.pages.extend(pages.iter().copied().zip(self.copies.len()..));
        self.copies.extend(starts.iter().copied().zip(gather(self.live.0, &starts, PAGE_WORDS)));
    }

    fn word_in(&self, copy: usize, address: u64) -> Option<u64> {
        let (start, words) = self.copies.get(copy)?;
        words.get(usize::try_from(address.checked_sub(*start)? / 8).ok()?).copied()
    }

    fn copy_with(&mut self, address: u64) -> usize {
        let before = self.parts.partition_point(|&(start, _)| start <= address).checked_sub(1);
        let part = before.map(|at| self.parts[at].1).filter(|&part| self.word_in(part, address).is_some());
        part.or_else(|| self.pages.get(&(address / PAGE)).copied()).unwrap_or_else(|| {
            self.read_pages(&[address / PAGE]);
            self.copies.len() - 1
        })
    }
}

impl Memory for Still {
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        self.word_in(self.last, address).or_else(|| {
            self.last = self.copy_with(address);
            self.word_in(self.last, address)
        })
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
    pub fn pages(&self) -> usize {
        self.0.len()
    }

    /// The memory that `walk` read, and its result if one call had fetched all of that.
    pub fn copy<T>(&mut self, pid: u32, walk: impl FnOnce(&mut Traced) -> Option<T>) -> (Still, Option<T>) {
        const SPARE_PAGES: usize = 6;
        let mut traced = Traced { memory: Still::new(pid), pages: Vec::new() };
        traced.memory.read_pages(&self.0);
        let result = walk(&mut traced).filter(|_| traced.memory.pages.len() == self.0.len());
        let Traced { memory, mut pages } = traced;
        let is_mapped = |page: &u64| !memory.copies[memory.pages[page]].1.is_empty();
        let unused = self.0.iter().filter(|page| !pages.contains(page) && is_mapped(page));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_are_read_right_around_one_that_is_not_mapped() {
        let words: Vec<u64> = (0..4 * PAGE_WORDS as u64).collect();
        let at = |index: usize| words.as_ptr() as u64 + 8 * index as u64;
        let mut memory = Still::new(std::process::id());
        memory.fetch(vec![at(1500), 8, at(3), u64::MAX - 7, at(3), at(510)], 4);
        assert!(memory.pages.is_empty() && memory.word(at(513)) == Some(513) && memory.pages.is_empty());
        assert!((0..words.len()).all(|index| memory.word(at(index)) == Some(index as u64)));
        assert_eq!([memory.word(8), memory.word(u64::MAX - 7)], [None; 2]);
    }
}
