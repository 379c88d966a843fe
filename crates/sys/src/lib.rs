//! Looks at other processes through the kernel. It knows nothing of profiles.

mod arch;
mod linux;

pub use arch::{CALLEE_SAVED, LINK_BYTES, newest_form};
pub use linux::{descriptors, holders, limits, memory, pages, perf, proc, ptrace, sched, sockets};
use tare_wire::record::Registers;

/// A thread's registers and native stack at one instant.
pub struct Snapshot {
    pub registers: Registers,
    /// The registers that a call leaves as they were.
    pub callee_saved: [u64; CALLEE_SAVED],
    /// From the stack pointer up.
    pub stack: Vec<u64>,
}
