//! The file that one process shares with tare. [`Hello::plan`] gives its parts.
//!
//! It starts as zeros and is touched only where it is used. The program can scribble on it, so every
//! field is an atomic integer and no reader trusts one.

use core::mem::offset_of;
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::durations::Durations;
use crate::ledger::{MAX_SLOTS, Slot};
use crate::regions::{Lane, MAX_LANES, Node, Regions};
use crate::ring::{Cursors, Ring};

pub const MAX_THREADS: usize = 4096;
pub const MAX_ROWS: usize = 1 << 19;
/// Once a run for leaks alone has used so many, its stacks are shortened, so that it can go on for days.
pub const MANY_ROWS: usize = 1 << 15;
/// Likewise in any run, once its call tree has about so many nodes, since tare must hold them all.
pub const MANY_NODES: u32 = 400_000;
pub const COPY_SAMPLE_BYTES: u64 = 8 << 10;
pub const MAX_RING_WORDS: usize = 1 << 21;
pub const MAX_NAMES_BYTES: usize = 1 << 22;
/// Only a counting process has this second ring, and touches it only while the first is full.
pub const SPILL_WORDS: usize = 1 << 22;
const OPENING_WORDS: usize = 256;

#[repr(C, align(4096))]
pub struct Shared {
    pub regions: Regions,
    pub header: Header,
    pub threads: [ThreadSlot; MAX_THREADS],
}

#[repr(C)]
pub struct Header {
    pub cursors: Cursors,
    pub spill_cursors: Cursors,
    /// Set by either side when recording is over for good.
    pub stopped: AtomicU32,
    pub paused: AtomicU32,
    /// A bit for each [`Shortfall`].
    pub shortfalls: AtomicU32,
    /// How many ticks a thread may pass over between two samples, once it has had many. tare raises it as the run grows.
    pub skipped_ticks: AtomicU32,
    /// No thread slot past this many has been used.
    pub threads_used: AtomicU32,
    /// Threads that tare found without a timer. The next thread to be sampled gives them one.
    pub orphans: [AtomicU32; 16],
    pub signals: AtomicU64,
    pub handler_ns: AtomicU64,
    /// The CPU time that the agent took to start.
    pub start_ns: AtomicU32,
    pub lost_samples: AtomicU64,
    /// The process's CPU time when it exited in good order.
    pub final_cpu_ns: AtomicU64,
    pub counting: CountingTotals,
    /// Those in which samples go on into a greenlet's parents, as tare has found them.
    pub nesting_threads: [AtomicU64; 16],
    /// What is worth looking for in a sample, for its request.
    pub guide: [AtomicU64; 3],
    opening_cursors: Cursors,
    opening_words: [AtomicU64; OPENING_WORDS],
}

#[repr(C)]
pub struct CountingTotals {
    pub rows_used: AtomicU32,
    pub slots_used: AtomicU32,
    /// An estimate for the tree of all the rows' stacks.
    pub nodes_used: AtomicU32,
    /// The ledger's clock, which tare keeps so that a hook needs to read none.
    pub now: AtomicU32,
    /// One more than that clock at the last fork.
    pub last_fork: AtomicU32,
    /// Anonymous resident memory at the last peak that the agent caught.
    pub peak_pages: AtomicU32,
    /// The interpreter has begun to free all its objects.
    pub is_shutting_down: AtomicU32,
    /// The most times that the distance between samples of small blocks was doubled.
    pub sample_doublings: AtomicU32,
    pub heap_bytes: AtomicU64,
    pub peak_heap_bytes: AtomicU64,
    /// The anonymous memory of the agent's tables.
    pub own_bytes: AtomicU64,
    pub peak_file_bytes: AtomicU64,
    /// The agent's own reads, which the kernel's totals include.
    pub own_reads: AtomicU64,
    pub own_read_bytes: AtomicU64,
}

