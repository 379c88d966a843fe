//! What a source of measurements tells the sink. Times are nanoseconds since the recording began, and labels have
//! the profile's numbers.

mod counts;
mod dump;
mod sample;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use tare_core::model::{Blocker, EntryGroup, Label, LabelId, Moment, Piece, ThreadState};
use tare_wire::python::{Frame, Symbols};
use tare_wire::shared::Shortfall;

pub use self::counts::*;
pub use self::dump::*;
pub use self::sample::*;
pub use tare_symbols::code::Code;

/// One program in one process: each fork and each exec makes a new image.
pub type ImageId = u32;

pub enum Event {
    Image(ImageId, ImageEvent),
    /// The next label, before any event names it.
    Label(Label),
    /// A better name, which another label may have too.
    Renamed(LabelId, String),
    /// A part of a region's wall time.
    RegionTime(Piece),
    /// Entries that were counted by their length, and ended within `when`.
    Entries {
        group: EntryGroup,
        when: Range<u64>,
    },
    /// Figures so far. Sent a few times a second, and last of all.
    Progress(Box<Progress>),
    /// The images that end from here on were still running when the recording stopped.
    Stopping,
    /// It comes after all that happened before it, and after the figures up to it.
    Cut(Cut),
}

/// Where one file of a continuous recording ends and the next begins.
#[derive(Clone, Copy)]
pub struct Cut {
    pub at_ns: u64,
    pub unix_s: f64,
}

pub enum ImageEvent {
    /// `after_exec` is the image that this one replaces in the same process.
    Began {
        pid: u32,
        after_exec: Option<ImageId>,
    },
    Described(Box<Description>),
    Code(CodeEvent),
    /// A Python function that is marked `no_profiling`.
    NoProfiling {
        name: String,
        file: String,
        first_line: u32,
    },
    Sample(Sample),
    ThreadNamed {
        tid: u32,
        name: String,
    },
    /// The id of the process that started this one.
    Parent(u32),
    /// What the process is to the program, in place of what was said before.
    Role(Option<String>),
    /// The thread waits at a new place, which is `None` if it cannot be read.
    Parked {
        tid: u32,
        place: Option<Box<Place>>,
    },
    /// What is waited for in a stack. For a thread, it comes at most once each time that it is parked.
    Blocked {
        track: Track,
        stack: Stack,
        on: Blocker,
    },
    /// One long step of an event loop, or a later part of one. It comes after the samples and waits that fell within it.
    LoopHeld {
        tid: u32,
        when: Range<u64>,
        blocked_ns: u64,
        is_continued: bool,
    },
    /// It comes after the samples, waits and queueing that fell within it.
    Entry(TimedEntry),
    /// It comes after its samples.
    Request(EndedRequest),
    /// What a thread that began in `function` ran between its last sample, which comes first, and its end.
    Tail {
        tid: u32,
        function: u64,
        cpu_ns: u64,
    },
    ThreadEnded {
        tid: u32,
    },
    /// The thread had not ended when the image or the recording did.
    LeftRunning {
        tid: u32,
    },
    /// How many cores the process may use at once.
    Cores(u32),
    /// The process's CPU clock.
    Cpu {
        clock_ns: u64,
    },
    Count(CountEvent),
    Ended,
}

/// What it takes to resolve an image's stacks.
pub enum CodeEvent {
    /// A loaded binary, whose addresses are `bias` above those in its file.
    Module {
        bias: u64,
        /// An address after its code.
        end: u64,
        /// The fingerprint of what is in memory, which the file may no longer have.
        build: Option<u64>,
        path: PathBuf,
    },
    /// The binaries are those that the kernel lists for the process now.
    Mapped,
    /// A Python code object, before the frames that have its key.
    Object { key: u64, code: Code },
    /// Another code object has taken the address of the one with this key.
    Freed { key: u64 },
    /// A notebook's cell, before the code objects that have it as their file.
    Cell { file: String, number: Option<u32>, text: Option<String> },
    /// The program had read no file before this. A fork has the moment of the process that it was forked from.
    Started(SystemTime),
}

