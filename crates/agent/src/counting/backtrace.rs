//! The native stack of a hook's caller.
//!
//! Unwinding takes microseconds, so each thread remembers where the return addresses of its recent stacks lay.
//! If they all still lie there, the stack is the same.

use alloc::boxed::Box;
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tare_wire::mix;
use tare_wire::shared::View;

use super::rows;
use crate::arch;
use crate::local::local;

const MOST_FRAMES: usize = 128;
const WAYS: usize = 4;
const SETS: usize = 8;

#[link(name = "gcc_s")]
unsafe extern "C" {
    fn _Unwind_Backtrace(
        step: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        state: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> u64;
    fn _Unwind_GetCFA(context: *mut c_void) -> u64;
}

/// The bounds of the unwinder's own code.
static UNWINDER: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

/// All zeros at first.
pub struct Memos {
    sets: [[Memo; WAYS]; SETS],
    next_way: usize,
}

struct Memo {
    /// The stack pointer that it was taken at, or zero if it is not to be used.
    pointer: u64,
    row: u32,
    frames: usize,
    addresses: [u64; MOST_FRAMES],
    slots: [u64; MOST_FRAMES],
}

impl Memo {
    fn frames(&self) -> impl Iterator<Item = (u64, u64)> {
        self.slots.iter().copied().zip(self.addresses.iter().copied()).take(self.frames)
    }

    /// # Safety
    /// All slots must lie in the thread's own stack, above the stack pointer.
    unsafe fn still_holds(&self) -> bool {
        // SAFETY: the caller vouches for the slots.
        self.frames().all(|(slot, address)| unsafe { (slot as *const u64).read_volatile() } == address)
    }
}

pub fn prepare() {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader passes a live object.
        let (bias, segments) = unsafe {
            (
                (*object).dlpi_addr,
                core::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into()),
            )
        };
        let code = segments
            .iter()
            .filter(|segment| segment.p_type == libc::PT_LOAD)
            .map(|segment| bias + segment.p_vaddr..bias + segment.p_vaddr + segment.p_memsz);
        for range in code.filter(|range| range.contains(&(_Unwind_GetIP as *const () as u64))) {
            UNWINDER[0].store(range.start, Relaxed);
            UNWINDER[1].store(range.end, Relaxed);
        }
        0
    }
    // SAFETY: the callback only reads.
    unsafe { libc::dl_iterate_phdr(Some(visit), null_mut()) };
}

pub fn forget() {
    let memos = local().counting.memos.replace(null_mut());
    if !memos.is_null() {
        // SAFETY: it came from the global allocator with this layout, and no reference to it is live.
        drop(unsafe { Box::from_raw(memos) });
    }
}

/// The unwinder allocates and copies while it holds its lock, so unwinding for such a call would hang.
#[inline(always)]
pub fn is_in_unwinder(address: u64) -> bool {
    (UNWINDER[0].load(Relaxed)..UNWINDER[1].load(Relaxed)).contains(&address)
}

/// Must be called inside a hook, which keeps it from being entered twice.
#[inline(never)]
pub fn row(view: &View) -> Option<u32> {
    let thread = local();
    if thread.counting.memos.get().is_null() {
        // SAFETY: the layout is not empty.
        thread
            .counting
            .memos
            .set(unsafe { alloc::alloc::alloc_zeroed(core::alloc::Layout::new::<Memos>()) }.cast());
    }
    // SAFETY: zeros are valid, the memos are this thread's own, and no other reference to them is live.
    let memos = unsafe { thread.counting.memos.get().as_mut() }?;
    let pointer = arch::stack_pointer();
    let set = &mut memos.sets[mix(0, pointer) as usize % SETS];
    // SAFETY: a memo gets its pointer only if its slots lie between that pointer and the top of the stack.
    if let Some(memo) = set.iter().find(|memo| memo.pointer == pointer && unsafe { memo.still_holds() }) {
        return Some(memo.row);
    }

    memos.next_way += 1;
    let memo = &mut set[memos.next_way % WAYS];
    (memo.pointer, memo.frames) = (0, 0);
    // SAFETY: `step` expects a memo.
    super::keeping_errno(|| unsafe { _Unwind_Backtrace(step, core::ptr::from_mut(memo).cast()) });
    memo.row = rows::of_native_stack(view, memo.addresses.get(..memo.frames)?)?;
    let stack = thread.stack.get();
    let is_in_stack = |(slot, _)| slot >= pointer - 8 && slot % 8 == 0 && stack.depth(slot).is_some();
    if stack.depth(pointer).is_some() && memo.frames().skip(1).all(is_in_stack) {
        // The first frame is this function's own, whose slot is reused by its other calls.
        (memo.slots[0], memo.addresses[0]) = (memo.slots[1], memo.addresses[1]);
        memo.pointer = if memo.frames > 1 { pointer } else { 0 };
    }
    Some(memo.row)
}

unsafe extern "C" fn step(context: *mut c_void, memo: *mut c_void) -> c_int {
    const GO_ON: c_int = 0;
    const STOP: c_int = 5;
    // SAFETY: `row` passes its memo, and the unwinder a live context.
    let (memo, address, frame) =
        unsafe { (&mut *memo.cast::<Memo>(), _Unwind_GetIP(context), _Unwind_GetCFA(context)) };
    if address == 0 || memo.frames >= MOST_FRAMES {
        return STOP;
    }
    // The frame address that comes with a return address is that of the callee, whose call pushed it.
    (memo.addresses[memo.frames], memo.slots[memo.frames]) = (address, frame.wrapping_sub(8));
    memo.frames += 1;
    GO_ON
}