impl CountingTotals {
    pub fn note_own_read(&self, bytes: usize) {
        self.own_reads.fetch_add(1, Relaxed);
        self.own_read_bytes.fetch_add(bytes as u64, Relaxed);
    }
}

/// Something that the agent could not do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortfall {
    Threads,
    Regions,
    RegionThreads,
    Generators,
    Rows,
    Calls,
    /// tare did not empty the rings in time.
    Behind,
    /// The agent could not map memory to count in.
    Room,
    /// The process installed a seccomp filter, or took the timers' signal.
    Withdrawn,
    /// A forked child could not reach tare.
    Child,
    /// The kernel refuses the call by which the agent reads memory.
    Unreadable,
    /// The agent gave up a piece of its own work.
    Fault,
    /// Counts went to shortened stacks.
    Depth,
    /// CPython's JIT ran some code, whose frames then give stale lines.
    Jit,
    /// Some requests or statements were not counted.
    Requests,
}

impl Shortfall {
    pub const ALL: [Self; 15] = [
        Self::Threads,
        Self::Regions,
        Self::RegionThreads,
        Self::Generators,
        Self::Rows,
        Self::Calls,
        Self::Behind,
        Self::Room,
        Self::Withdrawn,
        Self::Child,
        Self::Unreadable,
        Self::Fault,
        Self::Depth,
        Self::Jit,
        Self::Requests,
    ];

    /// Whether it leaves counts too low by an unknown amount, in places that cannot be told.
    pub fn spoils_counts(self) -> bool {
        matches!(self, Self::Rows | Self::Behind | Self::Room | Self::Unreadable | Self::Fault)
    }
}

impl Header {
    /// A small ring for the records that come before any in the large one. A brief process so touches only one page.
    pub fn opening(&self) -> Ring<'_> {
        Ring::new(&self.opening_cursors, &self.opening_words)
    }

    pub fn note(&self, shortfall: Shortfall) {
        self.shortfalls.fetch_or(1 << shortfall as u32, Relaxed);
    }

    pub fn has(&self, shortfall: Shortfall) -> bool {
        self.shortfalls.load(Relaxed) & (1 << shortfall as u32) != 0
    }

    #[inline]
    pub fn is_measuring(&self) -> bool {
        self.stopped.load(Relaxed) | self.paused.load(Relaxed) == 0
    }
}

impl Shared {
    pub fn used_threads(&self) -> &[ThreadSlot] {
        &self.threads[..MAX_THREADS.min(self.header.threads_used.load(Relaxed) as usize)]
    }
}

/// What tare needs to look at a thread from outside.
#[repr(C)]
pub struct ThreadSlot {
    /// Zero while the slot is free.
    pub tid: AtomicU32,
    /// One while its timer runs, so that it has room for the agent's signal.
    pub is_ticking: AtomicU8,
    /// One while tare wants it sampled on its nudges, and not on ticks.
    pub is_nudged: AtomicU8,
    /// The polls that have seen it running since the last nudge arrived.
    pub unanswered_polls: AtomicU8,
    /// Zero if unknown.
    pub stack_top: AtomicU64,
    pub python_state: AtomicU64,
}

/// The counters of a stack, a file or a call site. A record says which.
#[repr(C)]
pub struct Row {
    /// Calls, or bytes allocated.
    pub amount: AtomicU64,
    pub copied_bytes: AtomicU64,
    /// Samples of small copies, each of which stands for [`COPY_SAMPLE_BYTES`] more.
    pub copy_samples: AtomicU64,
    pub reads: AtomicU64,
    pub writes: AtomicU64,
    pub seeks: AtomicU64,
    pub read_bytes: AtomicU64,
    pub written_bytes: AtomicU64,
}

/// The message that goes to tare together with the memory's file descriptor.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Hello {
    pub token: u64,
    pub name_bytes: u64,
    pub ring_words: u64,
    /// Zero unless the process counts.
    pub rows: u64,
    /// The anonymous memory that a forked child starts with, all of which it shares with its parent.
    pub inherited_bytes: u64,
}

