//! What a source tells the assembler of counts and of memory.

use tare_core::model::Io;
use tare_wire::python::Frame;

pub enum CountEvent {
    /// What one of the rows of [`Counts`] counts.
    Row { row: u32, subject: RowSubject },
    /// The counts so far, in place of any earlier ones.
    Counted(Box<Counts>),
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

#[derive(Clone, Copy, Default)]
pub struct Peaks {
    pub largest_process_bytes: u64,
    pub anonymous_bytes: u64,
    pub file_bytes: u64,
}
