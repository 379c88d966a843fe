//! The few CPython functions that counting needs, found at run time.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub type Object = *mut c_void;

/// Looks up a CPython function, given its signature. The caller's `unsafe` vouches for that signature.
macro_rules! function {
    ($name:literal as $signature:ty) => {
        $crate::sys::symbol($name)
            .map(|address| core::mem::transmute::<*mut core::ffi::c_void, $signature>(address.as_ptr()))
    };
}
pub(super) use function;

static THIS_THREADS_STATE: spin::Once<Option<unsafe extern "C" fn() -> u64>> = spin::Once::new();

pub fn prepare() {
    if crate::python::interpreter().is_some() {
        // SAFETY: this is the function's signature.
        let found = unsafe { function!(c"PyGILState_GetThisThreadState" as unsafe extern "C" fn() -> u64) };
        THIS_THREADS_STATE.call_once(|| found);
    }
}

#[inline]
pub fn this_threads_state() -> Option<u64> {
    // SAFETY: it only reads a thread-local, with or without the GIL, and gives null before start-up and after exit.
    Some(unsafe { (*THIS_THREADS_STATE.get()?)?() }).filter(|&state| state != 0)
}

static WAITING: spin::Once<fn()> = spin::Once::new();

/// Calls `start` once, with the GIL held, as soon as the interpreter is ready to run code.
///
/// An audit hook is the one way in that works before start-up, and touches neither `sys.path` nor any module.
pub fn call_when_running(start: fn()) {
    type AuditHook = unsafe extern "C" fn(*const c_char, Object, *mut c_void) -> c_int;
    if crate::python::interpreter().is_none() {
        return;
    }
    WAITING.call_once(|| start);
    // SAFETY: this is the function's signature, and it may be called before the interpreter is initialised.
    unsafe {
        if let Some(add_hook) =
            function!(c"PySys_AddAuditHook" as unsafe extern "C" fn(AuditHook, *mut c_void) -> c_int)
        {
            add_hook(audit, core::ptr::null_mut());
        }
    }
}

unsafe extern "C" fn audit(event: *const c_char, _: Object, _: *mut c_void) -> c_int {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    if HAS_STARTED.load(Relaxed) {
        return 0;
    }
    // SAFETY: the event's name ends in NUL, and this is the function's signature.
    let is_time = unsafe {
        // `exec` comes before any code is run, also in a program that embeds Python.
        CStr::from_ptr(event) == c"exec"
            && function!(c"Py_IsInitialized" as unsafe extern "C" fn() -> c_int)
                .is_some_and(|is_ready| is_ready() != 0)
    };
    if is_time && !HAS_STARTED.swap(true, Relaxed) {
        WAITING.get().into_iter().for_each(|start| start());
    }
    0
}