/// Where each part of the file starts, on a page, after the regions' names. The agent maps those from `lanes` on piece by
/// piece, as it needs them.
///
/// The header lies near the top of the first mapping, and so mostly under a page table that the libraries above have already.
#[derive(Clone, Copy)]
pub struct Plan {
    pub ring: usize,
    pub shared: usize,
    pub lanes: usize,
    pub rows: usize,
    pub slots: usize,
    pub spill: usize,
    pub end: usize,
}

impl Hello {
    pub fn from_bytes(bytes: [u8; size_of::<Self>()]) -> Self {
        let (words, _) = bytes.as_chunks();
        let word = |index: usize| u64::from_ne_bytes(words[index]);
        Self {
            token: word(0),
            name_bytes: word(1),
            ring_words: word(2),
            rows: word(3),
            inherited_bytes: word(4),
        }
    }

    /// `None` if the numbers are out of bounds.
    pub fn plan(&self) -> Option<Plan> {
        let [name_bytes, words, row_count] =
            [self.name_bytes, self.ring_words, self.rows].map(|size| size as usize);
        let fits = |size: usize, most| size.is_power_of_two() && (4096..=most).contains(&size);
        if !fits(name_bytes, MAX_NAMES_BYTES)
            || !fits(words, MAX_RING_WORDS)
            || ![0, MAX_ROWS].contains(&row_count)
        {
            return None;
        }
        let shared = name_bytes + 8 * words;
        let lanes = shared + size_of::<Shared>();
        let rows = lanes + MAX_LANES * size_of::<Lane>();
        let slots = rows + row_count * size_of::<Row>();
        let spill = slots + if row_count > 0 { MAX_SLOTS * size_of::<Slot>() } else { 0 };
        Some(Plan {
            ring: name_bytes,
            shared,
            lanes,
            rows,
            slots,
            spill,
            end: spill + if row_count > 0 { 8 * SPILL_WORDS } else { 0 },
        })
    }
}

/// The parts before [`Plan::lanes`], which both sides always have mapped.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub shared: &'a Shared,
    pub names: &'a [AtomicU8],
    pub ring: Ring<'a>,
}

impl View<'_> {
    /// # Safety
    /// `base` is page-aligned, and `plan.lanes` bytes from it stay mapped while the view lives.
    pub unsafe fn new(base: *const u8, plan: &Plan) -> Self {
        // SAFETY: the caller vouches for the extent. All parts consist of atomic integers, which any bits
        // make valid, and start at multiples of the page size.
        unsafe {
            let shared = &*base.add(plan.shared).cast::<Shared>();
            let words =
                core::slice::from_raw_parts(base.add(plan.ring).cast(), (plan.shared - plan.ring) / 8);
            Self {
                shared,
                names: core::slice::from_raw_parts(base.cast(), plan.ring),
                ring: Ring::new(&shared.header.cursors, words),
            }
        }
    }
}

/// Names the layout of all that the Python extension touches, since it may meet the agent of another release.
pub const LAYOUT: u64 = {
    let facts = [
        size_of::<Shared>(),
        size_of::<Header>(),
        size_of::<Node>(),
        size_of::<Lane>(),
        offset_of!(Header, stopped),
        offset_of!(Header, shortfalls),
        offset_of!(Shared, header),
        offset_of!(Regions, python_probe_ns),
        offset_of!(Regions, generators),
        offset_of!(Regions, nodes),
        offset_of!(Regions, durations),
        size_of::<Durations>(),
        offset_of!(Node, histogram),
        offset_of!(Lane, python_current),
        offset_of!(Lane, generator_chain),
        Shortfall::Generators as usize,
    ];
    let (mut hash, mut index) = (0, 0);
    while index < facts.len() {
        hash = crate::mix(hash, facts[index] as u64);
        index += 1;
    }
    hash
};
