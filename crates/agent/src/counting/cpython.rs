//! The few CPython functions that counting needs. The agent must not link to any one Python.

use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::loader::{self, Real};

pub type Object = *mut c_void;
pub type AuditHook = unsafe extern "C" fn(*const c_char, Object, *mut c_void) -> c_int;
pub type Evaluate = unsafe extern "C" fn(*mut c_void, u64, c_int) -> Object;

loader::real_functions! {
    THIS_THREADS_STATE = c"PyGILState_GetThisThreadState": fn() -> u64;
    IS_INITIALIZED = c"Py_IsInitialized": fn() -> c_int;
    pub ADD_AUDIT_HOOK = c"PySys_AddAuditHook": fn(AuditHook, *mut c_void) -> c_int;
    pub INTERPRETER = c"PyInterpreterState_Get": fn() -> usize;
    pub EVALUATE = c"_PyEval_EvalFrameDefault": fn(*mut c_void, u64, c_int) -> Object;
    pub GET_EVALUATOR = c"_PyInterpreterState_GetEvalFrameFunc": fn(usize) -> usize;
    pub SET_EVALUATOR = c"_PyInterpreterState_SetEvalFrameFunc": fn(usize, Evaluate);
    pub NEW_FUNCTION = c"PyCMethod_New": fn(*const c_void, Object, Object, Object) -> Object;
    pub CLEAR_ERROR = c"PyErr_Clear": fn();
    pub FROM_SYS = c"PySys_GetObject": fn(*const c_char) -> Object;
    pub GET_ALLOCATOR = c"PyMem_GetAllocator": fn(c_int, *mut c_void);
    pub SET_ALLOCATOR = c"PyMem_SetAllocator": fn(c_int, *const c_void);
    pub GET_ARENA_ALLOCATOR = c"PyObject_GetArenaAllocator": fn(*mut c_void);
    pub SET_ARENA_ALLOCATOR = c"PyObject_SetArenaAllocator": fn(*const c_void);
}

pub static CALL_METHOD: Real<unsafe extern "C" fn(Object, *const c_char, *const c_char, ...) -> Object> =
    // SAFETY: this is the function's signature.
    unsafe { Real::new(c"PyObject_CallMethod") };
/// Python's `None`.
pub static NONE: AtomicUsize = AtomicUsize::new(0);

/// Whether the process's first interpreter has begun to run code, and no second one has been started.
pub static IS_FIRST_INTERPRETER: AtomicBool = AtomicBool::new(false);

/// What [`prepare`] cannot declare.
pub fn prepare_the_rest() {
    CALL_METHOD.get();
    NONE.store(loader::symbol(c"_Py_NoneStruct").map_or(0, |none| none.address), Relaxed);
}

/// From the end of start-up until finalisation begins to free other threads' states.
#[inline]
pub fn is_initialized() -> bool {
    // SAFETY: it only reads a flag.
    IS_INITIALIZED.known().is_some_and(|is_initialized| unsafe { is_initialized() } != 0)
}

/// From the end of the program's `atexit` functions on.
#[inline]
pub fn is_shutting_down() -> bool {
    IS_FIRST_INTERPRETER.load(Relaxed) && !is_initialized()
}

#[inline]
pub fn this_threads_state() -> Option<u64> {
    // SAFETY: it only reads a thread-local, with or without the GIL.
    is_initialized().then(|| Some(unsafe { THIS_THREADS_STATE.known()?() }))?.filter(|&state| state != 0)
}
