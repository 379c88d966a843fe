//! Reads this process's memory at addresses that may be garbage, or be unmapped by another thread at any moment.
//!
//! The kernel does the copying, and fails where an instruction would fault. The call is `process_vm_writev` to the
//! process itself: that pins only the one destination, so it gathers many places for little more than the price of one.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU8};

use libc::iovec;
use tare_wire::memory::Memory;
use tare_wire::shared::Shortfall;

use crate::arch::{PAGE, syscall};
use crate::{connection, loader, sys};

const LINE_BYTES: u64 = 256;
const LINE_WORDS: usize = LINE_BYTES as usize / 8;
const LINES: usize = 512;

/// glibc's flag, from 2.32 on.
static HAS_ONE_THREAD: AtomicPtr<AtomicU8> = AtomicPtr::new(core::ptr::null_mut());

pub fn prepare() {
    HAS_ONE_THREAD
        .store(loader::symbol(c"__libc_single_threaded").map_or(0, |flag| flag.address) as *mut _, Relaxed);
}

/// Copies of small lines of memory, for one piece of work. All zeros is an empty one.
pub struct Peek {
    /// The calling thread's id, or zero. It is never kept longer: after a fork it would name another process.
    tid: u32,
    /// The part of the thread's own stack that is in use, which is read directly.
    pub own_stack: Range<u64>,
    count: usize,
    /// The address and the place of the line that was read last.
    last: (u64, usize),
    addresses: [u64; LINES],
    was_read: [bool; LINES],
    /// One more than a line's place, by a hash of its address.
    index: [u16; 2 * LINES],
    lines: [[u64; LINE_WORDS]; LINES],
}

fn extent(address: u64, length: usize) -> iovec {
    iovec { iov_base: address as *mut _, iov_len: length }
}

impl Peek {
    /// Forgets all that was copied. [`Self::fetch_again`] may follow.
    pub fn begin(&mut self) {
        (self.tid, self.count, self.last) = (0, 0, (0, 0));
        self.own_stack = 0..0;
        self.index.fill(0);
    }

    pub fn tid(&mut self) -> u32 {
        if self.tid == 0 {
            self.tid = sys::tid();
        }
        self.tid
    }

    /// Copies, in one call, the lines that the last piece of work read. Most of a stack is as it was a tick ago.
    pub fn fetch_again(&mut self) {
        let (mut wanted, mut count) = ([extent(0, 0); LINES], 0);
        for (&address, was_read) in self.addresses.iter().zip(&mut self.was_read) {
            if core::mem::take(was_read) {
                wanted[count] = extent(address, LINE_BYTES as usize);
                count += 1;
            }
        }
        if count > 0 {
            self.fetch(&wanted[..count]);
        }
    }

    /// There must be room for the lines.
    fn fetch(&mut self, wanted: &[iovec]) {
        let to = self.lines[self.count..].as_mut_ptr().cast();
        // SAFETY: the callers ask for no more lines than are free.
        let copied = unsafe { gather(self.tid(), wanted, to, false) };
        let starts = wanted.iter().flat_map(|part| {
            (part.iov_base as u64..).step_by(LINE_BYTES as usize).take(part.iov_len / LINE_BYTES as usize)
        });
        for address in starts.take(copied / LINE_BYTES as usize) {
            (self.addresses[self.count], self.was_read[self.count]) = (address, false);
            self.count += 1;
            if let Err(cell) = self.place(address) {
                self.index[cell] = self.count as u16;
            }
        }
    }

