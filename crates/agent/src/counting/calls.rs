//! Counts Python calls: through `sys.monitoring` from 3.12 on, and in 3.11 by wrapping the frame evaluator.
//! Neither gets in the way of the program's own profiler, tracer or coverage tool.

use core::cell::UnsafeCell;
use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tare_wire::memory::Memory;
use tare_wire::record::{Record, WHOLE_FUNCTION};
use tare_wire::shared::{Shortfall, View};

use super::cpython::{Object, function};
use super::{Map, rows};
use crate::connection::{self, write_patiently};
use crate::local::local;
use crate::{arch, python};

/// 0 to 2 belong to debuggers, coverage and cProfile.
const TOOL_IDS: [c_int; 2] = [3, 4];
const PY_START: c_int = 1 << 0;
const CALL: c_int = 1 << 4;

type Evaluate = unsafe extern "C" fn(*mut c_void, u64, c_int) -> Object;
type VectorCall = unsafe extern "C" fn(Object, *const Object, usize, Object) -> Object;

struct Api {
    keep: unsafe extern "C" fn(Object),
    none: usize,
    evaluate: Evaluate,
    set_evaluator: unsafe extern "C" fn(*mut c_void, Evaluate),
    interpreter: usize,
}

static API: spin::Once<Api> = spin::Once::new();

/// The counter for each code object and instruction. Each code object is kept alive, so its address stays its own.
struct Counters(UnsafeCell<Map<(u64, u64), &'static AtomicU64>>);

// SAFETY: only callbacks of the one interpreter use it, with its GIL held, and a child just after a fork.
unsafe impl Sync for Counters {}

static COUNTERS: Counters = Counters(UnsafeCell::new(Map::with_hasher(rustc_hash::FxBuildHasher)));

pub fn forget() {
    // SAFETY: the child has one thread. The old table is leaked, as a vanished thread may have been changing it.
    unsafe { COUNTERS.0.get().write(Map::with_hasher(rustc_hash::FxBuildHasher)) };
}

fn note_shortfall() {
    connection::view().into_iter().for_each(|view| view.shared.header.note(Shortfall::Calls));
}

pub fn start() {
    // SAFETY: these are the functions' signatures, and the GIL is held.
    let install = || unsafe {
        let api = Api {
            keep: function!(c"Py_IncRef" as unsafe extern "C" fn(Object))?,
            none: crate::sys::symbol(c"_Py_NoneStruct")?.addr().get(),
            evaluate: function!(c"_PyEval_EvalFrameDefault" as Evaluate)?,
            set_evaluator: function!(
                c"_PyInterpreterState_SetEvalFrameFunc" as unsafe extern "C" fn(*mut c_void, Evaluate)
            )?,
            interpreter: function!(c"PyInterpreterState_Get" as unsafe extern "C" fn() -> usize)?(),
        };
        let api = API.call_once(|| api);
        if python::symbols().minor_version() == 11 {
            (api.set_evaluator)(api.interpreter as *mut c_void, evaluate);
            return Some(());
        }
        monitor()
    };
    install().unwrap_or_else(note_shortfall);
}

/// # Safety
/// The GIL must be held.
unsafe fn monitor() -> Option<()> {
    /// `PyMethodDef`, for `METH_FASTCALL`.
    #[repr(C)]
    struct Method(*const c_char, VectorCall, c_int, usize);
    // SAFETY: it is never changed.
    unsafe impl Sync for Method {}
    static ON_EVENT: Method = Method(c"tare".as_ptr(), on_event, 0x80, 0);
    /// Where a builtin function keeps its `vectorcall`.
    const VECTORCALL: usize = 48;

    // SAFETY: these are the functions' signatures, and each format matches its arguments. The callback reads only
    // arguments that both calling conventions pass alike, and calling it directly saves a layer.
    unsafe {
        let call = function!(
            c"PyObject_CallMethod"
                as unsafe extern "C" fn(Object, *const c_char, *const c_char, ...) -> Object
        )?;
        let new_function =
            function!(c"PyCMethod_New" as unsafe extern "C" fn(&Method, Object, Object, Object) -> Object)?;
        let clear_error = function!(c"PyErr_Clear" as unsafe extern "C" fn())?;
        let checked = |result: Object| {
            clear_error();
            Some(result).filter(|result| !result.is_null())
        };
        let from_sys = function!(c"PySys_GetObject" as unsafe extern "C" fn(*const c_char) -> Object)?;
        let monitoring = checked(from_sys(c"monitoring".as_ptr()))?;
        let claim = |&id: &c_int| {
            checked(call(monitoring, c"use_tool_id".as_ptr(), c"is".as_ptr(), id, c"tare".as_ptr())).is_some()
        };
        let id = TOOL_IDS.into_iter().find(claim)?;
        for event in [PY_START, CALL] {
            let callback = checked(new_function(&ON_EVENT, null_mut(), null_mut(), null_mut()))?;
            callback.byte_add(VECTORCALL).cast::<VectorCall>().write(on_event);
            checked(call(monitoring, c"register_callback".as_ptr(), c"iiN".as_ptr(), id, event, callback))?;
        }
        checked(call(monitoring, c"set_events".as_ptr(), c"ii".as_ptr(), id, PY_START | CALL)).map(drop)
    }
}

#[inline(always)]
fn api() -> &'static Api {
    // SAFETY: the callbacks are installed only after it is set.
    unsafe { API.get_unchecked() }
}

