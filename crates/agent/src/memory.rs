//! Reads this process's memory at addresses that may be garbage.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tare_wire::memory::Memory;
use tare_wire::python::Extent;

use crate::arch::{PAGE, syscall};

/// Pages that were found readable.
pub struct Pages<const N: usize>([AtomicU64; N]);

impl<const N: usize> Pages<N> {
    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; N])
    }

    #[cfg(feature = "counting")]
    pub fn forget(&self) {
        self.0.iter().for_each(|page| page.store(0, Relaxed));
    }

    #[inline]
    fn is_readable(&self, address: u64) -> bool {
        let page = address / PAGE;
        let known = &self.0[page as usize % N];
        if page != 0 && known.load(Relaxed) == page {
            return true;
        }
        let readable = probe(page * PAGE);
        if readable {
            known.store(page, Relaxed);
        }
        readable
    }

    pub fn bytes(&self, Extent { address, length }: Extent) -> Option<&[u8]> {
        let last = address.checked_add(length.saturating_sub(1) as u64)?;
        // SAFETY: every page of the range was just found readable.
        (address / PAGE..=last / PAGE)
            .all(|page| self.is_readable(page * PAGE))
            .then(|| unsafe { core::slice::from_raw_parts(address as *const u8, length) })
    }

    /// The bytes before a NUL, up to `limit` of them.
    pub fn c_string(&self, address: u64, limit: usize) -> Option<&[u8]> {
        let byte = |index: usize| {
            self.bytes(Extent { address: address.checked_add(index as u64)?, length: 1 })?.first()
        };
        let length = (0..limit).take_while(|&index| byte(index).is_some_and(|&byte| byte != 0)).count();
        self.bytes(Extent { address, length })
    }
}

impl<const N: usize> Memory for &Pages<N> {
    #[inline]
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        // SAFETY: the word is aligned, so it lies in one page, which is readable.
        self.is_readable(address).then(|| unsafe { (address as *const u64).read_volatile() })
    }
}

/// The kernel reads the signal set before it rejects the invalid first argument, so the error tells all.
#[cold]
fn probe(address: u64) -> bool {
    // SAFETY: the call always fails, and changes nothing.
    unsafe {
        syscall(libc::SYS_rt_sigprocmask, [usize::MAX, address as usize, 0, 8]) == -libc::EINVAL as isize
    }
}

/// Copies memory that another thread might unmap at any moment. Says whether all of it was read.
pub fn copy_foreign(pid: u32, address: u64, words: &mut [u64]) -> bool {
    let length = size_of_val(words);
    let to = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: length };
    let from = libc::iovec { iov_base: address as *mut _, iov_len: length };
    let arguments = [pid as usize, &raw const to as usize, 1, &raw const from as usize, 1, 0];
    // SAFETY: `words` is writable, and the kernel checks the other side.
    unsafe { syscall(libc::SYS_process_vm_readv, arguments) == length as isize }
}
