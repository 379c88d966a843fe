//! What can be measured. To add a metric, add a row to the table: files name their metrics, and skip unknown ones.

use std::fmt;
use std::ops::{AddAssign, Index, IndexMut};

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Count,
    Nanoseconds,
    Bytes,
}

/// A step of an event loop is recorded as long from here on.
pub const LONG_STEP_NS: u64 = 100_000_000;

macro_rules! metrics {
    ($($(#[$doc:meta])* $metric:ident: $name:literal, $unit:ident, $label:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Metric { $($(#[$doc])* $metric),* }

        impl Metric {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$metric),*];

            /// As saved files spell it.
            pub fn name(self) -> &'static str { [$($name),*][self as usize] }

            pub fn unit(self) -> Unit { [$(Unit::$unit),*][self as usize] }

            /// For people.
            pub fn label(self) -> &'static str { [$($label),*][self as usize] }
        }
    };
}

metrics! {
    /// The number of CPU samples, from which sampling margins follow.
    Samples: "samples", Count, "Samples";
    Cpu: "cpu_ns", Nanoseconds, "CPU time";
    Wait: "wait_ns", Nanoseconds, "Waiting";
    GilWait: "gil_wait_ns", Nanoseconds, "Waiting for the GIL";
    /// Never recorded: the waiting that `analysis::Billing` sets aside, since the thread had nothing to do.
    Idle: "idle_ns", Nanoseconds, "Idle";
    /// Ready to run, with no core free. It has no stack.
    Queued: "queued_ns", Nanoseconds, "Queued for a core";
    /// The time that other threads waited for the GIL while this stack held it.
    GilHeld: "gil_held_ns", Nanoseconds, "Others waiting for its GIL";
    /// The time that asyncio's tasks were suspended, summed over tasks.
    Await: "await_ns", Nanoseconds, "Awaiting";
    /// Of tasks that had stayed at that place for half of the time in which their process had had tasks.
    Unmoved: "unmoved_await_ns", Nanoseconds, "Awaiting without moving on";
    /// The time that suspended tasks waited only for their turn in the loop. It is no part of awaiting.
    Ready: "ready_ns", Nanoseconds, "Ready, and waiting for the event loop";
    /// The length of the long steps of event loops that were mostly spent in this stack, and their number.
    LoopHeld: "loop_held_ns", Nanoseconds, "Holding the event loop";
    LoopBlocked: "loop_blocked_ns", Nanoseconds, "Blocked while holding the event loop";
    LongSteps: "long_steps", Count, "Long steps of the event loop";
    Allocated: "allocated_bytes", Bytes, "Allocated";
    /// A stack's part of the peak of anonymous resident memory.
    PeakResident: "peak_resident_bytes", Bytes, "Resident at the peak";
    /// Still held at the end, before the interpreter shuts down.
    Live: "live_bytes", Bytes, "Held at the end";
    /// A lower bound: only `memcpy` and `memmove` are seen.
    Copied: "copied_bytes", Bytes, "Copied";
    Reads: "reads", Count, "Reads";
    Writes: "writes", Count, "Writes";
    Seeks: "seeks", Count, "Seeks";
    ReadBytes: "read_bytes", Bytes, "Bytes read";
    WrittenBytes: "written_bytes", Bytes, "Bytes written";
}

impl Metric {
    // Those that are measured together.
    pub const WAITING: [Self; 2] = [Self::Wait, Self::GilWait];
    pub const ASYNCIO: [Self; 6] =
        [Self::Await, Self::Unmoved, Self::Ready, Self::LoopHeld, Self::LoopBlocked, Self::LongSteps];
    pub const MEMORY: [Self; 3] = [Self::Allocated, Self::PeakResident, Self::Copied];
    pub const IO: [Self; 5] = [Self::Reads, Self::Writes, Self::Seeks, Self::ReadBytes, Self::WrittenBytes];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|metric| metric.name() == name)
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

/// An amount of each metric.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Cost([u64; Metric::ALL.len()]);

impl Cost {
    /// This much of a metric, and so of the one that includes it.
    pub fn of(metric: Metric, amount: u64) -> Self {
        let mut cost = Self::default();
        [metric].into_iter().chain(metric.part_of()).for_each(|metric| cost[metric] = amount);
        cost
    }

    /// CPU time, and the number of samples that it rests on.
    pub fn sampled(samples: u64, cpu_ns: u64) -> Self {
        Self::of(Metric::Cpu, cpu_ns).with(Metric::Samples, samples)
    }

    pub fn with(mut self, metric: Metric, amount: u64) -> Self {
        self += Self::of(metric, amount);
        self
    }

    /// The amounts that are not zero.
    pub fn iter(&self) -> impl Iterator<Item = (Metric, u64)> + use<> {
        Metric::ALL.into_iter().zip(self.0).filter(|&(_, amount)| amount > 0)
    }

    /// What no other metric includes of this one: waiting, less that for the GIL.
    pub fn exclusive(&self, metric: Metric) -> u64 {
        let parts = Metric::ALL.into_iter().filter(|part| part.part_of() == Some(metric));
        parts.fold(self[metric], |rest, part| rest.saturating_sub(self[part]))
    }

    pub fn cpu_s(&self) -> f64 {
        self[Metric::Cpu] as f64 / 1e9
    }

    pub fn wait_s(&self) -> f64 {
        self[Metric::Wait] as f64 / 1e9
    }

    pub fn io(&self) -> Io {
        let [reads, writes, seeks, read_bytes, written_bytes] = Metric::IO.map(|metric| self[metric]);
        Io { reads, writes, seeks, read_bytes, written_bytes }
    }
}

impl Index<Metric> for Cost {
    type Output = u64;

    fn index(&self, metric: Metric) -> &u64 {
        &self.0[metric as usize]
    }
}

impl IndexMut<Metric> for Cost {
    fn index_mut(&mut self, metric: Metric) -> &mut u64 {
        &mut self.0[metric as usize]
    }
}

// Sums saturate, since a damaged file may hold any number.
impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, more)| *sum = sum.saturating_add(more));
    }
}

impl fmt::Debug for Cost {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Cost {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(metric, amount)| (metric.name(), amount)))
    }
}

impl<'de> Deserialize<'de> for Cost {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Amounts;

        impl<'de> Visitor<'de> for Amounts {
            type Value = Cost;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("amounts by metric")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Cost, A::Error> {
                let mut cost = Cost::default();
                while let Some(name) = map.next_key::<&str>()? {
                    match Metric::named(name) {
                        Some(metric) => cost[metric] = map.next_value()?,
                        None => drop(map.next_value::<IgnoredAny>()?),
                    }
                }
                Ok(cost)
            }
        }
        deserializer.deserialize_map(Amounts)
    }
}

/// The I/O of a file, or of a whole process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Io {
    pub reads: u64,
    pub writes: u64,
    pub seeks: u64,
    pub read_bytes: u64,
    pub written_bytes: u64,
}

impl From<Io> for Cost {
    fn from(Io { reads, writes, seeks, read_bytes, written_bytes }: Io) -> Self {
        let amounts = Metric::IO.into_iter().zip([reads, writes, seeks, read_bytes, written_bytes]);
        amounts.fold(Self::default(), |cost, (metric, amount)| cost.with(metric, amount))
    }
}

impl AddAssign for Io {
    fn add_assign(&mut self, other: Self) {
        let mut sum = Cost::from(*self);
        sum += other.into();
        *self = sum.io();
    }
}
