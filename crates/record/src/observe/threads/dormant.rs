//! Spares the reading of threads that have long been asleep, of which a server may have hundreds.
//!
//! A process's CPU clock is the sum of its threads' counters. While it moves just as those of the other threads do, no
//! dormant one has run.

/// Fewer are quicker to read than to rule out.
const FEWEST_THREADS: usize = 8;

#[derive(Default)]
pub struct Dormant {
    /// What the clock had beyond the others' counters when the dormant threads were last read.
    rest_ns: Option<u64>,
}

impl Dormant {
    /// `others_ns` gives the sum of the other threads' counters. After a no, all dormant threads must be read.
    pub fn have_slept_on(&mut self, pid: u32, count: usize, others_ns: impl Fn() -> Option<u64>) -> bool {
        let rest = || {
            let before_ns = others_ns()?;
            let rest_ns = crate::clock::process_cpu_ns(pid)?.checked_sub(before_ns)?;
            (Some(rest_ns) == self.rest_ns || others_ns()? == before_ns).then_some(rest_ns)
        };
        let rest_ns = (count >= FEWEST_THREADS).then(rest).flatten();
        std::mem::replace(&mut self.rest_ns, rest_ns) == rest_ns && rest_ns.is_some()
    }
}
