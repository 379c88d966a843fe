//! The counting run: calls, allocations, copies and I/O. The hooks in `entry` come in through this file alone.
//!
//! Events add to rows in shared memory, one for each distinct stack, file or call site, so tare's memory does not
//! grow with the number of events, tare can read the counts at any time, and they outlive a crash.
//!
//! The usual event takes a few words of the program's stack and is safe to interrupt, re-enter, fork in or jump out
//! of at any instruction. Whatever is new or slow moves to a workspace, with signals held back.

mod blocks;
mod calls;
mod codes;
mod cpython;
mod files;
mod fills;
mod flags;
mod live;
mod native;
mod objects;
mod peak;
mod resident;
mod rows;
mod stacks;
mod startup;
mod table;
mod unwind_rules;

use core::sync::atomic::Ordering::Relaxed;

pub use blocks::{allocate, freeing, is_block, mapped, may_be_block, reallocate, unmapping};
pub use files::{Operation, count_io, forget_descriptor};
pub use fills::fill_row;
use tare_wire::session::{COUNT_MEMORY, Session};
use tare_wire::shared::COPY_SAMPLE_BYTES;

use crate::local::local;
use crate::meter::EXACT_BYTES;

/// Finds the interpreter's functions while that takes no lock.
pub fn prepare() {
    if crate::python::interpreter().is_some() {
        cpython::prepare();
        cpython::prepare_the_rest();
    }
}

pub fn begin(session: Session) {
    unwind_rules::prepare();
    startup::watch_interpreter();
    flags::set(session.flags);
}

/// For when a library may have been unloaded.
pub fn forget_binaries() {
    if flags::has(u64::MAX) {
        unwind_rules::forget();
    }
}

pub fn end() {
    flags::clear();
}

/// Works out the peak once more, since the process may end without another free.
pub fn settle() {
    flags::measuring(COUNT_MEMORY).into_iter().for_each(peak::update);
}

/// A child starts with empty rows. The blocks that it inherits are its parent's.
pub fn after_fork_in_child(session: Session) {
    rows::forget();
    codes::forget();
    live::forget();
    peak::forget();
    fills::forget();
    forget_descriptor(None);
    flags::set(session.flags);
}

#[inline(always)]
pub fn count_copy(length: u64) {
    #[cold]
    #[inline(never)]
    fn count(length: u64, weight: u64) {
        if flags::measuring(COUNT_MEMORY).is_some()
            && !blocks::is_inside_allocator()
            && let Some(row) = stacks::row().and_then(rows::get)
        {
            match length {
                EXACT_BYTES.. => row.copied_bytes.fetch_add(length, Relaxed),
                _ => row.copy_samples.fetch_add(weight / COPY_SAMPLE_BYTES, Relaxed),
            };
        }
    }
    let weight = local().copy_meter.weigh(length);
    if weight != 0 {
        count(length, weight);
    }
}
