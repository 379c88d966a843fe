//! Tells whether a thread that is ready to run has a core. `/proc` calls it running either way.

use super::proc::ProcFile;

/// A thread that waited longer than this for a core got it when the scheduler chose, and not when its timer went off.
const PROMPT_NS: u64 = 3_000;
/// While the caller has a core to itself, nobody asks when it woke. After so many wakings it stops reading that.
const UNASKED_WAKINGS: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    OnCore,
    /// The caller's timer took its core, so it holds still where that moment found it.
    Interrupted,
    /// It had a core, and has left it since. Without these, a burst of microseconds would hardly ever be sampled.
    Left,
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
    /// `arrivals` may be from an earlier moment, which can only make the balance too low.
    fn is_clearly_on_core(&self, arrivals: u64, departures: u64) -> bool {
        arrivals.wrapping_sub(departures) as i64 > self.off_core
    }

    /// `arrivals` may be from a later moment, which can only make the balance too high, and that is not remembered.
    fn is_on_core(&mut self, arrivals: u64, departures: u64, ran_ns: u64) -> bool {
        let last = self.last.replace([arrivals, departures, ran_ns]);
        let has_run_on = last.is_some_and(|last| last[..2] == [arrivals, departures] && last[2] < ran_ns);
        let balance = arrivals.wrapping_sub(departures) as i64;
        self.off_core = self.off_core.min(balance - i64::from(has_run_on));
        balance > self.off_core
    }
}

/// A thread's `schedstat` at some moment: its time on a core, its time in the queue, and how often it had got a core.
pub type Mark = [u64; 3];

pub struct Watch {
    files: Option<Files>,
    balance: Balance,
}

impl Watch {
    pub fn open(pid: u32, tid: u32) -> Self {
        Self { files: Files::open(&format!("/proc/{pid}/task/{tid}")), balance: Balance::default() }
    }

    /// Nothing on a kernel that keeps no such counts.
    pub fn mark(&self) -> Option<Mark> {
        self.files.as_ref()?.schedstat.counters()
    }

    /// Where it was at the mark. One that has come to a core meanwhile is taken to be where it spent more of that time.
    pub fn placement_since(&mut self, mark: Mark, caller: &mut Sleeper) -> Option<Placement> {
        let [marked_ns, queued_ns, arrivals] = mark;
        let Reading { counted_at_ns, ran_ns, departures } = self.files.as_ref()?.reading()?;
        if self.balance.is_clearly_on_core(arrivals, departures) {
            return Some(Placement::OnCore);
        }
        let [now_ran_ns, now_queued_ns, now] = self.mark()?;
        Some(match self.balance.is_on_core(now, departures, ran_ns) {
            _ if now != arrivals
                && now_ran_ns.wrapping_sub(marked_ns) > now_queued_ns.wrapping_sub(queued_ns) =>
            {
                Placement::Left
            }
            _ if now != arrivals => Placement::Queued,
            true => Placement::OnCore,
            false if caller.arrival_ns() == Some(counted_at_ns) => Placement::Interrupted,
            false if ran_ns > marked_ns => Placement::Left,
            false => Placement::Queued,
        })
    }
}

/// The calling thread's own last waking.
#[derive(Default)]
pub struct Sleeper {
    files: Option<Files>,
    /// Its time on a core at that moment, if it got the core at once.
    ran_ns: Option<u64>,
    /// Once it has been asked for.
    arrival_ns: Option<u64>,
    /// The wakings since then.
    unasked: u32,
}

impl Sleeper {
    /// Always from the same thread.
    pub fn sleep(&mut self, sleep: impl FnOnce()) {
        (self.ran_ns, self.arrival_ns, self.unasked) = (None, None, self.unasked.saturating_add(1));
        if self.unasked > UNASKED_WAKINGS {
            return sleep();
        }
        self.files = self.files.take().or_else(|| Files::open("/proc/thread-self"));
        let counters = || self.files.as_ref()?.schedstat.counters();
        let before = counters();
        sleep();
        let is_prompt = |(before, after): &([u64; 3], [u64; 3])| after[1] - before[1] < PROMPT_NS;
        self.ran_ns = before.zip(counters()).filter(is_prompt).map(|(_, after)| after[0]);
    }

    /// By the clock of its core, on which the thread before it left at the very same nanosecond.
    fn arrival_ns(&mut self) -> Option<u64> {
        self.unasked = 0;
        if let Some(earlier_ns) = self.ran_ns.take() {
            let now = self.files.as_ref()?.reading()?;
            self.arrival_ns = now.counted_at_ns.checked_sub(now.ran_ns.checked_sub(earlier_ns)?);
        }
        self.arrival_ns
    }
}

/// A thread that asks for short time slices is let in as soon as it wakes. Otherwise, with all cores busy, the
/// reader would run mostly when a thread of the program blocks, and see too much of that. Any user may ask,
/// and kernels before 6.12 ignore it.
pub fn ask_to_be_punctual() {
    const SHORTEST_SLICE_NS: u64 = 100_000;
    // SAFETY: zeros are a valid `sched_attr`, and both calls are given its size.
    unsafe {
        let mut wish: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut wish, size_of_val(&wish), 0) == 0 {
            wish.sched_runtime = SHORTEST_SLICE_NS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const wish, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_has_slept_meanwhile_was_not_on_a_core_throughout() {
        let mut watch = Watch { files: Files::open("/proc/thread-self"), balance: Balance::default() };
        for _ in 0..20 {
            let mark = watch.mark().unwrap();
            (0..3).for_each(|_| std::thread::sleep(std::time::Duration::from_micros(200)));
            let placement = watch.placement_since(mark, &mut Sleeper::default());
            assert!(matches!(placement, Some(Placement::Left | Placement::Queued)));
        }
        // The stale counts have taught it nothing wrong, so it still finds itself running.
        let mut is_on_core = || {
            let mark = watch.mark().unwrap();
            watch.placement_since(mark, &mut Sleeper::default()) == Some(Placement::OnCore)
        };
        assert!((0..100_000).any(|_| is_on_core()));
    }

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