    /// The line's place, or else the free cell of the index for it. The index is never more than half full.
    #[inline]
    fn place(&self, address: u64) -> Result<usize, usize> {
        let mut cell = (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize;
        loop {
            cell %= self.index.len();
            match usize::from(self.index[cell]).checked_sub(1) {
                None => return Err(cell),
                Some(place) if self.addresses[place % LINES] == address => return Ok(place % LINES),
                Some(_) => cell += 1,
            }
        }
    }

    #[cold]
    fn miss(&mut self, address: u64) -> Option<usize> {
        // Python's frames lie one below the other, so a walk that has left one line will want the rest of the page.
        let is_descending = self.place(address.checked_add(LINE_BYTES)?).is_ok();
        let start = if is_descending { address / PAGE * PAGE } else { address };
        let length = (address + LINE_BYTES - start) as usize;
        if self.count + length / LINE_BYTES as usize > LINES {
            (self.count, self.last) = (0, (0, 0));
            self.index.fill(0);
        }
        self.fetch(&[extent(start, length)]);
        self.place(address).ok()
    }

    /// Fills the start of `to` with as much as can be read from the places, one after the other.
    pub fn copy<'a, const N: usize>(&mut self, from: [(u64, usize); N], to: &'a mut [u8]) -> &'a [u8] {
        if from.iter().map(|&(_, length)| length).sum::<usize>() > to.len() {
            return &[];
        }
        // SAFETY: `to` has room for all.
        let copied = unsafe {
            gather(self.tid(), &from.map(|(at, length)| extent(at, length)), to.as_mut_ptr(), false)
        };
        &to[..copied]
    }

    /// `is_own` says that no other thread can unmap the stack.
    pub fn copy_stack<'a>(&mut self, start: u64, is_own: bool, to: &'a mut [u64]) -> &'a [u64] {
        // SAFETY: `to` has room for all, and any bits are valid in it.
        let copied =
            unsafe { gather(self.tid(), &[extent(start, size_of_val(to))], to.as_mut_ptr().cast(), is_own) };
        &to[..copied / 8]
    }
}

impl Memory for Peek {
    #[inline]
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        if self.own_stack.contains(&address) {
            // SAFETY: the word lies between this thread's stack pointer and the top of its stack.
            return Some(unsafe { (address as *const u64).read_volatile() });
        }
        let start = Some(address / LINE_BYTES * LINE_BYTES).filter(|&start| start >= PAGE)?;
        if start != self.last.0 {
            self.last = (start, self.place(start).ok().or_else(|| self.miss(start))?);
            self.was_read[self.last.1] = true;
        }
        Some(self.lines[self.last.1 % LINES][(address % LINE_BYTES / 8) as usize])
    }
}

/// Returns how many bytes were copied before the first that cannot be read.
///
/// # Safety
/// `to` must have room for all of `from`, and `tid` must be the calling thread's.
unsafe fn gather(tid: u32, from: &[iovec], to: *mut u8, holds_still: bool) -> usize {
    let whole = extent(to as u64, from.iter().map(|part| part.iov_len).sum());
    let arguments = [tid as usize, from.as_ptr() as usize, from.len(), &raw const whole as usize, 1, 0];
    // SAFETY: the caller vouches for the destination, and the kernel checks the rest.
    let result = unsafe { syscall(libc::SYS_process_vm_writev, arguments) };
    if ![libc::ENOSYS, libc::EPERM, libc::EACCES].contains(&(-result as i32)) {
        return result.max(0) as usize;
    }
    // qemu-user lacks the call, and old containers forbid it. Testing a page and then reading it is as safe only
    // while no other thread can unmap it in between.
    // SAFETY: the pointer is null or points to glibc's flag.
    let is_alone =
        unsafe { HAS_ONE_THREAD.load(Relaxed).as_ref() }.is_some_and(|flag| flag.load(Relaxed) != 0);
    if !(is_alone || holds_still) || is_readable(8) {
        connection::note(Shortfall::Unreadable);
        return 0;
    }
    let mut copied = 0;
    for part in from {
        let (mut at, end) =
            (part.iov_base as u64, (part.iov_base as u64).saturating_add(part.iov_len as u64));
        while at < end {
            if at < PAGE || !is_readable(at / PAGE * PAGE) {
                return copied;
            }
            let length = (end - at).min(PAGE - at % PAGE);
            // SAFETY: the page is readable and stays so, and the caller vouches for the room.
            unsafe { crate::arch::move_bytes(to.add(copied), at as *const u8, length as usize) };
            (at, copied) = (at + length, copied + length as usize);
        }
    }
    copied
}

/// The kernel reads the signal set before it rejects the invalid first argument, so the error tells all.
fn is_readable(address: u64) -> bool {
    // SAFETY: the call always fails, and changes nothing.
    unsafe {
        syscall(libc::SYS_rt_sigprocmask, [usize::MAX, address as usize, 0, 8]) == -libc::EINVAL as isize
    }
}

/// Reads directly, for addresses that the caller knows to be mapped.
pub struct Sure(());

impl Sure {
    /// # Safety
    /// Only mapped addresses, or zero, may be read through it.
    #[inline(always)]
    pub unsafe fn new() -> Self {
        Self(())
    }
}

impl Memory for Sure {
    #[inline(always)]
    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        // SAFETY: whoever made it vouched for the address.
        (address >= PAGE).then(|| unsafe { (address as *const u64).read_volatile() })
    }
}
