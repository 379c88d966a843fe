//! The signal that the timers send.
//!
//! It is 33, which glibc keeps for spreading `setuid` to all threads. A program cannot block, handle or wait
//! for it through libc, so all of the program's own signals and masks stay as they are, with no hook.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use crate::arch::{signal_return, syscall};

pub const SIGNAL: c_int = 33;
const SA_RESTORER: u64 = 0x400_0000;

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// glibc's handler, which it installs with the process's first thread.
static PREVIOUS_HANDLER: AtomicUsize = AtomicUsize::new(0);
static PREVIOUS_FLAGS: AtomicU64 = AtomicU64::new(0);
/// `SA_ONSTACK`, once the program has added it to the agent's handler, as Go's runtime must.
static ADDED_FLAGS: AtomicU64 = AtomicU64::new(0);

/// The kernel's `sigaction`, which is not libc's.
#[repr(C)]
#[derive(Default)]
struct Action {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

fn current() -> Action {
    let mut action = Action::default();
    // SAFETY: `action` is writable and has the kernel's layout.
    unsafe { syscall(libc::SYS_rt_sigaction, [SIGNAL as usize, 0, &raw mut action as usize, 8]) };
    action
}

fn set(handler: usize, flags: u64, mask: u64) {
    let restorer = signal_return as extern "C" fn() as usize;
    let action = Action { handler, flags: flags | SA_RESTORER, restorer, mask };
    // SAFETY: `action` has the kernel's layout, and its handler is the agent's or the one found in place.
    unsafe { syscall(libc::SYS_rt_sigaction, [SIGNAL as usize, &raw const action as usize, 0, 8]) };
}

fn ours() -> usize {
    handle as Handler as usize
}

pub fn has_libc_handler() -> bool {
    let handler = current().handler;
    (if handler == ours() { PREVIOUS_HANDLER.load(SeqCst) } else { handler }) > libc::SIG_IGN
}

/// Puts the agent's handler in front of whatever is there.
pub fn install() {
    let found = current();
    if found.handler == ours() {
        ADDED_FLAGS.store(found.flags & libc::SA_ONSTACK as u64, SeqCst);
        return;
    }
    PREVIOUS_HANDLER.store(found.handler, SeqCst);
    PREVIOUS_FLAGS.store(found.flags, SeqCst);
    // With all signals blocked, no handler of the program's can jump out of a half-written sample.
    set(ours(), (libc::SA_SIGINFO | libc::SA_RESTART) as u64 | ADDED_FLAGS.load(SeqCst), u64::MAX);
}

/// Only glibc's handler can take over, since a timer's last signal may still be on its way.
pub fn uninstall() {
    if current().handler == ours() && has_libc_handler() {
        set(PREVIOUS_HANDLER.load(SeqCst), PREVIOUS_FLAGS.load(SeqCst), 0);
    }
}

unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes valid pointers, and the previous handler was installed for this signal.
    unsafe {
        if (*info).si_code == libc::SI_TIMER {
            crate::sampler::on_tick((*info).si_value().sival_ptr as usize, &*context.cast());
        } else if let previous @ 2.. = PREVIOUS_HANDLER.load(SeqCst) {
            core::mem::transmute::<usize, Handler>(previous)(signal, info, context);
        }
    }
}
