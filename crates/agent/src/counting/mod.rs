//! The counting run: calls, allocations, copies and I/O. The hooks in `entry` come in through this file alone.
//!
//! Events add to rows in shared memory, one for each distinct stack, file or call site, so tare's memory does not
//! grow with the number of events, tare can read the counts at any time, and they outlive a crash.
//!
//! The usual event takes a few words of the program's stack and is safe to interrupt, re-enter, fork in or jump out
//! of at any instruction. Whatever is new or slow moves to a workspace, with signals held back.

mod arenas;
mod blocks;
mod calls;
mod codes;
#[cfg(feature = "copies")]
mod copies;
mod files;
mod fills;
mod flags;
mod heap;
mod ledger;
mod live;
mod native;
mod objects;
mod peak;
mod ranges;
mod reentry;
mod resident;
mod rows;
mod stacks;
mod startup;
mod table;
mod unwind_rules;

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

pub use arenas::{attached, detaching, reserved, shared};
pub use blocks::{
    allocate, freeing, is_block, lets_pass, mapped, may_be_block, purge, reallocate, unmapping,
};
#[cfg(feature = "copies")]
pub use copies::count_copy;
pub use files::{Operation, count_io, forget_descriptor};
pub use fills::fill_row;
pub use heap::is_pythons;
use tare_wire::session::{COUNT_MEMORY, EVERY_ALLOCATION, Session};

use crate::interpreter::cpython;
use crate::loader::{self, Find};
use crate::peek::Peek;
use crate::{python, workspace};

static HAS_GLIBCS_MALLOC: AtomicBool = AtomicBool::new(false);

/// Finds the interpreter's functions while that takes no lock.
pub fn prepare() {
    HAS_GLIBCS_MALLOC.store(loader::is_glibcs(c"malloc"), Relaxed);
    if python::interpreter().is_some() {
        cpython::prepare(&loader::symbol);
    }
}

/// For a Python that the program has loaded itself, and is about to start.
pub fn meet_python(find: Find, peek: &mut Peek) {
    if python::interpreter().is_some() {
        cpython::prepare(find);
        cpython::MAY_BE_UNLOADED.store(true, Relaxed);
        heap::locate(peek);
        startup::watch_interpreter();
    }
}

pub fn begin(session: Session) {
    unwind_rules::prepare();
    if python::interpreter().is_some_and(|python| python.is_free_threaded()) {
        workspace::with(|workspace| heap::locate(&mut workspace.peek));
    }
    startup::watch_interpreter();
    set_flags(session);
}

fn set_flags(session: Session) {
    let is_plain = HAS_GLIBCS_MALLOC.load(Relaxed) && !session.has(EVERY_ALLOCATION);
    flags::set(session.flags | if is_plain { flags::IS_PLAIN_MALLOC } else { 0 });
}

/// `close` may unload any library, a Python too.
pub fn unloading<T>(close: impl FnOnce() -> T) -> T {
    let result = cpython::keep_out_during(close, startup::is_still_watched);
    if flags::has(u64::MAX) {
        unwind_rules::forget();
    }
    result
}

pub fn end() {
    flags::clear();
}

/// Works out the peak once more, since the process may end without another free.
pub fn settle() {
    if let Some(view) = flags::measuring(COUNT_MEMORY) {
        peak::update(view);
        let totals = &view.shared.header.counting;
        ledger::listings(totals).for_each(|(slot, ..)| peak::measure_purged(totals, slot));
        resident::note_mapped_files(totals);
    }
}

/// A child starts with empty rows. The blocks that it inherits are its parent's.
pub fn after_fork_in_child(session: Session) {
    rows::forget();
    codes::forget();
    live::forget();
    ranges::forget();
    ledger::forget();
    arenas::forget();
    peak::forget();
    fills::forget();
    forget_descriptor(None);
    set_flags(session);
}