/// `None` is immortal wherever `sys.monitoring` exists, so it needs no new reference.
unsafe extern "C" fn on_event(
    _: Object,
    arguments: *const Object,
    argument_count: usize,
    _: Object,
) -> Object {
    /// Where an `int` keeps its lowest 30 bits.
    const FIRST_DIGIT: usize = 24;
    // SAFETY: the arguments start with the code object and the instruction's offset, and the GIL is held.
    unsafe {
        let offset = (*arguments.add(1)).byte_add(FIRST_DIGIT).cast::<u32>().read();
        // `PY_START` has two arguments and `CALL` four. The count's top bit is a flag.
        count(*arguments as u64, if argument_count as u8 == 2 { WHOLE_FUNCTION } else { offset.into() });
    }
    api().none as Object
}

unsafe extern "C" fn evaluate(thread: *mut c_void, frame: u64, is_throwing: c_int) -> Object {
    struct Trusted;
    impl Memory for Trusted {
        #[inline(always)]
        fn aligned_word(&mut self, address: u64) -> Option<u64> {
            // SAFETY: only used on a live frame and its code object.
            Some(unsafe { (address as *const u64).read() })
        }
    }
    let stack = local().stack.get();
    // SAFETY: the GIL is held, and the arguments are passed on as they came.
    unsafe {
        // A generator that resumes has run its first instruction already.
        if let Some(python) = python::interpreter()
            && let Some(code) = python.code_of(&mut Trusted, frame)
            && python.instruction_offset(&mut Trusted, frame, code).is_some_and(|offset| offset < 0)
        {
            count(code, WHOLE_FUNCTION);
        }
        // With an evaluator in place each Python call takes C stack, which deep recursion would overflow.
        if stack.depth(arch::stack_pointer()).is_some_and(|depth| depth > stack.size / 4 * 3) {
            (api().set_evaluator)(api().interpreter as *mut c_void, api().evaluate);
            note_shortfall();
        }
        (api().evaluate)(thread, frame, is_throwing)
    }
}

/// # Safety
/// The GIL must be held, and `code` must be a live code object.
#[inline(always)]
unsafe fn count(code: u64, offset: u64) {
    let Some(view) = connection::view().filter(|view| view.shared.header.is_measuring()) else { return };
    // SAFETY: the GIL guards the table, and the caller vouches for the code object.
    let counter = unsafe {
        (*COUNTERS.0.get()).get(&(code, offset)).copied().or_else(|| add_counter(view, code, offset))
    };
    counter.into_iter().for_each(|counter| counter.store(counter.load(Relaxed).wrapping_add(1), Relaxed));
}

#[cold]
unsafe fn add_counter(view: &View<'static>, code: u64, offset: u64) -> Option<&'static AtomicU64> {
    let python = python::interpreter()?;
    let key = python.code_key(&mut &rows::PAGES, code)?;
    python::announce(python, &rows::PAGES, code, key, |record| write_patiently(view, record));
    let row = rows::new_row(view)?;
    write_patiently(view, &Record::CallRow { row, code: key, offset });
    let counter = &rows::get(view, Some(row))?.amount;
    // SAFETY: as for `count`.
    unsafe {
        (api().keep)(code as Object);
        let counters = &mut *COUNTERS.0.get();
        counters.try_reserve(1).ok()?;
        counters.insert((code, offset), counter);
    }
    Some(counter)
}
