//! Gets into the interpreter once that can run code, and hears of each code object's end.
//!
//! An audit hook is the one way in that touches neither `sys.path` nor any module. It may be added only once the
//! interpreter has chosen its allocator, which later frees the hook. Start-up drops a code object soon after that.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicUsize};

use tare_wire::session::{COUNT_CALLS, COUNT_MEMORY};
use tare_wire::shared::Shortfall;

use super::cpython::{self, Object};
use super::{calls, codes, flags, objects};
use crate::{connection, python};

type Deallocate = unsafe extern "C" fn(Object);

const UNHOOKED: u8 = 0;
const HOOKED: u8 = 1;
const RUNNING: u8 = 2;
const FINALIZED: u8 = 3;

static STAGE: AtomicU8 = AtomicU8::new(UNHOOKED);
static REAL_DEALLOCATE: AtomicUsize = AtomicUsize::new(0);

pub fn watch_interpreter() {
    const TP_DEALLOC: u64 = 48;
    let Some(python) = python::interpreter() else { return };
    // SAFETY: `PyCode_Type` is writable data, the slot is a function pointer, and the wrapper calls the old one.
    let slot = unsafe { AtomicUsize::from_ptr((python.symbols().code_type + TP_DEALLOC) as *mut usize) };
    REAL_DEALLOCATE.store(slot.load(Relaxed), Relaxed);
    slot.store(deallocate as Deallocate as usize, Relaxed);
}

unsafe extern "C" fn deallocate(code: Object) {
    codes::remove(code as u64);
    // SAFETY: the GIL is held, and the old function was found in this slot.
    unsafe {
        match STAGE.load(Relaxed) {
            UNHOOKED if flags::has(COUNT_CALLS | COUNT_MEMORY) => {
                STAGE.store(HOOKED, Relaxed);
                cpython::ADD_AUDIT_HOOK.known().map(|add| add(audit, core::ptr::null_mut()));
            }
            RUNNING if flags::has(COUNT_CALLS) => calls::check_evaluator(),
            // The program has started a second interpreter, which has none of the hooks.
            FINALIZED if cpython::is_initialized() => {
                cpython::IS_FIRST_INTERPRETER.store(false, Relaxed);
                if flags::has(COUNT_CALLS) {
                    connection::note(Shortfall::Calls);
                }
            }
            _ => {}
        }
        core::mem::transmute::<usize, Deallocate>(REAL_DEALLOCATE.load(Relaxed))(code);
    }
}

unsafe extern "C" fn audit(event: *const c_char, _: Object, _: *mut c_void) -> c_int {
    let is = |name: &CStr| {
        // SAFETY: the event's name ends in NUL, and the comparison stops at the first byte that differs.
        (0..).zip(name.to_bytes_with_nul()).all(|(at, &byte)| unsafe { *event.add(at) } as u8 == byte)
    };
    // `exec` comes before any code is run, also in a program that embeds Python.
    if STAGE.load(Relaxed) == HOOKED && is(c"exec") && cpython::is_initialized() {
        STAGE.store(RUNNING, Relaxed);
        cpython::IS_FIRST_INTERPRETER.store(true, Relaxed);
        if flags::has(COUNT_CALLS) {
            calls::start();
        }
        if flags::has(COUNT_MEMORY) {
            objects::start();
        }
    } else if is(c"cpython._PySys_ClearAuditHooks") {
        STAGE.store(FINALIZED, Relaxed);
    }
    0
}
