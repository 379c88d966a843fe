//! The memory that one process shares with tare: [`Shared`], then the ring, then the counting rows.
//!
//! It starts as zeros and is touched only where it is used. The program can scribble on it, so every
//! field is an atomic integer and no reader trusts one.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::regions::Regions;
use crate::ring::{Cursors, Ring};

pub const MAX_THREADS: usize = 4096;
pub const MAX_ROWS: usize = 1 << 19;
pub const COPY_SAMPLE_BYTES: u64 = 8 << 10;
pub const MAX_RING_WORDS: usize = 1 << 21;

#[repr(C, align(4096))]
pub struct Shared {
    pub header: Header,
    pub threads: [ThreadSlot; MAX_THREADS],
    pub regions: Regions,
}

#[repr(C)]
pub struct Header {
    pub cursors: Cursors,
    /// Set by either side when recording is over for good.
    pub stopped: AtomicU32,
    pub paused: AtomicU32,
    /// A bit for each [`Shortfall`].
    pub shortfalls: AtomicU32,
    /// No thread slot past this many has been used.
    pub threads_used: AtomicU32,
    /// Threads that tare found without a timer. The next thread to be sampled gives them one.
    pub orphans: [AtomicU32; 16],
    pub signals: AtomicU64,
    pub handler_ns: AtomicU64,
    pub lost_samples: AtomicU64,
    /// What threads that have ended ran after their last sample.
    pub thread_tails_ns: AtomicU64,
    /// The process's CPU time when it exited in good order.
    pub final_cpu_ns: AtomicU64,
    pub counting: CountingTotals,
}

#[repr(C)]
pub struct CountingTotals {
    pub rows_used: AtomicU32,
    pub peak_heap_bytes: AtomicU64,
    /// Anonymous resident memory when the rows' parts of the peak were last worked out.
    pub peak_anonymous_bytes: AtomicU64,
    /// When that was, on the monotonic clock.
    pub peak_time_ns: AtomicU64,
    pub peak_file_bytes: AtomicU64,
    /// The agent's own reads, which the kernel's totals include.
    pub own_reads: AtomicU64,
    pub own_read_bytes: AtomicU64,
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
}

impl Shortfall {
    pub const ALL: [Self; 6] =
        [Self::Threads, Self::Regions, Self::RegionThreads, Self::Generators, Self::Rows, Self::Calls];
}

impl Header {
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

#[repr(C, align(64))]
pub struct ThreadSlot {
    /// Zero while the slot is free.
    pub tid: AtomicU32,
    /// Set by tare when the thread has gone without freeing its slot.
    pub gone: AtomicU32,
    /// The kernel's timer id, plus one.
    pub timer: AtomicU32,
    pub samples: AtomicU32,
    pub usual_cost_ns: AtomicU32,
    /// The thread's CPU clock at its last sample.
    pub last_cpu_ns: AtomicU64,
    /// The CPU clock before which no sample is taken, since they are costly.
    pub rest_until_ns: AtomicU64,
    /// Zero if unknown.
    pub stack_top: AtomicU64,
    pub python_state: AtomicU64,
    /// Samples to let pass before looking for the Python thread state again.
    pub python_patience: AtomicU32,
    /// Samples in a row in which the Python frames made no sense.
    pub python_failures: AtomicU32,
}

/// The counters of a stack, a file or a call site. A record says which.
#[repr(C)]
pub struct Row {
    /// Calls, or bytes allocated.
    pub amount: AtomicU64,
    pub peak_resident_bytes: AtomicU64,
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
    pub ring_words: u64,
    pub rows: u64,
}

impl Hello {
    pub fn from_bytes(bytes: [u8; size_of::<Self>()]) -> Self {
        let (words, _) = bytes.as_chunks();
        let word = |index: usize| u64::from_ne_bytes(words[index]);
        Self { token: word(0), ring_words: word(1), rows: word(2) }
    }

    /// The size of the whole mapping, unless the numbers are out of bounds.
    pub fn bytes(&self) -> Option<usize> {
        let (words, rows) = (self.ring_words as usize, self.rows as usize);
        let sane = words.is_power_of_two() && (512..=MAX_RING_WORDS).contains(&words) && rows <= MAX_ROWS;
        sane.then(|| size_of::<Shared>() + words * 8 + rows * size_of::<Row>())
    }
}

/// The parts of one mapping.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub shared: &'a Shared,
    pub ring: Ring<'a>,
    pub rows: &'a [Row],
}

impl View<'_> {
    /// # Safety
    /// `base` is page-aligned, and `hello.bytes()` bytes from it stay mapped while the view lives.
    pub unsafe fn new(base: *const u8, hello: &Hello) -> Self {
        // SAFETY: the caller vouches for the extent. All parts consist of atomic integers, which any bits
        // make valid, and start at multiples of the page size.
        unsafe {
            let shared = &*base.cast::<Shared>();
            let words = base.add(size_of::<Shared>()).cast::<AtomicU64>();
            let rows = words.add(hello.ring_words as usize).cast::<Row>();
            Self {
                shared,
                ring: Ring::new(
                    &shared.header.cursors,
                    core::slice::from_raw_parts(words, hello.ring_words as usize),
                ),
                rows: core::slice::from_raw_parts(rows, hello.rows as usize),
            }
        }
    }
}

/// Names the layout of the header and the regions, which the Python extension of another release may meet.
/// Raise it with every change to them.
pub const LAYOUT: u64 = 1;
