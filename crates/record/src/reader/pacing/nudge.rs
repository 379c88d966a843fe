//! Has the kernel send a thread the agent's signal between two ticks.
//!
//! A signal from outside could cut a system call short. This one comes from a timer of `perf_event_open` that counts the
//! thread's own CPU time and goes off only in the program's own code, so the thread takes it there and then.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;

use tare_wire::session::SIGNAL;

/// Of CPU time. Inside a system call the timer goes off again and again at this rate, until the call returns.
const DELAY_NS: u64 = 100_000;
const F_SETSIG: i32 = 10;
const F_SETOWN_EX: i32 = 15;
const F_OWNER_TID: i32 = 0;
const PERF_EVENT_IOC_DISABLE: u64 = 0x2401;
const PERF_EVENT_IOC_REFRESH: u64 = 0x2402;

pub struct Nudge(OwnedFd);

/// Under an emulator the signal has no handler, and with the signal queue full the kernel would send SIGIO instead.
pub fn is_harmless(pid: u32) -> bool {
    use procfs::FromRead;
    procfs::process::Status::from_file(format!("/proc/{pid}/status"))
        .is_ok_and(|status| status.sigcgt >> (SIGNAL - 1) & 1 == 1 && status.sigq.0 + 4096 < status.sigq.1)
}

impl Nudge {
    /// Many systems forbid it, and kernels before 5.13 would carry it over into a program without the agent.
    pub fn open(tid: u32) -> Option<Self> {
        const SOFTWARE: u64 = 1;
        const TASK_CLOCK: u64 = 1;
        const DISABLED: u64 = 1;
        const EXCLUDE_KERNEL: u64 = 1 << 5;
        const REMOVE_ON_EXEC: u64 = 1 << 36;
        const CLOSE_ON_EXEC: u64 = 8;
        // A real-time kernel sends the signal later, from a thread of its own.
        (!Path::new("/sys/kernel/realtime").exists()).then_some(())?;
        // The first version of `perf_event_attr`.
        let request = [
            SOFTWARE | 64 << 32,
            TASK_CLOCK,
            DELAY_NS,
            0,
            0,
            DISABLED | EXCLUDE_KERNEL | REMOVE_ON_EXEC,
            0,
            0,
        ];
        let owner = [F_OWNER_TID, tid as i32];
        // SAFETY: the request has the size that it states, `owner` is an `f_owner_ex`, and the descriptor is new.
        unsafe {
            let event =
                libc::syscall(libc::SYS_perf_event_open, request.as_ptr(), tid, -1, -1, CLOSE_ON_EXEC);
            let event = (event >= 0).then(|| OwnedFd::from_raw_fd(event as i32))?;
            let is_aimed = libc::fcntl(event.as_raw_fd(), F_SETOWN_EX, owner.as_ptr()) == 0
                && libc::fcntl(event.as_raw_fd(), F_SETSIG, SIGNAL) == 0
                && libc::fcntl(event.as_raw_fd(), libc::F_SETFL, libc::O_ASYNC) == 0;
            is_aimed.then_some(Self(event))
        }
    }

    /// For one signal.
    pub fn arm(&self) {
        self.control(PERF_EVENT_IOC_REFRESH);
    }

    pub fn disarm(&self) {
        self.control(PERF_EVENT_IOC_DISABLE);
    }

    fn control(&self, request: u64) {
        let count = u64::from(request == PERF_EVENT_IOC_REFRESH);
        // SAFETY: both requests take a number.
        unsafe { libc::ioctl(self.0.as_raw_fd(), request, count) };
    }
}
