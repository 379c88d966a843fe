//! Stops a running thread for a moment. Like a signal, that ends a blocking transfer halfway.
//!
//! A thread is traced only from just before a stop until its end, so signals and job control go their usual way at all
//! other times. If tare dies meanwhile, the kernel lets the thread go, with the signal that it was about to get.

use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::memory::Live;
use crate::{Snapshot, arch};

/// What the kernel leaves as the result of a call that it will start again unless a signal handler runs, and of any that it may.
const RESTART_UNLESS_HANDLED: i64 = -514;
const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;
/// A thread on another core stops within this, which is less than it takes to sleep and be woken.
const SPIN: Duration = Duration::from_micros(40);

/// All calls must come from one thread, and SIGCHLD must be blocked in all.
pub struct Stops<T> {
    /// The threads that are yet to stop, each with what it was asked for.
    pending: FxHashMap<u32, T>,
}

/// The thread goes on when this is dropped.
pub struct Stop {
    pub tid: u32,
    registers: libc::user_regs_struct,
    /// The one that it was about to get.
    signal: i32,
}

fn ptrace(request: libc::c_uint, tid: u32, data: usize) -> bool {
    // SAFETY: the only requests here that take a pointer are given one to a whole `user_regs_struct`.
    unsafe { libc::ptrace(request, tid as libc::pid_t, 0usize, data) == 0 }
}

/// Whether a filter forbids the call. A request with a bad argument traces nothing, and fails differently then.
pub fn is_filtered(pid: u32) -> bool {
    // SAFETY: the kernel refuses a seize with an address before it touches the process.
    unsafe { libc::ptrace(libc::PTRACE_SEIZE, pid, 1usize, 0usize) };
    matches!(std::io::Error::last_os_error().raw_os_error(), Some(libc::EPERM | libc::ENOSYS))
}

/// Must come before the process starts a thread.
pub fn prepare() {
    // SAFETY: the default action is no handler. The kernel tells of no stop where SIGCHLD is ignored.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        // Suspended in the middle of a stop, tare would hold the program too.
        let blocked = signal_set(&[libc::SIGCHLD, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU]);
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, std::ptr::null_mut());
    }
}

fn signal_set(signals: &[i32]) -> libc::sigset_t {
    // SAFETY: zeros are the empty set.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

impl<T> Default for Stops<T> {
    fn default() -> Self {
        Self { pending: FxHashMap::default() }
    }
}

impl<T> Stops<T> {
    /// Fails if the thread has ended, or has another tracer.
    pub fn request(&mut self, tid: u32, purpose: T) -> bool {
        let is_seized = ptrace(libc::PTRACE_SEIZE, tid, 0);
        if is_seized {
            ptrace(libc::PTRACE_INTERRUPT, tid, 0);
            self.pending.insert(tid, purpose);
        }
        is_seized
    }

    /// Waits only as long as a thread on another core takes.
    pub fn soon(&mut self, tid: u32) -> Option<Stop> {
        let end = Instant::now() + SPIN;
        let mut tries = std::iter::from_fn(|| (Instant::now() < end).then(|| self.next(libc::P_PID, tid)));
        tries.find_map(|stop| Some(stop?.0))
    }

    /// A thread that waits for a core or a disk stops only afterwards.
    pub fn next_until(&mut self, end: Instant) -> Option<(Stop, T)> {
        loop {
            if let stop @ Some(_) = self.next(libc::P_ALL, 0) {
                return stop;
            }
            let left = end.checked_duration_since(Instant::now()).filter(|_| !self.pending.is_empty())?;
            let left = libc::timespec { tv_sec: left.as_secs() as _, tv_nsec: left.subsec_nanos().into() };
            // SAFETY: both structures outlive the call, and the signal's details are not asked for.
            unsafe { libc::sigtimedwait(&signal_set(&[libc::SIGCHLD]), std::ptr::null_mut(), &left) };
        }
    }

    fn next(&mut self, which: libc::idtype_t, id: u32) -> Option<(Stop, T)> {
        loop {
            // Taking the news would clear the signal, which would then be lost if tare were killed.
            let (tid, code, status) = self.wait(which, id, libc::WSTOPPED | libc::WNOWAIT)?;
            let purpose = self.pending.remove(&tid);
            if code != libc::CLD_TRAPPED {
                // Only now is its parent told that it has ended.
                self.wait(libc::P_PID, tid, 0);
                continue;
            }
            // A thread that executes a program takes its leader's id, and was asked for nothing under that.
            if let found @ Some(_) = Stop::new(tid, status).zip(purpose) {
                return found;
            }
        }
    }

    fn wait(&mut self, which: libc::idtype_t, tid: u32, flags: i32) -> Option<(u32, i32, i32)> {
        let flags = flags | libc::WEXITED | libc::WNOHANG | libc::__WALL | libc::__WNOTHREAD;
        // SAFETY: zeros are a valid `siginfo_t`, and the call fills in the fields for a child or leaves them zero.
        unsafe {
            let mut news: libc::siginfo_t = std::mem::zeroed();
            if libc::waitid(which, tid, &mut news, flags) != 0 {
                self.pending.retain(|_, _| which != libc::P_ALL);
            }
            (news.si_pid() != 0).then(|| (news.si_pid() as u32, news.si_code, news.si_status()))
        }
    }
}

impl Stop {
    /// `None` if it was killed meanwhile.
    fn new(tid: u32, status: i32) -> Option<Self> {
        let mut registers = MaybeUninit::zeroed();
        let is_read = ptrace(libc::PTRACE_GETREGS, tid, registers.as_mut_ptr() as usize);
        // The upper bits name an event of ptrace's own, which delivers no signal.
        let signal = if status >> 8 == 0 { status } else { 0 };
        // SAFETY: zeros are valid registers.
        let mut stop = Self { tid, registers: unsafe { registers.assume_init() }, signal };
        // A few calls, such as `epoll_wait`, fail where all others start again. A `close` that fails so has closed.
        if arch::system_call(&stop.registers)
            .is_some_and(|(call, result)| call != libc::SYS_close && result == -i64::from(libc::EINTR))
        {
            arch::set_result(&mut stop.registers, RESTART_UNLESS_HANDLED);
            ptrace(libc::PTRACE_SETREGS, tid, &raw const stop.registers as usize);
        }
        is_read.then_some(stop)
    }

    /// It was about to wait, and will go back to that.
    pub fn is_restarting(&self) -> bool {
        arch::system_call(&self.registers).is_some_and(|(_, result)| RESTARTS.contains(&result))
    }

    pub fn snapshot(&self, stack_words: usize) -> Snapshot {
        arch::from_ptrace(&self.registers, |address| Live(self.tid).words(address, stack_words))
    }
}

impl Drop for Stop {
    fn drop(&mut self) {
        ptrace(libc::PTRACE_DETACH, self.tid, self.signal as usize);
    }
}
