//! Counts Python calls: through `sys.monitoring` from 3.12 on, and in 3.11 by wrapping the frame evaluator.
//! Neither gets in the way of the program's own profiler, tracer or coverage tool.

use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use tare_wire::mix;
use tare_wire::record::{Record, WHOLE_FUNCTION};
use tare_wire::session::COUNT_CALLS;
use tare_wire::shared::Shortfall;

use super::cpython::{self, Object};
use super::{codes, flags, rows};
use crate::local::local;
use crate::peek::Sure;
use crate::{arch, connection, python};

/// 0 to 2 belong to debuggers, coverage and cProfile.
const TOOL_IDS: [c_int; 2] = [3, 4];
const PY_START: c_int = 1 << 0;
const CALL: c_int = 1 << 4;

type VectorCall = unsafe extern "C" fn(Object, *const Object, usize, Object) -> Object;

/// The counter that was last used for a code object and an instruction. The GIL guards it.
#[repr(align(32))]
struct Recent {
    code: AtomicU64,
    /// The code objects' epoch in the high half, and the instruction in the low.
    place: AtomicU64,
    counter: AtomicPtr<AtomicU64>,
}

// SAFETY: every field is an atomic, and no code object lies at address zero.
static RECENT: [Recent; 1 << 12] = unsafe { core::mem::zeroed() };
/// The interpreter whose frame evaluator is the agent's, or zero.
static EVALUATED: AtomicUsize = AtomicUsize::new(0);

pub fn start() {
    // SAFETY: the GIL is held, and the agent's evaluator passes each frame on.
    let install = || unsafe {
        if python::symbols().minor_version() > 11 {
            return monitor();
        }
        let (interpreter, plain) = (cpython::INTERPRETER.known()?(), cpython::EVALUATE.known()?);
        (cpython::GET_EVALUATOR.known()?(interpreter) == plain as usize).then_some(())?;
        cpython::SET_EVALUATOR.known()?(interpreter, evaluate);
        EVALUATED.store(interpreter, Relaxed);
        Some(())
    };
    flags::or_note(install(), Shortfall::Calls);
}

/// Notices that the program has put an evaluator of its own in place, which may end the counting.
///
/// # Safety
/// The GIL must be held.
pub unsafe fn check_evaluator() {
    let interpreter = EVALUATED.load(Relaxed);
    // SAFETY: the main interpreter is a static, and this only reads one of its fields.
    let current =
        cpython::GET_EVALUATOR.known().filter(|_| interpreter != 0).map(|get| unsafe { get(interpreter) });
    if current.is_some_and(|current| current != evaluate as cpython::Evaluate as usize)
        && cpython::is_initialized()
    {
        connection::note(Shortfall::Calls);
    }
}

/// # Safety
/// The GIL must be held.
unsafe fn monitor() -> Option<()> {
    /// `PyMethodDef`, for `METH_FASTCALL`.
    #[repr(C)]
    struct Method(*const c_char, VectorCall, c_int, usize);
    // SAFETY: it is never changed.
    unsafe impl Sync for Method {}
    static ON_EVENT: Method = Method(c"tare".as_ptr(), on_event::<false>, 0x80, 0);
    /// Where a builtin function keeps its `vectorcall`.
    const VECTORCALL: u64 = 48;
    let python = python::interpreter()?;
    let quickest: VectorCall = if python.is_free_threaded() { on_event::<false> } else { on_event::<true> };

    // SAFETY: each format matches its arguments. The callback reads only
    // arguments that both calling conventions pass alike, and calling it directly saves a layer.
    unsafe {
        let (call, new_function) = (cpython::CALL_METHOD.known()?, cpython::NEW_FUNCTION.known()?);
        let (clear_error, from_sys) = (cpython::CLEAR_ERROR.known()?, cpython::FROM_SYS.known()?);
        (cpython::NONE.load(Relaxed) != 0).then_some(())?;
        let checked = |result: Object| {
            clear_error();
            Some(result).filter(|result| !result.is_null())
        };
        let monitoring = checked(from_sys(c"monitoring".as_ptr()))?;
        let claim = |&id: &c_int| {
            checked(call(monitoring, c"use_tool_id".as_ptr(), c"is".as_ptr(), id, c"tare".as_ptr())).is_some()
        };
        let id = TOOL_IDS.into_iter().find(claim)?;
        for event in [PY_START, CALL] {
            let callback =
                checked(new_function((&raw const ON_EVENT).cast(), null_mut(), null_mut(), null_mut()))?;
            ((python.shifted(callback as u64) + VECTORCALL) as *mut VectorCall).write(quickest);
            checked(call(monitoring, c"register_callback".as_ptr(), c"iiN".as_ptr(), id, event, callback))?;
        }
        checked(call(monitoring, c"set_events".as_ptr(), c"ii".as_ptr(), id, PY_START | CALL)).map(drop)
    }
}

