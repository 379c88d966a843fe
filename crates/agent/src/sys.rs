//! Thin, signal-safe wrappers around system calls and the dynamic loader.

use core::ffi::{CStr, c_void};
use core::ptr::NonNull;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::arch::syscall;

/// The agent's locks are held for microseconds, but a holder may have lost its core.
pub type Lock<T> = spin::mutex::SpinMutex<T, Yield>;

pub struct Yield;

impl spin::RelaxStrategy for Yield {
    fn relax() {
        // SAFETY: takes no arguments.
        unsafe { syscall(libc::SYS_sched_yield, []) };
    }
}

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

pub fn sleep_ns(nanoseconds: i64) {
    let time = libc::timespec { tv_sec: 0, tv_nsec: nanoseconds };
    // SAFETY: `time` is readable, and the remainder is not asked for.
    unsafe { syscall(libc::SYS_nanosleep, [&raw const time as usize, 0]) };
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

fn filled(buffer: &[u8], length: isize) -> &[u8] {
    buffer.get(..length.max(0) as usize).unwrap_or_default()
}

/// Fresh memory, which is private and zeroed unless `file` is given.
pub fn map(length: usize, file: Option<&Descriptor>) -> Option<NonNull<u8>> {
    let access = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    let kind = if file.is_some() { libc::MAP_SHARED } else { libc::MAP_PRIVATE | libc::MAP_ANONYMOUS };
    let (flags, descriptor) = ((kind | libc::MAP_NORESERVE) as usize, file.map_or(usize::MAX, |file| file.0));
    // SAFETY: the kernel picks an unused address.
    let address = unsafe { syscall(libc::SYS_mmap, [0, length, access, flags, descriptor, 0]) };
    NonNull::new(usize::try_from(address).ok()? as *mut u8)
}

pub fn variable(name: &CStr) -> Option<&'static str> {
    // SAFETY: the name ends in NUL. Callers use the value at once, before the environment can change.
    unsafe { CStr::from_ptr(NonNull::new(libc::getenv(name.as_ptr()))?.as_ptr()) }.to_str().ok()
}

/// A symbol from anywhere in the process.
pub fn symbol(name: &CStr) -> Option<NonNull<c_void>> {
    find(libc::RTLD_DEFAULT, name)
}

fn find(scope: *mut c_void, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the name ends in NUL.
    let found = NonNull::new(unsafe { libc::dlsym(scope, name.as_ptr()) });
    if found.is_none() {
        // SAFETY: no preconditions. The second call frees the message, which the program must not see.
        unsafe { [libc::dlerror(), libc::dlerror()] };
    }
    found
}

/// The function that one of the agent's hooks stands in for.
pub struct Real<F> {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
    signature: core::marker::PhantomData<F>,
}

impl<F: Copy> Real<F> {
    /// # Safety
    /// `F` must be the function pointer type of the symbol.
    pub const unsafe fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicPtr::new(core::ptr::null_mut()), signature: core::marker::PhantomData }
    }

    /// The function, if it has been looked up before.
    #[inline(always)]
    pub fn known(&self) -> Option<F> {
        let address = NonNull::new(self.address.load(Relaxed))?;
        // SAFETY: whoever called `new` vouched for the type.
        Some(unsafe { core::mem::transmute_copy(&address) })
    }

    #[inline(always)]
    pub fn get(&self) -> Option<F> {
        self.known().or_else(|| self.look_up())
    }

    #[cold]
    fn look_up(&self) -> Option<F> {
        self.address.store(find(libc::RTLD_NEXT, self.name)?.as_ptr(), Relaxed);
        self.known()
    }
}
