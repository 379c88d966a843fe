//! The registers, as perf events and ptrace give them, and the system calls that other machines lack.

use libc::user_regs_struct;
use tare_wire::record::Registers;

use crate::Snapshot;

/// The return address and the frame pointer, at the top of a frame.
pub const LINK_BYTES: u64 = 16;
pub const CALLEE_SAVED: usize = 6;
/// `rbx`; `rbp`, `rsp` and `rip`; and `r12` to `r15`.
pub const PERF_REGISTERS: u64 = 1 << 1 | 7 << 6 | 15 << 20;

pub fn from_perf(words: [u64; PERF_REGISTERS.count_ones() as usize], stack: Vec<u64>) -> Snapshot {
    let [bx, bp, sp, ip, r12, r13, r14, r15] = words;
    Snapshot { registers: Registers { ip, sp, bp }, callee_saved: [bx, bp, r12, r13, r14, r15], stack }
}

pub fn from_ptrace(all: &user_regs_struct, stack_at: impl FnOnce(u64) -> Vec<u64>) -> Snapshot {
    let &user_regs_struct { rbx, rbp, rsp, rip, r12, r13, r14, r15, .. } = all;
    from_perf([rbx, rbp, rsp, rip, r12, r13, r14, r15], stack_at(rsp & !7))
}

/// The system call from which a stopped thread is returning, and its result.
pub fn system_call(all: &user_regs_struct) -> Option<(i64, i64)> {
    Some((all.orig_rax as i64, all.rax as i64)).filter(|&(call, _)| call >= 0)
}

/// The call that waits for the same, with the same first arguments, and that every architecture has.
pub fn newest_form(call: i64) -> i64 {
    match call {
        libc::SYS_pause => libc::SYS_rt_sigsuspend,
        libc::SYS_epoll_wait => libc::SYS_epoll_pwait,
        libc::SYS_poll => libc::SYS_ppoll,
        libc::SYS_select => libc::SYS_pselect6,
        _ => call,
    }
}

pub fn set_result(all: &mut user_regs_struct, result: i64) {
    all.rax = result as u64;
}
