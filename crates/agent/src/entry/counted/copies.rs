//! Hooks for `memcpy` and `memmove`. Copies that the compiler inlines, and strided ones, are not seen.

use crate::arch::{self, with_caller};
use crate::counting;
use crate::loader::{self, Real};

type Copy = unsafe extern "C" fn(*mut u8, *const u8, usize) -> *mut u8;

// SAFETY: these are the functions' signatures.
static REAL: (Real<Copy>, Real<Copy>, Real<unsafe extern "C" fn() -> !>) =
    unsafe { (Real::new(c"memmove"), Real::new(c"memcpy"), Real::new(c"__chk_fail")) };

/// Old programs rely on a `memcpy` that allows overlap, so `memmove` serves both, unless a sanitizer is there to
/// report that overlap.
pub fn prepare() {
    REAL.0.get();
    REAL.2.get();
    loader::symbol(c"__sanitizer_print_stack_trace").and_then(|_| REAL.1.get());
}

with_caller!(memcpy(3) => copy::<false>);
with_caller!(memmove(3) => copy::<true>);
with_caller!(__memcpy_chk(4) => checked_copy);
with_caller!(__memmove_chk(4) => checked_copy);

unsafe extern "C" fn copy<const MAY_OVERLAP: bool>(
    to: *mut u8,
    from: *const u8,
    length: usize,
    caller: u64,
) -> *mut u8 {
    // The agent's own copies, which may be made in the signal handler, must reach neither thread-locals nor libc.
    let real = REAL.0.known().filter(|_| !arch::own_image().contains(&caller));
    // SAFETY: the arguments are passed on as they came.
    unsafe {
        let Some(real) = real else { return arch::move_bytes(to, from, length) };
        counting::count_copy(length as u64);
        REAL.1.known().filter(|_| !MAY_OVERLAP).unwrap_or(real)(to, from, length)
    }
}

unsafe extern "C" fn checked_copy(
    to: *mut u8,
    from: *const u8,
    length: usize,
    room: usize,
    caller: u64,
) -> *mut u8 {
    // SAFETY: this is what the real function does.
    unsafe {
        if length > room
            && let Some(fail) = REAL.2.get()
        {
            fail();
        }
        copy::<true>(to, from, length, caller)
    }
}
