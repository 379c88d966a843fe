//! Thin wrappers around system calls. They use neither libc nor thread-locals.

use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use crate::arch::syscall;

pub fn pid() -> u32 {
    // SAFETY: takes no arguments.
    unsafe { syscall(libc::SYS_getpid, []) as u32 }
}

pub fn tid() -> u32 {
    // SAFETY: takes no arguments.
    unsafe { syscall(libc::SYS_gettid, []) as u32 }
}

/// Zero if the clock cannot be read.
pub fn clock_ns(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { syscall(libc::SYS_clock_gettime, [clock as usize, &raw mut time as usize]) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// For less than a second.
pub fn sleep(nanoseconds: i64) {
    let time = libc::timespec { tv_sec: 0, tv_nsec: nanoseconds };
    // SAFETY: `time` is readable.
    unsafe {
        syscall(libc::SYS_clock_nanosleep, [libc::CLOCK_MONOTONIC as usize, 0, &raw const time as usize, 0])
    };
}

/// The soft limit.
pub fn limit(resource: libc::__rlimit_resource_t) -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is writable.
    unsafe { syscall(libc::SYS_prlimit64, [0, resource as usize, 0, &raw mut limit as usize]) };
    limit.rlim_cur
}

/// Holds the calling thread's signals back until it is dropped, so that no handler of the program's can run on
/// the agent's stack, or park the thread or jump out of it halfway.
pub struct Undisturbed(u64);

impl Undisturbed {
    #[inline]
    pub fn begin() -> Self {
        Self(Self::swap_mask(u64::MAX))
    }

    #[inline]
    fn swap_mask(mask: u64) -> u64 {
        let mut old = 0u64;
        let arguments = [libc::SIG_SETMASK as usize, &raw const mask as usize, &raw mut old as usize, 8];
        // SAFETY: both sets have the kernel's size.
        unsafe { syscall(libc::SYS_rt_sigprocmask, arguments) };
        old
    }
}

impl Drop for Undisturbed {
    #[inline]
    fn drop(&mut self) {
        Self::swap_mask(self.0);
    }
}

/// A job for one thread at a time. Nobody waits for it: a thread that finds it taken does without.
pub struct Turn(AtomicBool);

impl Turn {
    pub const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    #[inline]
    pub fn take(&self) -> Option<impl Drop + '_> {
        struct Taken<'a>(&'a Turn);
        impl Drop for Taken<'_> {
            fn drop(&mut self) {
                self.0.free();
            }
        }
        (!self.0.swap(true, Acquire)).then(|| Taken(self))
    }

    /// For a forked child, in which the holder is gone.
    pub fn free(&self) {
        self.0.store(false, Release);
    }
}

/// A descriptor that is closed on drop.
pub struct Descriptor(pub usize);

impl Descriptor {
    pub fn from_result(result: isize) -> Option<Self> {
        usize::try_from(result).ok().map(Self)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is the agent's own.
        unsafe { syscall(libc::SYS_close, [self.0]) };
    }
}

pub fn open(path: &CStr) -> Option<Descriptor> {
    let flags = (libc::O_RDONLY | libc::O_CLOEXEC) as usize;
    // SAFETY: the path ends in NUL.
    Descriptor::from_result(unsafe {
        syscall(libc::SYS_openat, [libc::AT_FDCWD as usize, path.as_ptr() as usize, flags])
    })
}

pub fn status(path: &CStr) -> Option<libc::stat> {
    // SAFETY: zeros are a valid `stat`, which is writable, and the path ends in NUL.
    unsafe {
        let mut found: libc::stat = core::mem::zeroed();
        let arguments = [libc::AT_FDCWD as usize, path.as_ptr() as usize, &raw mut found as usize, 0];
        (syscall(libc::SYS_newfstatat, arguments) == 0).then_some(found)
    }
}

/// The start of a small file, in one read.
pub fn read_file<'a>(path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    let Some(file) = open(path) else { return &[] };
    // SAFETY: the buffer is writable for its length.
    let length = unsafe { syscall(libc::SYS_read, [file.0, buffer.as_mut_ptr() as usize, buffer.len()]) };
    filled(buffer, length)
}

pub fn read_link<'a>(path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    let arguments =
        [libc::AT_FDCWD as usize, path.as_ptr() as usize, buffer.as_mut_ptr() as usize, buffer.len()];
    // SAFETY: the path ends in NUL and the buffer is writable for its length.
    let length = unsafe { syscall(libc::SYS_readlinkat, arguments) };
    filled(buffer, length)
}

pub fn current_folder(buffer: &mut [u8]) -> &[u8] {
    // SAFETY: the buffer is writable for its length.
    let length_with_nul = unsafe { syscall(libc::SYS_getcwd, [buffer.as_mut_ptr() as usize, buffer.len()]) };
    filled(buffer, length_with_nul - 1)
}

/// Through the kernel, which fails where the byte is read-only.
pub fn overwrite_with_slash(byte: *const u8) {
    let arguments = [libc::AT_FDCWD as usize, c"/proc/self/exe".as_ptr() as usize, byte.addr(), 1];
    // SAFETY: it writes the first byte of an absolute path, and callers pass a byte of the agent's own variable.
    unsafe { syscall(libc::SYS_readlinkat, arguments) };
}

fn filled(buffer: &[u8], length: isize) -> &[u8] {
    buffer.get(..length.max(0) as usize).unwrap_or_default()
}

/// From the text of `statm`.
pub fn anonymous_bytes(statm: &[u8]) -> u64 {
    let mut pages = statm.split(|&byte| byte == b' ').skip(1).map(|field| number(field).unwrap_or(0));
    let (resident, shared) = (pages.next().unwrap_or(0), pages.next().unwrap_or(0));
    resident.saturating_sub(shared) * crate::arch::PAGE
}

/// The number at the start of some text.
pub fn number(text: &[u8]) -> Option<u64> {
    let digits = text.split(|byte| !byte.is_ascii_digit()).next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anonymous_memory_is_what_is_resident_and_not_shared() {
        assert_eq!(anonymous_bytes(b"9000 700 200 50 0 3000 0\n"), 500 * crate::arch::PAGE);
        assert_eq!(anonymous_bytes(b""), 0);
    }

    #[test]
    fn a_number_ends_at_its_last_digit() {
        let texts: [&[u8]; 4] = [b"42 kB", b"", b"-1", b"99999999999999999999"];
        assert_eq!(texts.map(number), [Some(42), None, None, None]);
    }

    #[test]
    fn a_failed_attempt_at_a_turn_leaves_it_with_its_holder() {
        let turn = Turn::new();
        let held = turn.take();
        assert!(held.is_some() && turn.take().is_none() && turn.take().is_none());
        drop(held);
        assert!(turn.take().is_some());
    }
}
