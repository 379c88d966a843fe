//! What is being counted in this process.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release};

use tare_wire::shared::{Shortfall, View};

use crate::connection;
use crate::space::{self, Pages};

/// The session's flags, once all is ready. The kernel zeroes them in any forked child, so nothing is counted into
/// the parent's rows by other fork handlers, or by a child that was made without any.
#[unsafe(link_section = ".bss.tables")]
static FLAGS: Pages<AtomicU64> = Pages(AtomicU64::new(0));

/// Beside the session's: blocks are sampled, and come from an allocator that calls none of the hooks itself.
pub const IS_PLAIN_MALLOC: u64 = 1 << 63;

pub fn set(flags: u64) {
    space::advise((&raw const FLAGS).cast(), size_of_val(&FLAGS), libc::MADV_WIPEONFORK);
    FLAGS.0.store(flags, Release);
}

pub fn clear() {
    FLAGS.0.store(0, Release);
}

#[inline(always)]
pub fn has(flags: u64) -> bool {
    FLAGS.0.load(Acquire) & flags != 0
}

/// The shared memory, if one of `flags` is being counted.
#[inline(always)]
pub fn counting(flags: u64) -> Option<&'static View<'static>> {
    has(flags).then(connection::view)?
}

/// The same, unless recording is paused or over.
#[inline(always)]
pub fn measuring(flags: u64) -> Option<&'static View<'static>> {
    counting(flags).filter(|view| view.shared.header.is_measuring())
}

/// Notes a failure. If the counts are then of no use, the program is spared the rest of them.
pub fn or_note<T>(result: Option<T>, shortfall: Shortfall) -> Option<T> {
    if result.is_none() {
        connection::note(shortfall);
        if shortfall.spoils_counts() {
            clear();
        }
    }
    result
}
