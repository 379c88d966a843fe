//! Tells tare of the arenas of allocators that the hooks cannot see into, and of shared memory. It watches them fill
//! from outside.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use tare_wire::record::{Record, Segment};
use tare_wire::session::COUNT_MEMORY;

use super::{flags, reentry, stacks};
use crate::arch::syscall;
use crate::meter::EXACT_BYTES;
use crate::{connection, workspace};

const NO_ARENAS: u64 = u64::MAX;
/// The smallest unmapping that tare is told of.
static LEAST_BYTES: AtomicU64 = AtomicU64::new(NO_ARENAS);

pub fn forget() {
    LEAST_BYTES.store(NO_ARENAS, Relaxed);
}

fn has_arenas() -> bool {
    LEAST_BYTES.load(Relaxed) != NO_ARENAS
}

fn is_watching() -> bool {
    flags::has(COUNT_MEMORY) && !reentry::is_inside_allocator()
}

#[inline(always)]
fn report(start: u64, size: u64, caller: u64, shared: Option<Segment>) {
    LEAST_BYTES.fetch_min(size.min(EXACT_BYTES), Relaxed);
    workspace::with(|_| connection::write(&Record::Reserved { start, size, caller, shared }));
}

/// `caller` is an address in the allocator.
pub fn reserved(start: usize, size: usize, caller: u64) {
    if size as u64 >= EXACT_BYTES && is_watching() {
        report(start as u64, size as u64, caller, None);
    }
}

/// A shared mapping, which is memory if it is anonymous or its file lies in memory alone.
pub fn shared(start: usize, size: usize, caller: u64, descriptor: Option<i32>) {
    let file = || descriptor.map_or(Some(0), |descriptor| workspace::with(|_| file_in_memory(descriptor))?);
    if is_watching()
        && let Some(file) = file()
    {
        report(start as u64, size as u64, caller, Some(Segment { file, row: stacks::row() }));
    }
}

/// A System V segment, whose id is the same in all processes.
pub fn attached(start: usize, id: i32, caller: u64) {
    if is_watching()
        && let Some(size @ 1..) = workspace::with(|_| segment_bytes(id))
    {
        let file = tare_wire::mix(2, id as u64) | 1;
        report(start as u64, size, caller, Some(Segment { file, row: stacks::row() }));
    }
}

/// Zero if the kernel does not tell.
fn segment_bytes(id: i32) -> u64 {
    // SAFETY: zeros are valid in the structure, and the call fills it or nothing.
    unsafe {
        let mut segment: libc::shmid_ds = core::mem::zeroed();
        syscall(libc::SYS_shmctl, [id as usize, libc::IPC_STAT as usize, &raw mut segment as usize]);
        segment.shm_segsz as u64
    }
}

/// `shmdt` is given no size, and to tare a size of zero means the whole segment.
pub fn detaching(start: usize) {
    if has_arenas() && is_watching() {
        workspace::with(|_| connection::write(&Record::Unmapped { start: start as u64, size: 0 }));
    }
}

/// A number that is the same for one file in all processes.
fn file_in_memory(descriptor: i32) -> Option<u64> {
    // SAFETY: zeros are valid in both structures, and each call fills its own or nothing.
    unsafe {
        let (mut system, mut file): (libc::statfs, libc::stat) = core::mem::zeroed();
        syscall(libc::SYS_fstatfs, [descriptor as usize, &raw mut system as usize]);
        syscall(libc::SYS_fstat, [descriptor as usize, &raw mut file as usize]);
        (system.f_type == libc::TMPFS_MAGIC)
            .then(|| tare_wire::mix(tare_wire::mix(1, file.st_dev), file.st_ino) | 1)
    }
}

pub fn unmapping(start: u64, size: u64) {
    if has_arenas() && size >= LEAST_BYTES.load(Relaxed) {
        workspace::with(|_| connection::write(&Record::Unmapped { start, size }));
    }
}

/// For the signal handler, ahead of a sample.
pub fn note_faults(tid: u32) {
    if has_arenas() {
        connection::write(&Record::Faulted { tid });
    }
}
