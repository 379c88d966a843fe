//! What a source tells the sink of counts and of memory.

use tare_core::model::Io;
use tare_wire::python::Frame;

pub enum CountEvent {
    /// What one of the rows of [`Counts`] counts.
    Row {
        row: u32,
        subject: RowSubject,
    },
    /// The counts so far, in place of any earlier ones.
    Counted(Box<Counts>),
    /// The slots of the ledger that hold another block than before, or none, or one of another size.
    Blocks {
        time_ns: u64,
        changes: Vec<(u32, Option<Block>)>,
    },
    /// This much of a block is resident, and the sample with this `fill_row` was filling it.
    Filled {
        slot: u32,
        serial: u32,
        row: u32,
        bytes: u64,
    },
    /// The thread's next sample stands for some page faults.
    Faulted {
        tid: u32,
    },
    /// The anonymous memory of an image with arenas has risen by this much.
    Rose {
        bytes: u64,
    },
    /// The patches of arenas that have changed, and all the image's anonymous memory.
    Arenas {
        time_ns: u64,
        anonymous_bytes: u64,
        patches: Vec<Patch>,
    },
    AtPeak(Box<PeakParts>),
    /// The image has ended while the program runs on.
    Released {
        by_exec: bool,
    },
}

/// A large block, or a sample of small ones.
#[derive(Clone, Copy)]
pub struct Block {
    /// Tells it from others that have had its slot.
    pub serial: u32,
    pub row: u32,
    pub born_ns: u64,
    pub bytes: u64,
}

/// A stretch of an arena, numbered by its address.
pub struct Patch {
    pub number: u64,
    pub bytes: u64,
    /// An address in the code that reserved the arena.
    pub allocator: u64,
    /// Of the stack that mapped it, where that pays for it and not the one that filled it.
    pub row: Option<u32>,
}

/// One image at the whole program's peak.
pub struct PeakParts {
    /// All images' parts of one peak have the same number, and replace those of the peak before.
    pub number: u64,
    pub anonymous_bytes: u64,
    /// By slot, with the bytes that were resident.
    pub blocks: Vec<(u32, Block)>,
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
    /// The most that one sample of small blocks stood for.
    pub sample_bytes: u64,
    pub peak_heap_bytes: u64,
    pub peak_file_bytes: u64,
    pub own_io: Io,
}

#[derive(Clone, Copy, Default)]
pub struct RowCounts {
    /// Calls, or bytes allocated.
    pub amount: u64,
    pub copied_bytes: u64,
    pub io: Io,
}

#[derive(Clone, Copy, Default)]
pub struct Peaks {
    pub largest_process_bytes: u64,
    pub anonymous_bytes: u64,
    pub file_bytes: u64,
    pub heap_bytes: u64,
    pub limit_bytes: Option<u64>,
}
