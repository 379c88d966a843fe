//! Stops a running thread for a moment, so that it cannot tell.
//!
//! A thread is traced only from just before a stop until its end, so signals and job control go their usual way at all
//! other times. If tare dies meanwhile, the kernel lets the thread go, with the signal that it was about to get.

use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

/// What the kernel leaves in `rax` of a call that it will start again, unless a signal handler runs, and whatever happens.
const RESTART_UNLESS_HANDLED: i64 = -514;
const RESTART: i64 = -513;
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
    pub registers: libc::user_regs_struct,
    /// The one that it was about to get.
    signal: i32,
}

fn ptrace(request: libc::c_uint, tid: u32, data: usize) -> bool {
    // SAFETY: the only requests here that take a pointer are given one to a whole `user_regs_struct`.
    unsafe { libc::ptrace(request, tid as libc::pid_t, 0usize, data) == 0 }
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
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    pub fn is_pending(&self, tid: u32) -> bool {
        self.pending.contains_key(&tid)
    }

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
    pub fn next_soon(&mut self) -> Option<(Stop, T)> {
        let end = Instant::now() + SPIN;
        std::iter::from_fn(|| (!self.is_empty() && Instant::now() < end).then(|| self.next()))
            .flatten()
            .next()
    }

    /// A thread that waits for a core or a disk stops only afterwards.
    pub fn next_until(&mut self, end: Instant) -> Option<(Stop, T)> {
        loop {
            if let stop @ Some(_) = self.next() {
                return stop;
            }
            let left = end.checked_duration_since(Instant::now()).filter(|_| !self.is_empty())?;
            let left = libc::timespec { tv_sec: left.as_secs() as _, tv_nsec: left.subsec_nanos().into() };
            // SAFETY: both structures outlive the call, and the signal's details are not asked for.
            unsafe { libc::sigtimedwait(&signal_set(&[libc::SIGCHLD]), std::ptr::null_mut(), &left) };
        }
    }

    fn next(&mut self) -> Option<(Stop, T)> {
        loop {
            // Taking the news would clear the signal, which would then be lost if tare were killed.
            let (tid, code, status) = self.wait(libc::P_ALL, 0, libc::WSTOPPED | libc::WNOWAIT)?;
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
        if stop.call().is_some_and(|call| call != libc::SYS_close) && stop.result() == -i64::from(libc::EINTR)
        {
            stop.set_result(RESTART_UNLESS_HANDLED);
        }
        is_read.then_some(stop)
    }

    /// The system call from which it is returning.
    pub fn call(&self) -> Option<i64> {
        Some(self.registers.orig_rax as i64).filter(|&call| call >= 0)
    }

    pub fn arguments(&self) -> [u64; 6] {
        let libc::user_regs_struct { rdi, rsi, rdx, r10, r8, r9, .. } = self.registers;
        [rdi, rsi, rdx, r10, r8, r9]
    }

    pub fn result(&self) -> i64 {
        self.registers.rax as i64
    }

    /// It was about to wait, and will go back to that.
    pub fn is_restarting(&self) -> bool {
        self.call().is_some() && RESTARTS.contains(&self.result())
    }

    /// For a call that can be made twice without harm.
    pub fn repeat_call(&mut self) {
        self.set_result(RESTART);
    }

    fn set_result(&mut self, result: i64) {
        self.registers.rax = result as u64;
        ptrace(libc::PTRACE_SETREGS, self.tid, &raw const self.registers as usize);
    }
}

impl Drop for Stop {
    fn drop(&mut self) {
        ptrace(libc::PTRACE_DETACH, self.tid, self.signal as usize);
    }
}
