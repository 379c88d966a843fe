//! Hooks for `memcpy` and `memmove`. Copies that the compiler inlines, and strided ones, are not seen.

use core::sync::atomic::Ordering::Relaxed;

use tare_wire::session::COUNT_MEMORY;
use tare_wire::shared::COPY_SAMPLE_BYTES;

use super::{EXACT_BYTES, Hook, backtrace, real_functions, rows};
use crate::arch::{move_bytes, with_caller};
use crate::local::local;

real_functions! {
    // It serves both, since old programs rely on a `memcpy` that allows overlap.
    MEMMOVE = c"memmove": fn(*mut u8, *const u8, usize) -> *mut u8;
}

unsafe extern "C" {
    fn __chk_fail() -> !;
}

with_caller!(memcpy(to: *mut u8, from: *const u8, length: usize) -> *mut u8 => copy, "rcx");
with_caller!(memmove(to: *mut u8, from: *const u8, length: usize) -> *mut u8 => copy, "rcx");
with_caller!(__memcpy_chk(to: *mut u8, from: *const u8, length: usize, room: usize) -> *mut u8 => checked_copy, "r8");
with_caller!(__memmove_chk(to: *mut u8, from: *const u8, length: usize, room: usize) -> *mut u8 => checked_copy, "r8");

unsafe extern "C" fn copy(to: *mut u8, from: *const u8, length: usize, caller: u64) -> *mut u8 {
    let weight = local().counting.copy_meter.weigh(length as u64);
    if weight != 0 {
        count(length as u64, weight, caller);
    }
    // SAFETY: the arguments are passed on as they came.
    unsafe {
        match MEMMOVE.known() {
            Some(real) => return real(to, from, length),
            None => move_bytes(to, from, length),
        }
    }
    to
}

unsafe extern "C" fn checked_copy(
    to: *mut u8,
    from: *const u8,
    length: usize,
    room: usize,
    caller: u64,
) -> *mut u8 {
    // SAFETY: this is what the real function does.
    unsafe { if length > room { __chk_fail() } else { copy(to, from, length, caller) } }
}

#[cold]
fn count(length: u64, weight: u64, caller: u64) {
    if let Some(hook) = Hook::measuring(COUNT_MEMORY).filter(|_| !backtrace::is_in_unwinder(caller))
        && let Some(row) = rows::get(hook.view, rows::of_this_stack(hook.view))
    {
        match length {
            EXACT_BYTES.. => row.copied_bytes.fetch_add(length, Relaxed),
            _ => row.copy_samples.fetch_add(weight / COPY_SAMPLE_BYTES, Relaxed),
        };
    }
}
