//! Has the kernel send a thread the agent's signal between two ticks.
//!
//! A signal from outside could cut a system call short. This one comes from a timer of `perf_event_open` that counts the
//! thread's own CPU time and goes off only in the program's own code, so the thread takes it there and then.

use std::path::Path;

use tare_sys::perf::Alarm;
use tare_wire::session::SIGNAL;

/// Of CPU time. Inside a system call the timer goes off again and again at this rate, until the call returns.
const DELAY_NS: u64 = 100_000;

/// Under an emulator the signal has no handler, and with the signal queue full the kernel would send SIGIO instead.
pub fn is_harmless(pid: u32) -> bool {
    tare_sys::proc::status(pid)
        .is_some_and(|status| status.sigcgt >> (SIGNAL - 1) & 1 == 1 && status.sigq.0 + 4096 < status.sigq.1)
}

/// Many systems forbid it.
pub fn open(tid: u32) -> Option<Alarm> {
    // A real-time kernel sends the signal later, from a thread of its own.
    (!Path::new("/sys/kernel/realtime").exists()).then(|| Alarm::open(tid, SIGNAL, DELAY_NS))?
}
