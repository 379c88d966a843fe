//! Times since the recording began.

#[derive(Clone, Copy)]
pub struct Clock {
    start_ns: u64,
}

pub fn monotonic_ns() -> u64 {
    crate::clock_ns(libc::CLOCK_MONOTONIC).unwrap_or(0)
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
