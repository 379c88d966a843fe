//! What the reader tells the assembler.

use std::collections::BTreeSet;

use tare_core::model::{Io, Moment, Region, RegionId};
use tare_wire::python::Frame;
use tare_wire::record::Registers;
use tare_wire::shared::Shortfall;

use super::assemble::Code;

/// One program in one process: each fork and each exec makes a new image.
pub type ImageId = u32;

pub enum Event {
    /// The time of the events that follow, since the recording began.
    Now(u64),
    Image(ImageId, ImageEvent),
    /// Figures so far. Sent a few times a second, and last of all.
    Progress(Box<Progress>),
}

pub enum ImageEvent {
    /// `after_exec` is the image that this one replaces in the same process.
    Began {
        pid: u32,
        after_exec: Option<ImageId>,
    },
    /// An entry of the ring. A sample's region is given in the profile's numbering.
    Record {
        body: Vec<u64>,
        region: Option<RegionId>,
    },
    /// A code object that the reader met in a waiting thread.
    Code {
        key: u64,
        code: Code,
    },
    ThreadNamed {
        tid: u32,
        name: String,
    },
    /// The thread waits at a new place, which is `None` if it cannot be read.
    Parked {
        tid: u32,
        place: Option<Box<Place>>,
    },
    /// The thread waited where it was last parked.
    Waited {
        tid: u32,
        region: Option<RegionId>,
        wait_ns: u64,
        is_gil: bool,
    },
    ThreadEnded {
        tid: u32,
    },
    /// The process's CPU clock.
    Cpu {
        clock_ns: u64,
    },
    Ended(Box<Counts>),
}

pub struct Place {
    pub registers: Registers,
    pub stack: Vec<u64>,
    pub stack_bytes: u64,
    pub frames: Vec<Frame>,
}

/// What the counting hooks of one image came to.
#[derive(Default)]
pub struct Counts {
    pub rows: Vec<RowCounts>,
    pub peak_heap_bytes: u64,
    pub peak_anonymous_bytes: u64,
    pub peak_file_bytes: u64,
    /// The peak's moment, and the image's first and last, on the monotonic clock.
    pub peak_time_ns: u64,
    pub lifetime_ns: (u64, u64),
    pub own_io: Io,
}

#[derive(Clone, Copy)]
pub struct RowCounts {
    /// Calls, or bytes allocated.
    pub amount: u64,
    pub peak_resident_bytes: u64,
    pub copied_bytes: u64,
    pub io: Io,
}

#[derive(Clone, Default)]
pub struct Progress {
    pub wall_ns: u64,
    pub tally: Tally,
    pub regions: Vec<Region>,
    pub timeline: Vec<Moment>,
    pub peaks: Option<Peaks>,
    pub is_aliased: bool,
    pub is_last: bool,
}

/// Totals over images.
#[derive(Clone, Default)]
pub struct Tally {
    pub images: u64,
    pub signals: u64,
    pub handler_ns: u64,
    pub thread_tails_ns: u64,
    pub lost_samples: u64,
    pub shortfalls: BTreeSet<Shortfall>,
    pub waits_unreadable: bool,
    /// The most that one process had resident of tare's shared memory.
    pub own_resident_bytes: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Peaks {
    pub largest_process_bytes: u64,
    pub anonymous_bytes: u64,
    pub file_bytes: u64,
}
