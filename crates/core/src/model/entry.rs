//! How long the entries of regions took, and requests, which are the entries of their labels.

use serde::{Deserialize, Serialize};

use super::{LabelId, StackId, TrackId};

/// Entries of one region that took about equally long. Those of its entries that no group has were too short to time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryGroup {
    pub region: LabelId,
    /// Brief entries, those of generators and coroutines, and requests are counted for all threads together.
    pub thread: Option<TrackId>,
    pub count: u64,
    pub total_ns: u64,
    /// The part of `total_ns` in which the thread may have been ready, with no core free.
    pub queued_ns: u64,
    pub longest_ns: u64,
}

/// One entry of a region, whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub region: LabelId,
    pub thread: TrackId,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub queued_ns: u64,
    /// Where the thread ran or waited meanwhile, in nanoseconds. For a request, also its tasks and the pools' threads.
    pub spent: Vec<(StackId, u64)>,
    /// What a request waited for the GIL, and for its turn in an event loop. Neither is in `spent`.
    #[serde(default)]
    pub gil_ns: u64,
    #[serde(default)]
    pub ready_ns: u64,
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
