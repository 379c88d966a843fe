//! Times the entries of Python regions.

use tare_wire::durations::{BRIEF_NS, LongEntry};

use super::agent::Agent;

/// An entry that has begun.
#[derive(Clone, Copy)]
pub struct Stopwatch {
    /// Zero where nothing is counted, as in a region that was adopted.
    region: u32,
    start_ns: u64,
}

#[inline]
fn monotonic_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

impl Stopwatch {
    #[inline]
    pub fn start(region: u32) -> Self {
        Self { region, start_ns: monotonic_ns() }
    }

    /// An entry that was suspended is only counted by its length, since its thread did other things meanwhile.
    #[inline]
    pub fn stop(self, agent: &Agent, may_have_been_suspended: bool) {
        let (regions, end_ns) = (&agent.shared.regions, monotonic_ns());
        let Some(node) = regions.node(self.region) else { return };
        let duration_ns = end_ns.saturating_sub(self.start_ns);
        let send = || {
            // SAFETY: this call takes no arguments and cannot fail.
            let tid = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
            regions.durations.send(LongEntry { tid, region: self.region, end_ns, duration_ns })
        };
        if duration_ns < BRIEF_NS || may_have_been_suspended || !send() {
            regions.durations.count(self.region, &node.histogram, duration_ns, cfg!(not(Py_GIL_DISABLED)));
        }
    }
}
