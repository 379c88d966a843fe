//! Starts counting once the interpreter can run code, and hears of each code object's end.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicUsize};

use tare_wire::memory::Memory;
use tare_wire::session::{COUNT_CALLS, COUNT_MEMORY, EVERY_ALLOCATION};
use tare_wire::shared::Shortfall;

use super::cpython::{self, Object};
use super::{calls, codes, flags, heap, objects};
use crate::interpreter::{self, Deallocate, events};
use crate::{connection, python, workspace};

const UNHOOKED: u8 = 0;
const HOOKED: u8 = 1;
const RUNNING: u8 = 2;
const FINALIZED: u8 = 3;

static STAGE: AtomicU8 = AtomicU8::new(UNHOOKED);
static FIRST: AtomicUsize = AtomicUsize::new(0);
static REAL_DEALLOCATE: AtomicUsize = AtomicUsize::new(0);

fn code_deallocator() -> Option<u64> {
    interpreter::deallocator(python::symbols().code_type)
}

pub fn watch_interpreter() {
    // SAFETY: the wrapper calls the old function.
    unsafe { interpreter::replace(code_deallocator(), deallocate as Deallocate as usize, &REAL_DEALLOCATE) };
    interpreter::wait_for_start(add_hook);
}

/// False once that Python has been unloaded, even if another has its address.
pub fn is_still_watched() -> bool {
    let found = || workspace::with(|workspace| workspace.peek.word(code_deallocator()?))?;
    !connection::is_withdrawn() && found() == Some(deallocate as Deallocate as usize as u64)
}

unsafe fn add_hook() {
    if flags::has(COUNT_CALLS | COUNT_MEMORY)
        && STAGE.compare_exchange(UNHOOKED, HOOKED, Relaxed, Relaxed).is_ok()
    {
        // SAFETY: the GIL is held.
        cpython::ADD_AUDIT_HOOK.known().map(|add| unsafe { add(audit, core::ptr::null_mut()) });
    }
}

unsafe extern "C" fn deallocate(code: Object) {
    codes::remove(code as u64);
    // SAFETY: Python has called this, and the old function was found in this slot.
    unsafe {
        match STAGE.load(Relaxed) {
            RUNNING if events::has_lost_evaluator() => give_up_calls(),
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
    // SAFETY: the event's name ends in NUL.
    let is = |name: &CStr| unsafe { interpreter::is_event(event, name) };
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
