//! Hears of Python's calls: through `sys.monitoring` from 3.12 on, and in 3.11 by wrapping the frame evaluator.
//! Neither gets in the way of the program's own profiler, tracer or coverage tool.

use core::ffi::{c_char, c_int};
use core::ptr::null_mut;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::cpython::{self, Evaluate, Object};
use crate::local::local;
use crate::{arch, python};

/// 0 to 2 belong to debuggers, coverage and cProfile.
const TOOL_IDS: [c_int; 2] = [3, 4];
pub const PY_START: c_int = 1 << 0;
pub const PY_RETURN: c_int = 1 << 2;
pub const CALL: c_int = 1 << 4;

/// `PY_UNWIND`, before which 3.14 has one more event.
pub fn unwind() -> c_int {
    1 << if python::symbols().minor_version() >= 14 { 13 } else { 12 }
}

pub type VectorCall = unsafe extern "C" fn(Object, *const Object, usize, Object) -> Object;

/// `PyMethodDef`, for `METH_FASTCALL`.
#[repr(C)]
pub struct Callback(*const c_char, VectorCall, c_int, usize);
// SAFETY: it is never changed.
unsafe impl Sync for Callback {}

impl Callback {
    /// The function may read only the arguments that both calling conventions pass alike. It must return `None`, which
    /// is immortal wherever `sys.monitoring` exists.
    pub const fn new(function: VectorCall) -> Self {
        Self(c"tare".as_ptr(), function, 0x80, 0)
    }
}

/// A claimed id of `sys.monitoring`. Its methods need the GIL.
#[derive(Clone, Copy)]
pub struct Tool {
    monitoring: usize,
    id: c_int,
}

/// # Safety
/// The GIL must be held.
unsafe fn checked(result: Object) -> Option<Object> {
    // SAFETY: the caller vouches for the GIL.
    unsafe { cpython::CLEAR_ERROR.known()?() };
    Some(result).filter(|result| !result.is_null())
}

impl Tool {
    /// # Safety
    /// The GIL must be held, here and for each method.
    pub unsafe fn claim() -> Option<Self> {
        let (call, from_sys) = (cpython::CALL_METHOD.known()?, cpython::FROM_SYS.known()?);
        (cpython::NONE.load(Relaxed) != 0).then_some(())?;
        // SAFETY: the format matches its arguments.
        unsafe {
            let monitoring = checked(from_sys(c"monitoring".as_ptr()))?;
            let claim = |&id: &c_int| {
                checked(call(monitoring, c"use_tool_id".as_ptr(), c"is".as_ptr(), id, c"tare".as_ptr()))
                    .is_some()
            };
            Some(Self { monitoring: monitoring as usize, id: TOOL_IDS.into_iter().find(claim)? })
        }
    }

    /// `quickest` does the callback's job, and is called without a layer between.
    pub unsafe fn register(
        self,
        event: c_int,
        callback: &'static Callback,
        quickest: VectorCall,
    ) -> Option<()> {
        /// Where a builtin function keeps its `vectorcall`.
        const VECTORCALL: u64 = 48;
        let (call, new_function) = (cpython::CALL_METHOD.known()?, cpython::NEW_FUNCTION.known()?);
        // SAFETY: the format matches its arguments, and the function is new.
        unsafe {
            let function = checked(new_function(
                core::ptr::from_ref(callback).cast(),
                null_mut(),
                null_mut(),
                null_mut(),
            ))?;
            ((python::interpreter()?.shifted(function as u64) + VECTORCALL) as *mut VectorCall)
                .write(quickest);
            let name = c"register_callback".as_ptr();
            checked(call(self.monitoring as Object, name, c"iiN".as_ptr(), self.id, event, function))
                .map(drop)
        }
    }

    pub unsafe fn watch_all(self, events: c_int) -> Option<()> {
        let call = cpython::CALL_METHOD.known()?;
        // SAFETY: the format matches its arguments.
        unsafe {
            checked(call(self.monitoring as Object, c"set_events".as_ptr(), c"ii".as_ptr(), self.id, events))
                .map(drop)
        }
    }

    /// It costs other code nothing.
    pub unsafe fn watch(self, code: Object, events: c_int) -> Option<()> {
        let (call, name) = (cpython::CALL_METHOD.known()?, c"set_local_events".as_ptr());
        // SAFETY: the format matches its arguments.
        unsafe {
            checked(call(self.monitoring as Object, name, c"iOi".as_ptr(), self.id, code, events)).map(drop)
        }
    }
}

/// The interpreter whose frame evaluator is the agent's, or zero, and that evaluator.
static EVALUATED: AtomicUsize = AtomicUsize::new(0);
static EVALUATOR: AtomicUsize = AtomicUsize::new(0);

/// # Safety
/// The GIL must be held, and `evaluate` must pass each frame on to [`plain_evaluator`].
pub unsafe fn wrap_evaluator(evaluate: Evaluate) -> Option<()> {
    // SAFETY: the caller vouches for both.
    unsafe {
        let (interpreter, plain) = (cpython::INTERPRETER.known()?(), cpython::EVALUATE.known()?);
        (cpython::GET_EVALUATOR.known()?(interpreter) == plain as usize).then_some(())?;
        cpython::SET_EVALUATOR.known()?(interpreter, evaluate);
        EVALUATED.store(interpreter, Relaxed);
    }
    EVALUATOR.store(evaluate as usize, Relaxed);
    Some(())
}

/// With an evaluator in place each Python call takes C stack, which deep recursion would overflow. Before that, the
/// agent's is taken out for good, and `on_giving_up` is called.
///
/// # Safety
/// Only the evaluator that [`wrap_evaluator`] has put in place may ask.
#[inline(always)]
pub unsafe fn plain_evaluator(on_giving_up: impl FnOnce()) -> Evaluate {
    let stack = local().stack.get();
    // SAFETY: the GIL is held, and both functions were found.
    unsafe {
        let plain = cpython::EVALUATE.known().unwrap_unchecked();
        if stack.depth(arch::stack_pointer()).is_none_or(|depth| depth > stack.size / 4 * 3) {
            cpython::SET_EVALUATOR.known().unwrap_unchecked()(EVALUATED.load(Relaxed), plain);
            on_giving_up();
        }
        plain
    }
}

/// Whether the program has put an evaluator of its own in place of the agent's.
///
/// # Safety
/// The GIL must be held.
pub unsafe fn has_lost_evaluator() -> bool {
    let interpreter = EVALUATED.load(Relaxed);
    // SAFETY: the main interpreter is a static, and this only reads one of its fields.
    let current =
        cpython::GET_EVALUATOR.known().filter(|_| interpreter != 0).map(|get| unsafe { get(interpreter) });
    current.is_some_and(|current| current != EVALUATOR.load(Relaxed)) && cpython::is_initialized()
}
