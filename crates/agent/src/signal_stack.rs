//! Alternate stacks, on which the kernel puts a tick's 3 KiB of saved registers in place of the program's stack.
//!
//! A thread gets one of the agent's for as long as it has none of its own.

use core::ffi::c_int;
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use libc::stack_t;

use crate::arch::{PAGE, SIGNAL_FRAME_BYTES, syscall};
use crate::signal::{self, Action, SIGNAL};
use crate::space::{self, Lazy};

/// The program's handlers that ask for an alternate stack run on it too.
const BYTES: usize = 256 << 10;
const TIGHT_BYTES: usize = 64 << 10;
/// On a smaller stack of the program's, a tick may not fit above one of its own handlers.
const ROOMY_BYTES: usize = 32 << 10;
const TICK: u64 = 1 << (SIGNAL - 1);

pub const NONE: stack_t = stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

static HAS_SMALL_STACK: AtomicBool = AtomicBool::new(false);
/// The signals to whose masks the agent has added its own.
static SHIELDED: AtomicU64 = AtomicU64::new(0);

/// One of the agent's, above a guard page. It passes from thread to thread, and is never unmapped.
pub struct SignalStack {
    memory: Lazy,
    bytes: AtomicUsize,
    is_guarded: AtomicBool,
}

fn swap(new: *const stack_t) -> Option<stack_t> {
    let mut old = NONE;
    // SAFETY: `old` is writable, and a new stack is the agent's own or none.
    (unsafe { syscall(libc::SYS_sigaltstack, [new as usize, &raw mut old as usize]) } == 0).then_some(old)
}

impl SignalStack {
    pub fn get(&self) -> Option<stack_t> {
        let guard = PAGE as usize;
        if self.memory.get().is_none() {
            self.bytes.store(if space::is_tight() { TIGHT_BYTES } else { BYTES }, Relaxed);
        }
        let bytes = self.bytes.load(Relaxed);
        let start = self.memory.get_or(guard + bytes, || space::map(guard + bytes, None))?;
        Some(stack_t { ss_sp: start.as_ptr().wrapping_add(guard).cast(), ss_flags: 0, ss_size: bytes })
    }

    /// Closes the page below it. For a process's first thread that waits for a tick, which most processes never have.
    pub fn guard(&self) {
        if let Some(start) = self.memory.get().filter(|_| !self.is_guarded.load(Relaxed)) {
            self.is_guarded.store(true, Relaxed);
            // SAFETY: the page is the first of the mapping, and no part of the stack.
            unsafe { syscall(libc::SYS_mprotect, [start.addr().get(), PAGE as usize, 0]) };
        }
    }

    pub fn is(&self, stack: &stack_t) -> bool {
        self.memory.get().is_some_and(|start| start.addr().get() + PAGE as usize == stack.ss_sp.addr())
    }

    /// Gives it to the calling thread unless that has one. Says whether a tick now has room.
    pub fn provide(&self) -> bool {
        let Some(current) = swap(null()) else { return false };
        if current.ss_flags & libc::SS_DISABLE != 0 {
            return self.get().is_some_and(|own| swap(&own).is_some());
        }
        if current.ss_size < ROOMY_BYTES && !HAS_SMALL_STACK.swap(true, Relaxed) {
            (1..=64).filter(|&signal| signal != SIGNAL).for_each(shield_installed);
        }
        current.ss_size >= SIGNAL_FRAME_BYTES
    }

    /// Takes it from the calling thread. Says whether that is rid of it.
    pub fn withdraw(&self) -> bool {
        swap(null()).is_some_and(|current| !self.is(&current) || swap(&NONE).is_some())
    }
}

/// The mask with which no tick lands on top of a handler that may run on a small stack.
///
/// A handler with `SA_NODEFER` is left alone: it expects to jump out without restoring the mask.
pub fn shielded_mask(flags: u64, mask: u64) -> u64 {
    let is_exposed = flags as c_int & (libc::SA_ONSTACK | libc::SA_NODEFER) == libc::SA_ONSTACK;
    if is_exposed && HAS_SMALL_STACK.load(Relaxed) { mask | TICK } else { mask }
}

/// Notes whether a signal's new mask was changed, if it got one, and returns the bits to hide in its old mask.
pub fn swap_shielded(signal: c_int, is_shielded: Option<bool>) -> u64 {
    let bit = 1u64.wrapping_shl((signal - 1) as u32);
    let before = match is_shielded {
        Some(true) => SHIELDED.fetch_or(bit, Relaxed),
        Some(false) => SHIELDED.fetch_and(!bit, Relaxed),
        None => SHIELDED.load(Relaxed),
    };
    if before & bit != 0 { TICK } else { 0 }
}

fn shield_installed(signal: c_int) {
    let found = signal::swap_action(signal, None);
    let mask = shielded_mask(found.flags, found.mask);
    if mask != found.mask {
        let replaced = signal::swap_action(signal, Some(&Action { mask, ..found }));
        if replaced == found {
            swap_shielded(signal, Some(true));
        } else {
            // Another thread changed it meanwhile, and has the last word.
            signal::swap_action(signal, Some(&replaced));
        }
    }
}
