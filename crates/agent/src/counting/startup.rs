//! Gets into the interpreter once that can run code, and hears of each code object's end.
//!
//! An audit hook is the one way in that touches neither `sys.path` nor any module. It may be added only once the
//! interpreter has chosen its allocator, which later frees the hook. Start-up goes through `sys.modules` soon after
//! that, and drops the iterator. Code objects would not do: without the GIL, only the collector frees them.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicUsize};

use tare_wire::memory::Memory;
use tare_wire::session::{COUNT_CALLS, COUNT_MEMORY, EVERY_ALLOCATION};
use tare_wire::shared::Shortfall;

use super::cpython::{self, Object};
use super::{calls, codes, flags, heap, objects};
use crate::{connection, python, workspace};

type Deallocate = unsafe extern "C" fn(Object);

const UNHOOKED: u8 = 0;
const HOOKED: u8 = 1;
const RUNNING: u8 = 2;
const FINALIZED: u8 = 3;

static STAGE: AtomicU8 = AtomicU8::new(UNHOOKED);
static FIRST: AtomicUsize = AtomicUsize::new(0);
static REAL_DEALLOCATE: AtomicUsize = AtomicUsize::new(0);
static REAL_DROP_ITERATOR: AtomicUsize = AtomicUsize::new(0);

/// The address of a type's `tp_dealloc`.
fn deallocator(kind: u64) -> Option<u64> {
    Some(python::interpreter().filter(|_| kind != 0)?.shifted(kind) + 48)
}

fn code_deallocator() -> Option<u64> {
    deallocator(python::symbols().code_type)
}

fn iterator_deallocator() -> Option<u64> {
    deallocator(cpython::ITEMS_ITERATOR.load(Relaxed) as u64)
}

/// # Safety
/// `slot` must be a loaded type's `tp_dealloc`, and `new` must do that job.
unsafe fn replace(slot: Option<u64>, new: usize, old: &AtomicUsize) {
    // SAFETY: static types are writable data.
    if let Some(slot) = slot.map(|slot| unsafe { AtomicUsize::from_ptr(slot as *mut usize) }) {
        old.store(slot.load(Relaxed), Relaxed);
        slot.store(new, Relaxed);
    }
}

pub fn watch_interpreter() {
    // SAFETY: each wrapper calls the old function.
    unsafe {
        replace(code_deallocator(), deallocate as Deallocate as usize, &REAL_DEALLOCATE);
        replace(iterator_deallocator(), drop_iterator as Deallocate as usize, &REAL_DROP_ITERATOR);
    }
}

/// False once that Python has been unloaded, even if another has its address.
pub fn is_still_watched() -> bool {
    let found = || workspace::with(|workspace| workspace.peek.word(code_deallocator()?))?;
    !connection::is_withdrawn() && found() == Some(deallocate as Deallocate as usize as u64)
}

unsafe extern "C" fn drop_iterator(iterator: Object) {
    let real = REAL_DROP_ITERATOR.load(Relaxed);
    // SAFETY: Python has called this, and the old function was found in this slot.
    unsafe {
        replace(iterator_deallocator(), real, &AtomicUsize::new(0));
        core::mem::transmute::<usize, Deallocate>(real)(iterator);
        if flags::has(COUNT_CALLS | COUNT_MEMORY)
            && STAGE.compare_exchange(UNHOOKED, HOOKED, Relaxed, Relaxed).is_ok()
        {
            cpython::ADD_AUDIT_HOOK.known().map(|add| add(audit, core::ptr::null_mut()));
        }
    }
}

unsafe extern "C" fn deallocate(code: Object) {
    codes::remove(code as u64);
    // SAFETY: Python has called this, and the old function was found in this slot.
    unsafe {
        match STAGE.load(Relaxed) {
            RUNNING if flags::has(COUNT_CALLS) => calls::check_evaluator(),
            // The second interpreter has none of the hooks.
            FINALIZED if cpython::has_restarted() => {
                cpython::IS_FIRST_INTERPRETER.store(false, Relaxed);
                give_up_calls();
            }
            _ => {}
        }
        core::mem::transmute::<usize, Deallocate>(REAL_DEALLOCATE.load(Relaxed))(code);
    }
}

fn give_up_calls() {
    if flags::has(COUNT_CALLS) {
        connection::note(Shortfall::Calls);
    }
}

unsafe extern "C" fn audit(event: *const c_char, _: Object, _: *mut c_void) -> c_int {
    let is = |name: &CStr| {
        // SAFETY: the event's name ends in NUL, and the comparison stops at the first byte that differs.
        (0..).zip(name.to_bytes_with_nul()).all(|(at, &byte)| unsafe { *event.add(at) } as u8 == byte)
    };
    // SAFETY: a thread that executes code is in an interpreter.
    let interpreter = || cpython::INTERPRETER.known().map_or(0, |get| unsafe { get() });
    // `exec` comes before any code is run, also in a program that embeds Python.
    if STAGE.load(Relaxed) == HOOKED && is(c"exec") && cpython::says_initialized() {
        STAGE.store(RUNNING, Relaxed);
        FIRST.store(interpreter(), Relaxed);
        cpython::IS_FIRST_INTERPRETER.store(true, Relaxed);
        if flags::has(COUNT_CALLS) {
            calls::start();
        }
        match python::interpreter().filter(|_| flags::has(COUNT_MEMORY)) {
            Some(python) if python.is_free_threaded() || flags::has(EVERY_ALLOCATION) => heap::start(),
            Some(_) => objects::start(),
            None => {}
        }
    } else if is(c"exec") && STAGE.load(Relaxed) == RUNNING && interpreter() != FIRST.load(Relaxed) {
        // Monitoring holds for one interpreter.
        give_up_calls();
    } else if is(c"cpython._PySys_ClearAuditHooks") {
        STAGE.store(FINALIZED, Relaxed);
        cpython::note_end();
    }
    0
}
