//! Reads from outside what holds still in a process, whichever source samples it.

pub mod frames;
pub mod locals;
pub mod locks;
pub mod memory;
pub mod names;
pub mod pacing;
pub mod regions;
pub mod requests;
pub mod tasks;
pub mod threads;

use std::ops::Range;

use rustc_hash::FxHashMap;
use tare_core::model::{LabelId, ThreadState};

use crate::event::ImageId;

/// After this age of the recording, the reader saves on what is seldom needed.
pub const YOUNG_NS: u64 = 4_000_000_000;

/// By thread, what it is a part of at one poll. One that has labels at other times has an empty list.
pub type Labels = FxHashMap<u32, Vec<LabelId>>;

/// One poll of all threads.
#[derive(Default)]
pub struct Round {
    /// From the poll before to this one.
    pub since: Range<u64>,
    /// One for each running thread.
    pub activities: Vec<u64>,
    /// Some thread has begun to wait since the last poll, and is no new pool's that just goes to sleep.
    pub has_pauses: bool,
    /// Of each attached thread.
    pub states: Vec<(ImageId, u32, ThreadState)>,
    /// The CPU time of the jobs in it that keep their own pace.
    pub paced_ns: u64,
    pub is_punctual: bool,
    /// Otherwise they are only counted, which spares reading the program's memory.
    pub tells_activities: bool,
    /// What the program does has been found to depend on the time since the last tick.
    pub is_aliased: bool,
    /// Every running thread is to be nudged.
    pub is_dense: bool,
    pub has_nudges: bool,
    /// A loop was held lately, or the kernel samples a thread into a small ring.
    pub must_keep_up: bool,
    /// An event loop has made steps lately.
    pub has_steps: bool,
    pub has_many_tasks: bool,
}

impl Round {
    pub fn running(&self) -> impl Iterator<Item = (ImageId, u32)> {
        self.states
            .iter()
            .filter(|thread| thread.2 == ThreadState::Running)
            .map(|thread| (thread.0, thread.1))
    }
}
