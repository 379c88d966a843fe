//! A timer on one thread's CPU clock. It fires only while that thread runs, so it never cuts a sleep short.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use crate::arch::syscall;
use crate::signal::SIGNAL;
use crate::{sys, workspace};

/// Timers fire on the kernel's tick. This is just under the usual tick of 4 ms, and caps the rate on others.
pub const INTERVAL_NS: u64 = 3_500_000;

pub const USUAL_TICK_NS: u64 = 4_000_000;

/// The calling thread's `CPUCLOCK_PROF` and `CPUCLOCK_VIRT`. A tick adds to the second only in user mode.
pub const TICKED_CLOCKS: [libc::clockid_t; 2] = [!0 << 3 | 4, !0 << 3 | 5];

static RUNNING: AtomicU32 = AtomicU32::new(0);

/// The kernel's id, plus one.
pub struct Timer(AtomicU32);

/// This is the kernel's `MAKE_THREAD_CPUCLOCK(tid, CPUCLOCK_SCHED)`.
pub fn cpu_clock(tid: u32) -> libc::clockid_t {
    (!(tid as i32) << 3) | 6
}

impl Timer {
    pub fn is_running(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    /// Its signals carry `value`. Says whether that worked, or the thread has ended.
    pub fn start(&self, tid: u32, value: usize) -> bool {
        if !is_within_quota() {
            return false;
        }
        // SAFETY: `sigevent` is plain data.
        let mut event: libc::sigevent = unsafe { core::mem::zeroed() };
        event.sigev_value.sival_ptr = value as *mut _;
        event.sigev_signo = SIGNAL;
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_notify_thread_id = tid as i32;
        let mut timer = 0u32;
        let arguments = [cpu_clock(tid) as usize, &raw const event as usize, &raw mut timer as usize];
        // SAFETY: both structures have the kernel's layout and outlive the call.
        unsafe {
            if let error @ ..0 = syscall(libc::SYS_timer_create, arguments) {
                return error == -libc::EINVAL as isize && sys::clock_ns(cpu_clock(tid)) == 0;
            }
        }
        RUNNING.fetch_add(1, Relaxed);
        delete(self.0.swap(timer + 1, Relaxed));
        // A first expiry of one whole interval would miss short threads altogether.
        self.set(1, INTERVAL_NS);
        true
    }

    pub fn set(&self, first_ns: u64, interval_ns: u64) {
        let [it_value, it_interval] =
            [first_ns, interval_ns].map(|ns| libc::timespec { tv_sec: 0, tv_nsec: ns as i64 });
        let times = libc::itimerspec { it_value, it_interval };
        if let Some(timer) = self.0.load(Relaxed).checked_sub(1) {
            // SAFETY: the structure has the kernel's layout and outlives the call.
            unsafe { syscall(libc::SYS_timer_settime, [timer as usize, 0, &raw const times as usize, 0]) };
        }
    }

    pub fn stop(&self) {
        delete(self.0.swap(0, Relaxed));
    }

    /// A forked child has no timers, and may give their ids to its own.
    pub fn forget(&self) {
        self.0.store(0, Relaxed);
        RUNNING.store(0, Relaxed);
    }
}

fn delete(id_plus_one: u32) {
    if let Some(timer) = id_plus_one.checked_sub(1) {
        RUNNING.fetch_sub(1, Relaxed);
        // SAFETY: takes a number.
        unsafe { syscall(libc::SYS_timer_delete, [timer as usize]) };
    }
}

/// Each timer holds one place in the signal queue, which all processes of a user share. Once that is full the
/// program gets no timers, and glibc's `setuid` silently misses threads.
fn is_within_quota() -> bool {
    /// No realistic number of threads fills a quarter of a larger queue.
    const SMALL_QUEUE: u64 = 16_384;
    let limit = sys::limit(libc::RLIMIT_SIGPENDING);
    let used_by_all = || {
        workspace::with(|workspace| {
            let status = sys::read_file(c"/proc/self/status", workspace.buffer.bytes());
            sys::number(status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"SigQ:\t"))?)
        })?
    };
    u64::from(RUNNING.load(Relaxed)) < limit / 8
        && (limit >= SMALL_QUEUE || used_by_all().is_none_or(|used| used < limit / 4))
}