#[derive(Default)]
pub struct Description {
    pub command: Vec<String>,
    pub folder: PathBuf,
    pub rank: Option<u32>,
    pub python: Symbols,
    /// The process's CPU clock, if it ran before the recording began.
    pub earlier_cpu_ns: Option<u64>,
    /// Of the process that tare attached to.
    pub is_descendant: bool,
    /// Its root folder and its own id, where it has other mounts and other ids than tare.
    pub root: Option<Arc<File>>,
    pub inner_pid: Option<u32>,
}

pub struct TimedEntry {
    pub tid: u32,
    pub region: LabelId,
    pub when: Range<u64>,
    /// How far the two ends together may be off. An entry that was timed by a clock has none.
    pub margin_ns: u64,
    /// The region also has entries that are too brief to be sent.
    pub is_among_brief: bool,
}

pub struct EndedRequest {
    pub label: LabelId,
    pub serial: u64,
    pub tid: u32,
    pub when: Range<u64>,
}

/// For a dump, what the events do not say of an image.
pub struct Seen {
    pub image: ImageId,
    pub is_stopped: bool,
    pub threads: Vec<(u32, ThreadState, Vec<LabelId>)>,
    pub gil_holder: Option<u32>,
    pub tasks: Vec<SeenTask>,
    pub waits: SeenWaits,
    pub locals: SeenLocals,
}

pub struct SeenTask {
    pub name: String,
    pub frames: Vec<Frame>,
    pub labels: Vec<LabelId>,
    pub address: u64,
    /// For each frame, its own and its code object's.
    pub addresses: Vec<(u64, u64)>,
    /// What it awaits, or zero, and whether that is done.
    pub future: u64,
    pub is_ready: bool,
}

#[derive(Clone, Default)]
pub struct Progress {
    pub wall_ns: u64,
    /// Of tare's own process.
    pub recorder_cpu_ns: Option<u64>,
    /// The kernel's figure for attached processes, with the children that came and went unseen.
    pub attached_cpu_s: Option<f64>,
    pub tally: Tally,
    pub regions: BTreeMap<LabelId, Label>,
    pub timeline: Vec<Moment>,
    pub peaks: Option<Peaks>,
    pub is_last: bool,
}

/// Totals over images.
#[derive(Clone, Default)]
pub struct Tally {
    pub images: u64,
    pub signals: u64,
    pub handler_ns: u64,
    /// What the agents timed of their own starts.
    pub start_ns: u64,
    /// The time that threads were seen running, and the part of it in which their samples kept step with them.
    pub running_ns: u64,
    pub aliased_ns: u64,
    pub lost_samples: u64,
    pub shortfalls: BTreeSet<Shortfall>,
    pub waits_unreadable: bool,
    /// The kernel counts the time that threads are queued for a core.
    pub has_queueing: bool,
    /// The most that one process had resident of tare's shared memory.
    pub own_resident_bytes: u64,
    /// Missing unless tare has attached.
    pub outside: Option<Outside>,
}

/// What sampling from outside cost, and could not do.
#[derive(Clone, Copy, Default)]
pub struct Outside {
    /// What snapshots and stops took from the threads.
    pub interrupted_ns: u64,
    /// They have no native frames, since `perf_event_open` is forbidden, or is for time in the kernel.
    pub forbidden_samples: u64,
    pub kernel_samples: u64,
    /// Stops that the kernel did not allow.
    pub refusals: u64,
    /// Processes without a parent, which may or may not be descendants.
    pub unfollowed: u64,
}

impl std::ops::AddAssign for Outside {
    fn add_assign(&mut self, more: Self) {
        self.interrupted_ns += more.interrupted_ns;
        self.forbidden_samples += more.forbidden_samples;
        self.kernel_samples += more.kernel_samples;
        self.refusals += more.refusals;
        self.unfollowed += more.unfollowed;
    }
}
