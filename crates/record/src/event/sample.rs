//! The one form in which time is reported, whoever spent it and however it was seen.

use std::borrow::Cow;
use std::ops::Range;

use tare_core::model::{Cost, LabelId, TrackKind};
use tare_wire::python::Frame;
use tare_wire::record::Registers;

pub struct Sample {
    pub track: Track,
    pub stack: Stack,
    /// At most one for each key.
    pub labels: Vec<LabelId>,
    /// The number of its request, where requests are counted.
    pub serial: Option<u64>,
    pub when: Range<u64>,
    pub cost: Cost,
}

/// Within one image.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Track {
    Thread(u32),
    Named(TrackKind, Cow<'static, str>),
}

pub enum Stack {
    Captured(Box<Capture>),
    /// Python's alone, innermost first.
    Frames(Vec<Frame>),
    /// Where the thread was last parked.
    Parked,
    /// Where the thread was last captured with the GIL, or else where it will be next.
    WithGil,
    /// Where the thread was last captured.
    Sampled,
    Unknown,
}

impl Sample {
    pub fn new(track: Track, stack: Stack, when: Range<u64>, cost: Cost) -> Self {
        Self { track, stack, labels: Vec::new(), serial: None, when, cost }
    }

    /// A running thread, which stands for the CPU time that it has used up to this moment.
    pub fn running(tid: u32, time_ns: u64, cpu_ns: u64, capture: Capture) -> Self {
        let (stack, when) = (Stack::Captured(Box::new(capture)), time_ns.saturating_sub(cpu_ns)..time_ns);
        Self::new(Track::Thread(tid), stack, when, Cost::sampled(1, cpu_ns))
    }
}

/// What was read of a running thread.
#[derive(Default)]
pub struct Capture {
    pub place: Place,
    /// The row for memory that the thread was seen filling.
    pub fill_row: Option<u32>,
    /// The thread's first, which covers only part of a tick.
    pub is_first: bool,
    pub python_unreadable: bool,
    /// The thread is inside a call from Python that let go of the GIL.
    pub lacks_gil: bool,
    pub is_collecting: bool,
    /// The thread's CPU time as the kernel's ticks have counted it: all of it, and that in user mode. Zero from outside.
    pub ticked_ns: [u64; 2],
    pub native: Native,
}

/// What a capture has of its native stack.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Native {
    /// From inside the thread, as all of its captures have.
    #[default]
    Own,
    /// From outside, at the same moment as the Python frames.
    Copied,
    /// From outside, microseconds from the Python frames, whose innermost was at the instruction with this address.
    Nearby { instruction: u64, callee_saved: [u64; tare_sys::CALLEE_SAVED] },
    /// None.
    Unseen,
    /// None, since the thread was in the kernel, where only root may sample.
    InKernel,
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
    /// The bytes of its `Notes`, from which the reader makes labels.
    pub notes: Vec<u8>,
}
