//! The signal that the timers send.
//!
//! It is 33, which glibc keeps for spreading `setuid` to all threads. A program cannot block, handle or wait
//! for it through libc, so all of the program's own signals and masks stay as they are.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU64, AtomicUsize};

pub use tare_wire::session::SIGNAL;

use crate::arch::{signal_return, syscall};

const SA_RESTORER: u64 = 0x400_0000;

static OURS: AtomicUsize = AtomicUsize::new(0);
/// glibc's handler, which it installs with the process's first thread.
static PREVIOUS_HANDLER: AtomicUsize = AtomicUsize::new(0);
static PREVIOUS_FLAGS: AtomicU64 = AtomicU64::new(0);

/// The kernel's `sigaction`, which is not libc's.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Action {
    pub handler: usize,
    pub flags: u64,
    pub restorer: usize,
    pub mask: u64,
}

/// Returns the action that was in place.
pub fn swap_action(signal: c_int, new: Option<&Action>) -> Action {
    let mut old = Action::default();
    let new = new.map_or(0, |new| core::ptr::from_ref(new) as usize);
    // SAFETY: both have the kernel's layout. A new action's handler is the agent's or one that was found in place.
    unsafe { syscall(libc::SYS_rt_sigaction, [signal as usize, new, &raw mut old as usize, 8]) };
    old
}

fn set(handler: usize, flags: u64, mask: u64) {
    let restorer = signal_return as extern "C" fn() as usize;
    swap_action(SIGNAL, Some(&Action { handler, flags: flags | SA_RESTORER, restorer, mask }));
}

pub fn use_handler(handler: unsafe extern "C" fn()) {
    OURS.store(handler as usize, SeqCst);
}

pub fn has_libc_handler() -> bool {
    let handler = swap_action(SIGNAL, None).handler;
    (if handler == OURS.load(SeqCst) { PREVIOUS_HANDLER.load(SeqCst) } else { handler }) > libc::SIG_IGN
}

/// Puts the agent's handler in front of whatever is there.
pub fn install() {
    let (found, ours) = (swap_action(SIGNAL, None), OURS.load(SeqCst));
    if found.handler != ours {
        PREVIOUS_HANDLER.store(found.handler, SeqCst);
        PREVIOUS_FLAGS.store(found.flags, SeqCst);
        set(ours, (libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK) as u64, u64::MAX);
    }
}

/// Only glibc's handler can take over, since a timer's last signal may still be on its way.
pub fn uninstall() {
    if swap_action(SIGNAL, None).handler == OURS.load(SeqCst) && has_libc_handler() {
        set(PREVIOUS_HANDLER.load(SeqCst), PREVIOUS_FLAGS.load(SeqCst) | libc::SA_ONSTACK as u64, 0);
    }
}

/// # Safety
/// The arguments must be those that the kernel gave the agent's handler.
pub unsafe fn pass_on(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    if let previous @ 2.. = PREVIOUS_HANDLER.load(SeqCst) {
        // SAFETY: that handler was installed for this signal.
        unsafe { core::mem::transmute::<usize, Handler>(previous)(signal, info, context) };
    }
}
