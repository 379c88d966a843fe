//! What a source of measurements tells the assembler. Times are nanoseconds since the recording began, and regions have
//! the profile's numbers.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use tare_core::model::{EntryGroup, Io, Moment, Piece, Region, RegionId};
use tare_wire::python::{Frame, Symbols};
use tare_wire::record::Registers;
use tare_wire::shared::Shortfall;

pub use crate::code::Code;

/// One program in one process: each fork and each exec makes a new image.
pub type ImageId = u32;

pub enum Event {
    Image(ImageId, ImageEvent),
    /// The next region, before any event names it.
    Region {
        name: String,
        parent: Option<RegionId>,
    },
    /// A part of a region's wall time.
    RegionTime(Piece),
    /// Entries that were counted by their length, and ended within `when`.
    Entries {
        group: EntryGroup,
        when: Range<u64>,
    },
    /// Figures so far. Sent a few times a second, and last of all.
    Progress(Box<Progress>),
}

pub enum ImageEvent {
    /// `after_exec` is the image that this one replaces in the same process.
    Began {
        pid: u32,
        after_exec: Option<ImageId>,
    },
    Described(Box<Description>),
    /// A loaded binary, whose addresses are `bias` above those in its file.
    Module {
        bias: u64,
        path: PathBuf,
    },
    /// A Python code object, before the frames that have its key.
    Code {
        key: u64,
        code: Code,
    },
    /// A Python function that is marked `no_profiling`.
    NoProfiling {
        name: String,
        file: String,
        first_line: u32,
    },
    Sample(Box<Sample>),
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
        when: Range<u64>,
        is_gil: bool,
    },
    /// The thread was queued for a core, in spells that ended within `seen`.
    Queued {
        tid: u32,
        seen: Range<u64>,
        queued_ns: u64,
    },
    /// It comes after the samples, waits and queueing that fell within it.
    Entry(TimedEntry),
    ThreadEnded {
        tid: u32,
    },
    /// The process's CPU clock.
    Cpu {
        clock_ns: u64,
    },
    /// What one of the rows of [`Counts`] counts.
    Row {
        row: u32,
        subject: RowSubject,
    },
    /// The counts so far, in place of any earlier ones.
    Counted(Box<Counts>),
    Ended,
}

#[derive(Default)]
pub struct Description {
    pub command: Vec<String>,
    pub folder: PathBuf,
    pub rank: Option<u32>,
    pub python: Symbols,
    /// The process's CPU clock, if it ran before the recording began.
    pub earlier_cpu_ns: Option<u64>,
}

#[derive(Default)]
pub struct Sample {
    pub tid: u32,
    pub region: Option<RegionId>,
    pub time_ns: u64,
    /// The CPU time that it stands for.
    pub cpu_ns: u64,
    pub place: Place,
    /// The row for memory that the thread was seen filling.
    pub fill_row: Option<u32>,
    /// The thread's first, which covers only part of a tick.
    pub is_first: bool,
    pub python_unreadable: bool,
}

/// Where a thread is.
#[derive(Default)]
pub struct Place {
    /// With an `ip` of zero there are only the Python frames.
    pub registers: Registers,
    /// A copy of the native stack, from the stack pointer up.
    pub stack: Vec<u64>,
    /// The bytes of stack in use, or zero if unknown. More than were copied means a cut stack.
    pub stack_bytes: u64,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

pub struct TimedEntry {
    pub tid: u32,
    pub region: RegionId,
    pub when: Range<u64>,
    /// How far the two ends together may be off. An entry that was timed by a clock has none.
    pub margin_ns: u64,
    /// The region also has entries that are too brief to be sent.
    pub is_among_brief: bool,
}

pub enum RowSubject {
    /// Python frames or native return addresses, innermost first.
    Stack {
        frames: Vec<Frame>,
        addresses: Vec<u64>,
    },
    File(String),
    /// The calls of a code object, or those that it makes at an instruction.
    Calls {
        code: u64,
        offset: Option<u32>,
    },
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

#[derive(Clone, Copy, Default)]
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
