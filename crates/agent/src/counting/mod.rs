//! The hooks of the counting run: calls, allocations, copies and I/O.
//!
//! They add to rows in shared memory, one for each distinct stack, file or call site, so tare's memory does
//! not grow with the number of events and the counts outlive a crash.

mod allocations;
mod backtrace;
mod blocks;
mod calls;
mod copies;
mod cpython;
mod files;
mod fills;
mod io;
mod mappings;
mod meter;
mod objects;
mod own_heap;
mod peak;
mod rows;

use core::cell::Cell;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

pub use fills::fill_row;
use tare_wire::session::{COUNT_CALLS, COUNT_IO, COUNT_MEMORY, Session};
use tare_wire::shared::{COPY_SAMPLE_BYTES, View};

use crate::connection;
use crate::local::local;
use crate::sys::Lock;
use meter::{AllocationMeter, EXACT_BYTES, Meter};

type Map<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;

/// The session's flags, once all is ready.
static FLAGS: AtomicU64 = AtomicU64::new(0);

/// All zeros at first.
#[repr(C)]
pub struct Local {
    /// Inside a hook. Whatever the hook or the real function calls in turn is not counted.
    is_busy: Cell<bool>,
    allocation_meter: AllocationMeter,
    copy_meter: Meter<COPY_SAMPLE_BYTES>,
    memos: Cell<*mut backtrace::Memos>,
    /// The thread's page faults at its last sample.
    faults: Cell<u64>,
}

/// Marks the thread as inside a hook until it is dropped.
struct Hook {
    view: &'static View<'static>,
}

impl Hook {
    /// `None` if `flags` are not being counted, or if this is a call from inside another hook.
    #[inline(always)]
    fn enter(flags: u64) -> Option<Self> {
        if FLAGS.load(Relaxed) & flags == 0 {
            return None;
        }
        let view = connection::view()?;
        (!local().counting.is_busy.replace(true)).then(|| Self { view })
    }

    #[inline(always)]
    fn measuring(flags: u64) -> Option<Self> {
        Self::enter(flags).filter(|hook| hook.view.shared.header.is_measuring())
    }
}

impl Drop for Hook {
    #[inline(always)]
    fn drop(&mut self) {
        local().counting.is_busy.set(false);
    }
}

/// For the signal handler, whose own copies must not reach the hooks and their locks.
pub fn suspend() -> Option<impl Drop> {
    Hook::enter(u64::MAX)
}

/// Keeps `errno` as it was across the agent's own work.
fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: `errno` is this thread's own.
    unsafe {
        let errno = *libc::__errno_location();
        let result = work();
        *libc::__errno_location() = errno;
        result
    }
}

/// Finds the real functions while that is still safe: later a hook may be called from a signal handler.
pub fn prepare() {
    allocations::prepare();
    mappings::prepare();
    copies::prepare();
    io::prepare();
    files::prepare();
}

pub fn begin(session: Session) {
    backtrace::prepare();
    cpython::prepare();
    if session.has(COUNT_CALLS | COUNT_MEMORY) {
        cpython::call_when_running(|| {
            let session = connection::session();
            if session.has(COUNT_CALLS) {
                calls::start();
            }
            if session.has(COUNT_MEMORY) {
                objects::start();
            }
        });
    }
    FLAGS.store(session.flags, Relaxed);
}

/// Works out the peak once more, since the process may end without another free.
pub fn settle() {
    if let Some(hook) = Hook::measuring(COUNT_MEMORY) {
        blocks::settle(hook.view);
    }
}

/// A child starts with empty rows. The blocks that it inherits are its parent's.
pub fn after_fork_in_child() {
    backtrace::forget();
    rows::forget();
    blocks::forget();
    fills::forget();
    calls::forget();
    files::forget();
}

/// Replaces a table after a fork. The old one is leaked, since a vanished thread may have left it half changed.
fn reset<T>(table: &Lock<T>, fresh: T) {
    // SAFETY: the child has one thread, and hooks do not fork.
    unsafe { table.force_unlock() };
    core::mem::forget(core::mem::replace(&mut *table.lock(), fresh));
}

pub fn end_thread() {
    if let Some(_hook) = Hook::enter(COUNT_MEMORY | COUNT_IO) {
        backtrace::forget();
    }
}

/// Declares the real functions behind some hooks, and `prepare` to look them all up.
macro_rules! real_functions {
    ($($name:ident = $symbol:literal: fn($($argument:ty),*) $(-> $result:ty)?;)*) => {
        // SAFETY: each is declared with its signature in libc.
        $(static $name: $crate::sys::Real<unsafe extern "C" fn($($argument),*) $(-> $result)?> = unsafe { $crate::sys::Real::new($symbol) };)*

        pub fn prepare() {
            $($name.get();)*
        }
    };
}
use real_functions;
