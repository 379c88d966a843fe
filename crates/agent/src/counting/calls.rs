//! Counts Python calls.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU64};

use tare_wire::mix;
use tare_wire::record::{Record, WHOLE_FUNCTION};
use tare_wire::session::COUNT_CALLS;
use tare_wire::shared::Shortfall;

use super::cpython::{self, Object};
use super::{codes, flags, rows};
use crate::interpreter::events::{self, CALL, Callback, PY_START, Tool, VectorCall};
use crate::peek::Sure;
use crate::{connection, python};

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

pub fn start() {
    // SAFETY: the GIL is held, and the agent's evaluator passes each frame on.
    let install = || unsafe {
        if python::symbols().minor_version() > 11 { monitor() } else { events::wrap_evaluator(evaluate) }
    };
    flags::or_note(install(), Shortfall::Calls);
}

/// # Safety
/// The GIL must be held.
unsafe fn monitor() -> Option<()> {
    static ON_EVENT: Callback = Callback::new(on_event::<false>);
    let quickest: VectorCall =
        if python::interpreter()?.is_free_threaded() { on_event::<false> } else { on_event::<true> };
    // SAFETY: the caller vouches for the GIL.
    unsafe {
        let tool = Tool::claim()?;
        [PY_START, CALL].into_iter().try_for_each(|event| tool.register(event, &ON_EVENT, quickest))?;
        tool.watch_all(PY_START | CALL)
    }
}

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
    // SAFETY: the GIL is held, and the frame and its code are live.
    unsafe {
        let mut live = Sure::new();
        // A generator that resumes has run its first instruction already.
        if let Some(python) = python::interpreter()
            && let Some(code) = python.code_of(&mut live, frame)
            && python.instruction_offset(&mut live, frame, code).is_some_and(|offset| offset < 0)
        {
            count(code, WHOLE_FUNCTION);
        }
        events::plain_evaluator(|| connection::note(Shortfall::Calls))(thread, frame, is_throwing)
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
