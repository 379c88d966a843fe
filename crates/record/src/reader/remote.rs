//! Reads another process: its memory, and its files under `/proc`.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustc_hash::FxHashMap;
use tare_wire::memory::Memory;
use tare_wire::python::Extent;

const PAGE: u64 = 4096;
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
}

/// Reads each page once, for walking a thread that holds still.
pub struct Still {
    pub live: Live,
    pages: FxHashMap<u64, Vec<u64>>,
}

/// The pages that were read.
#[derive(Default)]
pub struct Footprint(Vec<u64>);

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

    /// Reads the pages that another walk needed, in one call.
    pub fn like(earlier: &Footprint, pid: u32) -> Self {
        let mut pages: Vec<_> = earlier.0.iter().map(|&page| (page, vec![0u64; PAGE_WORDS])).collect();
        let extent = |base| libc::iovec { iov_base: base, iov_len: PAGE as usize };
        let (from, to): (Vec<_>, Vec<_>) = pages
            .iter_mut()
            .map(|(page, words)| (extent((*page * PAGE) as *mut _), extent(words.as_mut_ptr().cast())))
            .unzip();
        // SAFETY: each local extent is a buffer of one page, for which any bits are valid.
        let read = unsafe {
            libc::process_vm_readv(pid as i32, to.as_ptr(), to.len() as _, from.as_ptr(), from.len() as _, 0)
        };
        pages.truncate(read.max(0) as usize / PAGE as usize);
        Self { live: Live(pid), pages: pages.into_iter().collect() }
    }

    /// Of a few pages at most, since those that are no longer needed stay in it until it has grown too large.
    pub fn footprint(&self) -> Footprint {
        const MOST_PAGES: usize = 12;
        let mapped =
            self.pages.iter().filter(|(_, words)| !words.is_empty() && self.pages.len() <= MOST_PAGES);
        Footprint(mapped.map(|(&page, _)| page).collect())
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

/// A small file that is kept open, which is several times quicker, and stays tied to its process.
pub struct ProcFile(File);

pub type Line = [u8; 512];

impl ProcFile {
    pub fn open(path: String) -> io::Result<Self> {
        File::open(path).map(Self)
    }

    pub fn read<'a>(&self, line: &'a mut Line) -> io::Result<&'a [u8]> {
        self.0.read_at(line, 0).map(|length| &line[..length])
    }

    /// The first fields, each decimal or hexadecimal. One that is missing or is no number reads as `None`.
    pub fn numbers<const N: usize>(&self) -> io::Result<[Option<u64>; N]> {
        let mut line = [0; _];
        let mut fields = str::from_utf8(self.read(&mut line)?).unwrap_or_default().split_ascii_whitespace();
        Ok(std::array::from_fn(|_| {
            let field = fields.next()?;
            field
                .strip_prefix("0x")
                .map_or_else(|| field.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok())
        }))
    }
}

pub fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ENOENT))
}
