//! The few CPython functions that the agent calls. The agent must not link to any one Python.

use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};

use crate::loader::{self, Find, Real};

pub type Object = *mut c_void;
pub type AuditHook = unsafe extern "C" fn(*const c_char, Object, *mut c_void) -> c_int;
pub type Evaluate = unsafe extern "C" fn(*mut c_void, u64, c_int) -> Object;

/// `PYMEM_DOMAIN_MEM` and `PYMEM_DOMAIN_OBJ`.
pub const DOMAINS: [c_int; 2] = [1, 2];

pub type Context = *mut c_void;

/// `PyMemAllocatorEx`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Allocator {
    pub context: usize,
    pub malloc: unsafe extern "C" fn(Context, usize) -> *mut c_void,
    pub calloc: unsafe extern "C" fn(Context, usize, usize) -> *mut c_void,
    pub realloc: unsafe extern "C" fn(Context, *mut c_void, usize) -> *mut c_void,
    pub free: unsafe extern "C" fn(Context, *mut c_void),
}

loader::real_functions! {
    with_find:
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
    pub THIS_STATE = c"PyThreadState_Get": fn() -> u64;
    pub ERROR = c"PyErr_Occurred": fn() -> Object;
    pub RELEASE = c"Py_DecRef": fn(Object);
    pub MODULES = c"PyImport_GetModuleDict": fn() -> Object;
    pub ITEM = c"PyDict_GetItemString": fn(Object, *const c_char) -> Object;
    pub NEW_BYTES = c"PyBytes_FromStringAndSize": fn(*const c_char, usize) -> Object;
    pub NEW_VARIABLE = c"PyContextVar_New": fn(*const c_char, Object) -> Object;
    pub SET_VARIABLE = c"PyContextVar_Set": fn(Object, Object) -> Object;
    GET_ALLOCATOR = c"PyMem_GetAllocator": fn(c_int, *mut c_void);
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

/// The type of the iterator over a dictionary's items.
pub static ITEMS_ITERATOR: AtomicUsize = AtomicUsize::new(0);

/// Whether the program loaded this Python itself.
pub static MAY_BE_UNLOADED: AtomicBool = AtomicBool::new(false);
/// While there are any, the hooks on libc do not call it: each `dlclose` under way, its end, and its unloading.
static OBSTACLES: AtomicU32 = AtomicU32::new(0);
const ENDED: u32 = 1 << 30;

pub fn prepare(find: Find) {
    prepare_declared(find);
    CALL_METHOD.find_with(find);
    for (place, name) in [(&NONE, c"_Py_NoneStruct"), (&ITEMS_ITERATOR, c"PyDictIterItem_Type")] {
        place.store(find(name).map_or(0, |symbol| symbol.address), Relaxed);
    }
}

/// One for each of [`DOMAINS`].
pub fn allocators() -> Option<[Allocator; 2]> {
    let get = GET_ALLOCATOR.known()?;
    // SAFETY: the function fills the structure.
    Some(DOMAINS.map(|domain| unsafe {
        let mut allocator = core::mem::MaybeUninit::<Allocator>::uninit();
        get(domain, allocator.as_mut_ptr().cast());
        allocator.assume_init()
    }))
}

/// Says to the other threads that `close` may unload this Python.
pub fn keep_out_during<T>(close: impl FnOnce() -> T, is_still_loaded: fn() -> bool) -> T {
    if !MAY_BE_UNLOADED.load(Relaxed) {
        return close();
    }
    OBSTACLES.fetch_add(1, SeqCst);
    let result = close();
    match is_still_loaded() {
        true => _ = OBSTACLES.fetch_sub(1, SeqCst),
        false => MAY_BE_UNLOADED.store(false, Relaxed),
    }
    result
}

/// Hosts unload a Python after its end, and by then no thread may be on its way into it.
pub fn note_end() {
    OBSTACLES.fetch_or(ENDED, SeqCst);
}

/// Whether another interpreter has been started after the end. Only code that Python has called may ask.
pub fn has_restarted() -> bool {
    let has_restarted = says_initialized();
    if has_restarted {
        OBSTACLES.fetch_and(!ENDED, SeqCst);
    }
    has_restarted
}

#[inline]
pub fn says_initialized() -> bool {
    // SAFETY: it only reads a flag, and the callers know that it is loaded.
    IS_INITIALIZED.known().is_some_and(|is_initialized| unsafe { is_initialized() } != 0)
}

/// From the end of start-up until finalisation begins to free other threads' states.
#[inline]
pub fn is_initialized() -> bool {
    OBSTACLES.load(Relaxed) == 0 && says_initialized()
}

/// From the end of the program's `atexit` functions on.
#[inline]
pub fn is_shutting_down() -> bool {
    IS_FIRST_INTERPRETER.load(Relaxed)
        && match OBSTACLES.load(Relaxed) {
            0 => !says_initialized(),
            obstacles => obstacles & ENDED != 0,
        }
}

#[inline]
pub fn this_threads_state() -> Option<u64> {
    // SAFETY: it only reads a thread-local, with or without the GIL.
    is_initialized().then(|| Some(unsafe { THIS_THREADS_STATE.known()?() }))?.filter(|&state| state != 0)
}
