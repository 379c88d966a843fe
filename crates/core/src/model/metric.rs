//! What can be measured. To add a metric, add a row to the table: files name their metrics, and skip unknown ones.
//! Every [`Cost`](super::Cost) has room for the rows up to `Wait`, so a new one goes below that.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Count,
    Nanoseconds,
    Bytes,
}

/// A step of an event loop is recorded as long from here on.
pub const LONG_STEP_NS: u64 = 100_000_000;

macro_rules! metrics {
    ($($(#[$doc:meta])* $metric:ident: $name:literal, $unit:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Metric { $($(#[$doc])* $metric),* }

        impl Metric {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$metric),*];

            /// As saved files spell it.
            pub fn name(self) -> &'static str { match self { $(Self::$metric => $name),* } }

            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$metric),)*
                    _ => None,
                }
            }

            pub fn unit(self) -> Unit { [$(Unit::$unit),*][self as usize] }
        }
    };
}

metrics! {
    /// The number of CPU samples, from which sampling margins follow.
    Samples: "samples", Count;
    Cpu: "cpu_ns", Nanoseconds;
    Wait: "wait_ns", Nanoseconds;
    GilWait: "gil_wait_ns", Nanoseconds;
    /// Never recorded: the waiting that `analysis::Billing` sets aside, since the thread had nothing to do.
    Idle: "idle_ns", Nanoseconds;
    /// Ready to run, with no core free. It has no stack.
    Queued: "queued_ns", Nanoseconds;
    /// The part of the CPU time that was in the kernel. It has no moments: a window gets its stack's share of it.
    System: "system_ms", Count;
    /// The time that other threads waited for the GIL while this stack held it.
    GilHeld: "gil_held_ns", Nanoseconds;
    /// The same for a lock whose holder is known.
    LockHeld: "lock_held_ns", Nanoseconds;
    /// The time that a thread waited here in a cycle of threads that wait for each other.
    Deadlocked: "deadlocked_ns", Nanoseconds;
    /// The time that asyncio's tasks were suspended, summed over tasks.
    Await: "await_ns", Nanoseconds;
    /// Of tasks that had stayed at that place for half of the time in which their process had had tasks.
    Unmoved: "unmoved_await_ns", Nanoseconds;
    /// The time that suspended tasks waited only for their turn in the loop. It is no part of awaiting.
    Ready: "ready_ns", Nanoseconds;
    /// The length of the long steps of event loops that were mostly spent in this stack, and their number.
    LoopHeld: "loop_held_ns", Nanoseconds;
    LoopBlocked: "loop_blocked_ns", Nanoseconds;
    LongSteps: "long_steps", Count;
    Allocated: "allocated_bytes", Bytes;
    /// A stack's part of the peak of anonymous resident memory.
    PeakResident: "peak_resident_bytes", Bytes;
    /// Still held at the end, before the interpreter shuts down.
    Live: "live_bytes", Bytes;
    /// A lower bound: only `memcpy` and `memmove` are seen.
    Copied: "copied_bytes", Bytes;
    Reads: "reads", Count;
    Writes: "writes", Count;
    Seeks: "seeks", Count;
    ReadBytes: "read_bytes", Bytes;
    WrittenBytes: "written_bytes", Bytes;
    /// How often the SQL statement among the labels was run. It is measured when requests are counted.
    Executions: "executions", Count;
}

impl Metric {
    // Those that are measured together.
    pub const WAITING: [Self; 2] = [Self::Wait, Self::GilWait];
    pub const LOCKS: [Self; 2] = [Self::LockHeld, Self::Deadlocked];
    pub const ASYNCIO: [Self; 6] =
        [Self::Await, Self::Unmoved, Self::Ready, Self::LoopHeld, Self::LoopBlocked, Self::LongSteps];
    pub const MEMORY: [Self; 3] = [Self::Allocated, Self::PeakResident, Self::Copied];
    pub const IO: [Self; 5] = [Self::Reads, Self::Writes, Self::Seeks, Self::ReadBytes, Self::WrittenBytes];

    /// Counts that go wherever their CPU time goes.
    pub const WITH_CPU: [Self; 2] = [Self::Samples, Self::System];

    /// Whether a profile says when its amounts arose.
    pub fn has_moments(self) -> bool {
        self.unit() == Unit::Nanoseconds || self == Self::Executions
    }

    /// The metric whose amounts include this one's.
    pub fn part_of(self) -> Option<Self> {
        match self {
            Self::GilWait => Some(Self::Wait),
            Self::Unmoved => Some(Self::Await),
            Self::LoopBlocked => Some(Self::LoopHeld),
            _ => None,
        }
    }
}

/// The metrics that a profile holds. The others are zero in its tables and missing in reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub struct Measured(u32);

impl Measured {
    pub fn has(self, metric: Metric) -> bool {
        self.0 >> metric as u32 & 1 == 1
    }

    pub fn set(&mut self, metrics: impl IntoIterator<Item = Metric>, is_measured: bool) {
        let Self(bits) = metrics.into_iter().collect();
        self.0 = if is_measured { self.0 | bits } else { self.0 & !bits };
    }

    pub fn iter(self) -> impl Iterator<Item = Metric> {
        Metric::ALL.into_iter().filter(move |&metric| self.has(metric))
    }
}

impl FromIterator<Metric> for Measured {
    fn from_iter<T: IntoIterator<Item = Metric>>(metrics: T) -> Self {
        Self(metrics.into_iter().fold(0, |bits, metric| bits | 1 << metric as u32))
    }
}

impl From<Vec<String>> for Measured {
    fn from(names: Vec<String>) -> Self {
        names.iter().filter_map(|name| Metric::named(name)).collect()
    }
}

impl From<Measured> for Vec<String> {
    fn from(measured: Measured) -> Self {
        measured.iter().map(|metric| metric.name().to_owned()).collect()
    }
}
