//! Tells whether a thread that is ready to run has a core. `/proc` calls it running either way.

use super::proc::ProcFile;

/// A thread that waited longer than this for a core got it when the scheduler chose, and not when its timer went off.
const PROMPT_NS: u64 = 3_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    OnCore,
    /// The caller's timer took its core, so it holds still where that moment found it.
    Interrupted,
    /// It is where it was woken or preempted, which is mostly on the way out of a system call.
    Queued,
}

#[derive(Clone, Copy)]
struct Reading {
    /// The clock of its core when `ran_ns` was brought up to date, which a switch does.
    counted_at_ns: u64,
    ran_ns: u64,
    departures: u64,
}

struct Files {
    sched: ProcFile,
    schedstat: ProcFile,
}

impl Files {
    fn open(folder: &str) -> Option<Self> {
        let open = |name| ProcFile::open(format!("{folder}/{name}")).ok();
        Some(Self { sched: open("sched")?, schedstat: open("schedstat")? })
    }

    fn reading(&self) -> Option<Reading> {
        let mut buffer = [0; 4096];
        let text = self.sched.read(&mut buffer).ok()?;
        // Times are milliseconds with six decimals.
        let field = |name: &[u8]| {
            let value = text.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(name))?;
            let mut digits = value.iter().filter(|byte| byte.is_ascii_digit());
            digits.try_fold(0u64, |sum, digit| sum.checked_mul(10)?.checked_add(u64::from(digit - b'0')))
        };
        Some(Reading {
            counted_at_ns: field(b"se.exec_start ")?,
            ran_ns: field(b"se.sum_exec_runtime ")?,
            departures: field(b"nr_switches ")?,
        })
    }
}

/// A thread has a core while it has arrived on one more often than it has left.
#[derive(Default)]
struct Balance {
    /// What arrivals less departures come to off a core. The kernel fails to count an arrival now and then.
    off_core: i64,
    last: Option<[u64; 3]>,
}

impl Balance {
    fn is_on_core(&mut self, arrivals: u64, departures: u64, ran_ns: u64) -> bool {
        let last = self.last.replace([arrivals, departures, ran_ns]);
        let has_run_on = last.is_some_and(|last| last[..2] == [arrivals, departures] && last[2] < ran_ns);
        let balance = arrivals.wrapping_sub(departures) as i64;
        self.off_core = self.off_core.min(balance - i64::from(has_run_on));
        balance > self.off_core
    }
}

pub struct Watch {
    files: Option<Files>,
    balance: Balance,
}

impl Watch {
    pub fn open(pid: u32, tid: u32) -> Self {
        Self { files: Files::open(&format!("/proc/{pid}/task/{tid}")), balance: Balance::default() }
    }

    /// Nothing on a kernel that keeps no such counts.
    pub fn placement(&mut self, caller: &Sleeper) -> Option<Placement> {
        let files = self.files.as_ref()?;
        // In this order a switch between the two can only make the balance too high, which is not remembered.
        let (reading, [.., arrivals]) = (files.reading()?, files.schedstat.counters()?);
        Some(match () {
            _ if self.balance.is_on_core(arrivals, reading.departures, reading.ran_ns) => Placement::OnCore,
            _ if caller.arrival_ns() == Some(reading.counted_at_ns) => Placement::Interrupted,
            _ => Placement::Queued,
        })
    }

    /// Whether the thread has left a core since its last placement.
    pub fn has_left(&self) -> bool {
        let now = self.files.as_ref().and_then(Files::reading);
        now.zip(self.balance.last).is_some_and(|(now, [_, departures, _])| now.departures != departures)
    }
}

/// The calling thread's own last waking.
#[derive(Default)]
pub struct Sleeper {
    files: Option<Files>,
    /// Its time on a core at that moment, if it got the core at once.
    ran_ns: Option<u64>,
}

impl Sleeper {
    /// Always from the same thread.
    pub fn sleep(&mut self, sleep: impl FnOnce()) {
        self.files = self.files.take().or_else(|| Files::open("/proc/thread-self"));
        let counters = || self.files.as_ref()?.schedstat.counters();
        let before = counters();
        sleep();
        let is_prompt = |(before, after): &([u64; 3], [u64; 3])| after[1] - before[1] < PROMPT_NS;
        self.ran_ns = before.zip(counters()).filter(is_prompt).map(|(_, after)| after[0]);
    }

    /// By the clock of its core, on which the thread before it left at the very same nanosecond.
    fn arrival_ns(&self) -> Option<u64> {
        let (earlier_ns, now) = (self.ran_ns?, self.files.as_ref()?.reading()?);
        now.counted_at_ns.checked_sub(now.ran_ns.checked_sub(earlier_ns)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrivals_that_the_kernel_missed_are_made_up_for() {
        let mut balance = Balance::default();
        let readings = [
            (1, 0, 10, true),
            (1, 1, 20, false),
            // One is missed, and it shows when the thread runs on.
            (4, 4, 50, false),
            (4, 4, 60, true),
            (4, 5, 70, false),
            (4, 5, 70, false),
            (5, 5, 70, true),
            // Another, and it shows when the thread leaves.
            (6, 8, 90, false),
            (7, 8, 90, true),
        ];
        for (arrivals, departures, ran_ns, is_on_core) in readings {
            assert_eq!(
                balance.is_on_core(arrivals, departures, ran_ns),
                is_on_core,
                "{arrivals} {departures}"
            );
        }
    }
}
