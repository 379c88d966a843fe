//! The memory that is read, and a small cache of its pages.

use std::ops::Range;

use tare_wire::memory::Memory;

pub const PAGE_WORDS: usize = 512;
pub const PAGE: u64 = 8 * PAGE_WORDS as u64;
/// A larger cache would hold pages that are older than the references into them.
const CACHED_PAGES: usize = 2048;
/// In a tag. No page has so high a number.
const UNREADABLE: u64 = 1 << 63;
const EMPTY: u64 = u64::MAX;

pub trait Source {
    /// Fills as many words as can be read from this aligned address on, and says how many.
    fn read(&mut self, address: u64, words: &mut [u64]) -> usize;

    /// Whether the address was in private, writable memory at the last [`refresh`](Self::refresh).
    fn is_data(&self, address: u64) -> bool;

    fn refresh(&mut self) {}

    /// The private memory that has no file behind it, in order.
    fn anonymous(&self) -> Vec<Range<u64>>;

    /// The stretches of a range that are resident, in order.
    fn resident(&mut self, range: Range<u64>) -> Vec<Range<u64>>;
}

pub struct Pages<'a> {
    pub source: &'a mut dyn Source,
    /// For each place in the cache, the number of its page.
    tags: Box<[u64; CACHED_PAGES]>,
    words: Vec<u64>,
    /// The numbers of those that were read, for the owner to take away.
    pub new_pages: Vec<u64>,
}

impl<'a> Pages<'a> {
    pub fn new(source: &'a mut dyn Source) -> Self {
        Self {
            source,
            tags: Box::new([EMPTY; CACHED_PAGES]),
            words: vec![0; CACHED_PAGES * PAGE_WORDS],
            new_pages: Vec::new(),
        }
    }

    pub fn forget_all(&mut self) {
        self.tags.fill(EMPTY);
    }

    /// Has an object's first words read afresh.
    pub fn forget(&mut self, object: u64) {
        for address in [object, object.saturating_add(127)] {
            self.tags[(address / PAGE) as usize % CACHED_PAGES] = EMPTY;
        }
    }

    /// Reads neighbouring pages in one call, which is cheaper.
    pub fn fetch(&mut self, pages: Range<u64>) {
        let is_missing = |page: &u64| self.tags[*page as usize % CACHED_PAGES] & !UNREADABLE != *page;
        let Some(first) = pages.clone().find(is_missing) else { return };
        let place = first as usize % CACHED_PAGES;
        let count = ((pages.end - first) as usize).min(CACHED_PAGES - place);
        let room = &mut self.words[place * PAGE_WORDS..][..count * PAGE_WORDS];
        let read = self.source.read(first * PAGE, room) / PAGE_WORDS;
        for index in 0..count.min(read + 1) {
            self.tags[place + index] = (first + index as u64) | if index < read { 0 } else { UNREADABLE };
        }
        self.new_pages.extend(first..first + read as u64);
    }

    pub fn cached(&self, page: u64) -> Option<&[u64; PAGE_WORDS]> {
        let place = page as usize % CACHED_PAGES;
        self.words[place * PAGE_WORDS..].first_chunk().filter(|_| self.tags[place] == page)
    }

    #[cold]
    fn fetch_one(&mut self, page: u64) -> Option<()> {
        self.fetch(page..page + 1);
        (self.tags[page as usize % CACHED_PAGES] == page).then_some(())
    }

    pub fn byte(&mut self, address: u64) -> Option<u8> {
        Some((self.aligned_word(address & !7)? >> (address % 8 * 8)) as u8)
    }

    pub fn c_string(&mut self, address: u64) -> Option<String> {
        const LONGEST: usize = 200;
        let bytes = (address..u64::MAX).take(LONGEST).map_while(|at| self.byte(at).filter(|&byte| byte != 0));
        String::from_utf8(bytes.collect()).ok().filter(|text| !text.is_empty())
    }
}

impl Memory for Pages<'_> {
    #[inline(always)]
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        let page = address / PAGE;
        let place = page as usize % CACHED_PAGES;
        if self.tags[place] != page {
            self.fetch_one(page)?;
        }
        Some(self.words[place * PAGE_WORDS + (address % PAGE / 8) as usize])
    }
}
