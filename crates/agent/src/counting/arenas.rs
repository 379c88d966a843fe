//! Tells tare of the arenas of allocators that the hooks cannot see into. It watches them fill from outside.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use tare_wire::record::Record;
use tare_wire::session::COUNT_MEMORY;

use super::{blocks, flags};
use crate::meter::EXACT_BYTES;
use crate::{connection, workspace};

static HAS_ARENAS: AtomicBool = AtomicBool::new(false);

pub fn forget() {
    HAS_ARENAS.store(false, Relaxed);
}

/// `caller` is an address in the allocator.
pub fn reserved(start: usize, size: usize, caller: u64, is_shared: bool) {
    let (start, size) = (start as u64, size as u64);
    if size >= EXACT_BYTES && flags::has(COUNT_MEMORY) && !blocks::is_inside_allocator() {
        HAS_ARENAS.store(true, Relaxed);
        workspace::with(|_| connection::write(&Record::Reserved { start, size, caller, is_shared }));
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
