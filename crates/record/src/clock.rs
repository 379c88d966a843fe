//! The kernel's clocks, and times since the recording began.

#[derive(Clone, Copy, Default)]
pub struct Clock {
    start_ns: u64,
}

pub fn clock_ns(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    (unsafe { libc::clock_gettime(clock, &mut time) } == 0)
        .then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

pub fn thread_cpu_ns() -> u64 {
    clock_ns(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0)
}

pub fn process_cpu_ns(pid: u32) -> Option<u64> {
    // This is the kernel's `MAKE_PROCESS_CPUCLOCK(pid, CPUCLOCK_SCHED)`.
    clock_ns(!(pid as i32) << 3 | 2)
}

/// The period of the kernel's tick, on which CPU timers fire.
pub fn tick_ns() -> u64 {
    rustix::time::clock_getres(rustix::time::ClockId::MonotonicCoarse).tv_nsec as u64
}

pub fn monotonic_ns() -> u64 {
    clock_ns(libc::CLOCK_MONOTONIC).unwrap_or(0)
}

/// How many times its final share of a core a job may take in a recording of this age. A margin depends on the number of
/// readings and not on their rate, so each further one is worth less. It falls from this at the start to one.
pub fn youth(age_ns: u64) -> f64 {
    const SETTLED_NS: f64 = 20e9;
    const MOST: f64 = 20.0;
    (SETTLED_NS / age_ns as f64).clamp(1.0, MOST)
}

/// A rest, or the like, that grows from the first of these to the second as the recording settles.
pub fn aged([first, last]: [u64; 2], age_ns: u64) -> u64 {
    first.max((last as f64 / youth(age_ns)) as u64)
}

/// Keeps a job to one part in `REST` of a core, after a first burst of CPU time.
#[derive(Default)]
pub struct Throttle<const REST: u64, const BURST_MS: u64> {
    rested_ns: u64,
}

impl<const REST: u64, const BURST_MS: u64> Throttle<REST, BURST_MS> {
    pub fn is_rested(&self, now_ns: u64) -> bool {
        self.rested_ns <= now_ns + REST * BURST_MS * 1_000_000
    }

    pub fn run<T>(&mut self, now_ns: u64, job: impl FnOnce() -> T) -> T {
        let (before_ns, result) = (thread_cpu_ns(), job());
        self.rested_ns = self.rested_ns.max(now_ns) + REST * thread_cpu_ns().saturating_sub(before_ns);
        result
    }

    pub fn run_if_rested<T>(&mut self, now_ns: u64, job: impl FnOnce() -> T) -> Option<T> {
        self.is_rested(now_ns).then(|| self.run(now_ns, job))
    }
}

impl Clock {
    pub fn start() -> Self {
        Self { start_ns: monotonic_ns() }
    }

    pub fn now_ns(self) -> u64 {
        self.at(monotonic_ns())
    }

    pub fn at(self, monotonic_ns: u64) -> u64 {
        monotonic_ns.saturating_sub(self.start_ns)
    }

    /// A moment that the program read off the monotonic clock. One that cannot be, as from another time namespace, is now.
    pub fn recent(self, read_ns: u64) -> u64 {
        let now_ns = monotonic_ns();
        self.at(if (self.start_ns..=now_ns).contains(&read_ns) { read_ns } else { now_ns })
    }
}
