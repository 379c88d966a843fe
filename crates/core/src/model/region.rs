//! The stages that a program marks, and how long their entries took.

use serde::{Deserialize, Serialize};

use super::StackId;

pub type RegionId = u32;
pub type ThreadId = u32;

/// A marked stage under one parent, which comes earlier in the table. Times are wall times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Region {
    pub name: String,
    pub parent: Option<RegionId>,
    /// The number of entries. It is missing in a selection, unless all were timed.
    pub calls: Option<u64>,
    pub self_s: f64,
    pub total_s: f64,
    /// Seconds that threads were active in this region or below, summed over the threads.
    pub active_s: f64,
    /// How often the region, or one below it, was seen open.
    pub samples: u64,
    /// What one enter and exit costs, measured on the machine that ran it.
    pub probe_s: Option<f64>,
    /// Allocations in this region and below.
    pub allocations: Option<u64>,
    /// The most that blocks allocated in this region and below held at once.
    pub peak_heap_bytes: Option<u64>,
    /// The deepest that a thread's stack was seen while in this region.
    pub stack_bytes: Option<u64>,
}

/// Entries of one region that took about equally long. Those of its entries that no group has were too short to time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryGroup {
    pub region: RegionId,
    /// Brief entries, and those of generators and coroutines, are counted for all threads together.
    pub thread: Option<ThreadId>,
    pub count: u64,
    pub total_ns: u64,
    /// The part of `total_ns` in which the thread may have been ready, with no core free.
    pub queued_ns: u64,
    pub longest_ns: u64,
}

/// One entry of a region, whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub region: RegionId,
    pub thread: ThreadId,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub queued_ns: u64,
    /// Where the thread ran or waited meanwhile, in nanoseconds.
    pub spent: Vec<(StackId, u64)>,
}

impl EntryGroup {
    pub fn mean_ns(&self) -> u64 {
        self.total_ns / self.count.max(1)
    }

    /// The mean without the time queued.
    pub fn mean_busy_ns(&self) -> u64 {
        self.total_ns.saturating_sub(self.queued_ns) / self.count.max(1)
    }
}

impl Entry {
    /// Its duration without the time queued.
    pub fn busy_ns(&self) -> u64 {
        self.duration_ns.saturating_sub(self.queued_ns)
    }

    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }
}
