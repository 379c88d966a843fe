//! Tells tare of the arenas of allocators that the hooks cannot see into, and of shared memory. It watches them fill
//! from outside.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use tare_wire::record::{Record, Segment};
use tare_wire::session::COUNT_MEMORY;

use super::{blocks, flags, stacks};
use crate::arch::syscall;
use crate::meter::EXACT_BYTES;
use crate::{connection, workspace};

static HAS_ARENAS: AtomicBool = AtomicBool::new(false);

pub fn forget() {
    HAS_ARENAS.store(false, Relaxed);
}

fn is_watched(size: u64) -> bool {
    size >= EXACT_BYTES && flags::has(COUNT_MEMORY) && !blocks::is_inside_allocator()
}

/// `caller` is an address in the allocator.
pub fn reserved(start: usize, size: usize, caller: u64) {
    let (start, size) = (start as u64, size as u64);
    if is_watched(size) {
        HAS_ARENAS.store(true, Relaxed);
        workspace::with(|_| connection::write(&Record::Reserved { start, size, caller, shared: None }));
    }
}

/// A shared mapping, which is memory if it is anonymous or its file lies in memory alone.
pub fn shared(start: usize, size: usize, caller: u64, descriptor: Option<i32>) {
    let (start, size) = (start as u64, size as u64);
    let file = || descriptor.map_or(Some(0), |descriptor| workspace::with(|_| file_in_memory(descriptor))?);
    if is_watched(size)
        && let Some(file) = file()
    {
        let row = stacks::row();
        HAS_ARENAS.store(true, Relaxed);
        workspace::with(|_| {
            connection::write(&Record::Reserved { start, size, caller, shared: Some(Segment { file, row }) })
        });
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
    if HAS_ARENAS.load(Relaxed) && size >= EXACT_BYTES {
        workspace::with(|_| connection::write(&Record::Unmapped { start, size }));
    }
}

/// For the signal handler, ahead of a sample.
pub fn note_faults(tid: u32) {
    if HAS_ARENAS.load(Relaxed) {
        connection::write(&Record::Faulted { tid });
    }
}
