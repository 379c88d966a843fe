//! The agent's own memory, straight from the kernel, and its small share of a limited address space.

use core::ptr::{NonNull, null_mut};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use crate::arch::syscall;
use crate::sys::{self, Descriptor};

/// Under `ulimit -v` or `-d` the agent maps no more than one part in this many.
const SHARE: u64 = 32;

static MAPPED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// A part of the file that is shared with tare: the file and an offset.
pub type Backing<'a> = Option<(&'a Descriptor, usize)>;

/// Zero where the kernel must be asked.
static KNOWN_LIMIT: AtomicU64 = AtomicU64::new(0);

/// While it lives the limit is not asked for again. For a start, during which the program does not run.
pub struct KnownLimit(());

impl KnownLimit {
    pub fn begin() -> Self {
        KNOWN_LIMIT.store(limit(), Relaxed);
        Self(())
    }
}

impl Drop for KnownLimit {
    fn drop(&mut self) {
        KNOWN_LIMIT.store(0, Relaxed);
    }
}

pub fn limit() -> u64 {
    match KNOWN_LIMIT.load(Relaxed) {
        0 => sys::limit(libc::RLIMIT_AS).min(sys::limit(libc::RLIMIT_DATA)),
        known => known,
    }
}

pub fn is_tight() -> bool {
    limit() < 4 << 30
}

fn within_share(bytes: usize, map: impl FnOnce() -> Option<NonNull<u8>>) -> Option<NonNull<u8>> {
    let fits = (MAPPED_BYTES.load(Relaxed) + bytes) as u64 <= limit() / SHARE;
    fits.then(map)?.inspect(|_| _ = MAPPED_BYTES.fetch_add(bytes, Relaxed))
}

/// # Safety
/// What lies at `address`, unless that is zero, must be the agent's own.
unsafe fn map_at(address: usize, bytes: usize, backing: Backing) -> Option<NonNull<u8>> {
    // `MAP_STACK` keeps huge pages away, with which a sparse table would be all resident.
    let private = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK, usize::MAX, 0);
    let (kind, file, offset) = backing.map_or(private, |(file, offset)| (libc::MAP_SHARED, file.0, offset));
    let flags = kind | libc::MAP_NORESERVE | if address == 0 { 0 } else { libc::MAP_FIXED };
    let access = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    // SAFETY: the caller vouches for the place.
    let start =
        pointer(unsafe { syscall(libc::SYS_mmap, [address, bytes, access, flags as usize, file, offset]) })?;
    if backing.is_some() {
        // A core dump would otherwise make all of it resident.
        advise(start.as_ptr(), bytes, libc::MADV_DONTDUMP);
    }
    Some(start)
}

fn pointer(result: isize) -> Option<NonNull<u8>> {
    NonNull::new(usize::try_from(result).ok()? as *mut u8)
}

/// Fresh memory, which is private and zeroed unless it has a backing.
pub fn map(bytes: usize, backing: Backing) -> Option<NonNull<u8>> {
    // SAFETY: the kernel picks an unused address.
    within_share(bytes, || unsafe { map_at(0, bytes, backing) })
}

/// Maps more of the file behind `known`, from `distance` bytes further on, without a descriptor.
pub fn map_further(known: NonNull<u8>, distance: usize, bytes: usize) -> Option<NonNull<u8>> {
    // SAFETY: with an old size of zero, `mremap` makes a new mapping and leaves the old one alone.
    within_share(bytes, || unsafe {
        let arguments = [known.addr().get(), 0, distance + bytes, libc::MREMAP_MAYMOVE as usize];
        let start = pointer(syscall(libc::SYS_mremap, arguments))?;
        syscall(libc::SYS_munmap, [start.addr().get(), distance]);
        Some(start.add(distance))
    })
}

/// Puts other memory in the place of some of the agent's, so that pointers into it stay valid.
///
/// # Safety
/// The range must be whole pages of the agent's, of atomics for which any bits are valid.
pub unsafe fn replace(start: NonNull<u8>, bytes: usize, backing: Backing) -> Option<()> {
    // SAFETY: the caller vouches for the range.
    unsafe { map_at(start.addr().get(), bytes, backing) }.map(drop)
}

/// As [`replace`], but other threads see the new memory only once `fill` has written to it.
///
/// # Safety
/// As for [`replace`].
pub unsafe fn replace_filled(
    start: NonNull<u8>,
    bytes: usize,
    backing: Backing,
    fill: impl FnOnce(NonNull<u8>),
) -> Option<()> {
    let flags = (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED) as usize;
    // SAFETY: the kernel picks an unused address for the new memory, and the caller vouches for the old.
    unsafe {
        let fresh = map_at(0, bytes, backing).inspect(|&fresh| fill(fresh))?;
        pointer(syscall(libc::SYS_mremap, [fresh.addr().get(), bytes, bytes, flags, start.addr().get()]))
            .map(drop)
    }
}

/// # Safety
/// The range must come from this module, and nothing may use it again.
pub unsafe fn unmap(start: NonNull<u8>, bytes: usize) {
    MAPPED_BYTES.fetch_sub(bytes, Relaxed);
    // SAFETY: the caller vouches for the range.
    unsafe { syscall(libc::SYS_munmap, [start.addr().get(), bytes]) };
}

/// For advice that leaves this process's view of the memory as it is.
pub fn advise(start: *const u8, bytes: usize, advice: i32) {
    // SAFETY: the kernel checks the range, and callers give no advice that discards anything.
    unsafe { syscall(libc::SYS_madvise, [start.addr(), bytes, advice as usize]) };
}

/// Memory that is mapped on first use, by whichever thread comes first, and then stays for good.
pub struct Lazy(AtomicPtr<u8>);

impl Lazy {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    #[inline(always)]
    pub fn get(&self) -> Option<NonNull<u8>> {
        NonNull::new(self.0.load(Acquire))
    }

    /// For memory that is mapped already, at the one address that any thread would give.
    pub fn set(&self, start: *mut u8) {
        self.0.store(start, Release);
    }

    /// `map` must return `bytes` bytes from this module.
    #[inline(always)]
    pub fn get_or(&self, bytes: usize, map: impl FnOnce() -> Option<NonNull<u8>>) -> Option<NonNull<u8>> {
        self.get().or_else(|| self.fill(bytes, map))
    }

    #[cold]
    fn fill(&self, bytes: usize, map: impl FnOnce() -> Option<NonNull<u8>>) -> Option<NonNull<u8>> {
        let fresh = map()?;
        if self.0.compare_exchange(null_mut(), fresh.as_ptr(), AcqRel, Acquire).is_err() {
            // SAFETY: no other thread has seen it.
            unsafe { unmap(fresh, bytes) };
        }
        self.get()
    }
}

/// A static table of atomics, all zero at first, on pages of its own.
#[repr(C, align(4096))]
pub struct Pages<T>(pub T);

impl<T: Sync> Pages<T> {
    /// Makes it zeros again, without touching the pages that were never used.
    pub fn wipe(&'static self) {
        // SAFETY: the alignment makes it whole pages, and such tables hold nothing but atomics.
        unsafe { replace(NonNull::from_ref(self).cast(), size_of::<Self>(), None) };
    }
}