/// `None` is immortal wherever `sys.monitoring` exists, so it needs no new reference.
unsafe extern "C" fn on_event<const HAS_GIL: bool>(
    _: Object,
    arguments: *const Object,
    argument_count: usize,
    _: Object,
) -> Object {
    /// Where an `int` keeps its lowest 30 bits.
    const FIRST_DIGIT: u64 = 24;
    // SAFETY: the arguments start with the code object and the instruction's offset.
    unsafe {
        let (code, number) = (*arguments as u64, *arguments.add(1) as u64);
        let number = if HAS_GIL {
            number
        } else {
            python::interpreter().map_or(number, |python| python.shifted(number))
        };
        let offset = ((number + FIRST_DIGIT) as *const u32).read();
        // `PY_START` has two arguments and `CALL` four. The count's top bit is a flag.
        let offset = if argument_count as u8 == 2 { WHOLE_FUNCTION } else { offset.into() };
        if HAS_GIL {
            count(code, offset);
        } else if let Some(counter) = flags::measuring(COUNT_CALLS).and_then(|_| counter(code, offset)) {
            counter.fetch_add(1, Relaxed);
        }
    }
    cpython::NONE.load(Relaxed) as Object
}

unsafe extern "C" fn evaluate(thread: *mut c_void, frame: u64, is_throwing: c_int) -> Object {
    let stack = local().stack.get();
    // SAFETY: the GIL is held, the frame and its code are live, and `start` found both functions.
    unsafe {
        let (mut live, plain) = (Sure::new(), cpython::EVALUATE.known().unwrap_unchecked());
        // A generator that resumes has run its first instruction already.
        if let Some(python) = python::interpreter()
            && let Some(code) = python.code_of(&mut live, frame)
            && python.instruction_offset(&mut live, frame, code).is_some_and(|offset| offset < 0)
        {
            count(code, WHOLE_FUNCTION);
        }
        // With an evaluator in place each Python call takes C stack, which deep recursion would overflow.
        if stack.depth(arch::stack_pointer()).is_none_or(|depth| depth > stack.size / 4 * 3) {
            cpython::SET_EVALUATOR.known().unwrap_unchecked()(EVALUATED.load(Relaxed), plain);
            connection::note(Shortfall::Calls);
        }
        plain(thread, frame, is_throwing)
    }
}

/// # Safety
/// The GIL must be held, and `code` must be a live code object.
#[inline(always)]
unsafe fn count(code: u64, offset: u64) {
    if flags::measuring(COUNT_CALLS).is_none() {
        return;
    }
    let place = u64::from(codes::epoch()) << 32 | u64::from(offset as u32);
    let recent =
        &RECENT[(code.wrapping_add(offset << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52) as usize];
    // SAFETY: the caller vouches for the code object. A counter lies in a row, which stays mapped.
    unsafe {
        if recent.code.load(Relaxed) == code && recent.place.load(Relaxed) == place
            || look_up(recent, code, offset, place).is_some()
        {
            let counter = &*recent.counter.load(Relaxed);
            counter.store(counter.load(Relaxed).wrapping_add(1), Relaxed);
        }
    }
}

/// # Safety
/// As for [`count`].
#[cold]
unsafe fn look_up(recent: &Recent, code: u64, offset: u64, place: u64) -> Option<()> {
    // SAFETY: the caller vouches for the code object.
    recent.counter.store(core::ptr::from_ref(unsafe { counter(code, offset) }?).cast_mut(), Relaxed);
    recent.place.store(place, Relaxed);
    recent.code.store(code, Relaxed);
    Some(())
}

/// # Safety
/// `code` must be a live code object.
unsafe fn counter(code: u64, offset: u64) -> Option<&'static AtomicU64> {
    // SAFETY: the caller vouches for it.
    let codes::Code { key, shape, .. } = unsafe { codes::learn_live(python::interpreter()?, code) }
        .filter(|code| code.key != codes::HIDDEN)?;
    let row =
        rows::find_or_add(mix(mix(3, shape), offset), |row| Record::CallRow { row, code: key, offset })?;
    Some(&rows::get(row)?.amount)
}
