//! Marks the stages of a program, so that `tare run` reports on each even after inlining.
//!
//! ```
//! fn blur(rows: &mut [Vec<f32>]) {
//!     tare_probe::region!("blur");
//!     let stage = tare_probe::current();
//!     std::thread::scope(|scope| {
//!         for row in rows {
//!             scope.spawn(move || {
//!                 let _adopted = stage.adopt();
//!                 row.iter_mut().for_each(brighten);
//!             });
//!         }
//!     });
//! }
//!
//! fn brighten(pixel: &mut f32) {
//!     // Too small for a probe: its time goes to `blur`.
//!     tare_probe::region!("brighten", no_profiling);
//!     *pixel *= 2.0;
//! }
//!
//! let mut image = vec![vec![1.0; 4]; 2];
//! blur(&mut image);
//! assert_eq!(image[1][3], 2.0);
//! ```
//!
//! A probe reads no clock: it stores an id that tare samples from outside. Without tare it is one branch.

mod agent;

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{compiler_fence, AtomicU64};

use agent::Lane;

/// The C and C++ counterpart of this crate, as `tare header` prints it.
pub const C_HEADER: &str = include_str!("../include/tare.h");

/// Opens a region that lasts to the end of the scope. The name must be a constant.
///
/// `region!("name", no_profiling)` emits no code at all, and the stage is billed to the region around it.
/// A region belongs to its thread, so a future that holds one across an `.await` is not `Send`.
#[macro_export]
macro_rules! region {
    ($name:expr $(,)?) => {
        let _region = {
            static SITE: $crate::Site = $crate::Site::new($name);
            SITE.enter()
        };
    };
    ($name:expr, no_profiling $(,)?) => {
        const _: &str = $name;
    };
}

/// One use of [`region!`].
#[doc(hidden)]
pub struct Site {
    name: &'static str,
    /// The agent's answers for four parents: one more than the parent in the high half, the answer in the low.
    known: [AtomicU64; 4],
}

impl Site {
    pub const fn new(name: &'static str) -> Self {
        Self { name, known: [AtomicU64::new(0), AtomicU64::new(0), AtomicU64::new(0), AtomicU64::new(0)] }
    }

    #[inline(always)]
    pub fn enter(&self) -> Guard {
        let Some(lane) = Lane::of_this_thread() else { return Guard::IDLE };
        let outer = lane.current().load(Relaxed);
        let cell = &self.known[outer as usize % 4];
        let known = cell.load(Relaxed);
        let answer = if (known >> 32) as u32 == outer.wrapping_add(1) {
            known as u32
        } else {
            agent::ask_for_region(outer, self.name, cell)
        };
        lane.count_entry(answer >> 16);
        Guard::open(lane, outer, answer & 0xffff)
    }
}

/// Keeps a region open until it is dropped.
#[must_use = "the region ends when this is dropped"]
pub struct Guard {
    lane: Option<Lane>,
    outer: u32,
}

impl Guard {
    const IDLE: Self = Self { lane: None, outer: 0 };

    #[inline(always)]
    fn open(lane: Lane, outer: u32, id: u32) -> Self {
        lane.current().store(id, Relaxed);
        // The fences keep the stage's work between the two stores.
        compiler_fence(SeqCst);
        Self { lane: Some(lane), outer }
    }
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(lane) = self.lane {
            compiler_fence(SeqCst);
            lane.current().store(self.outer, Relaxed);
        }
    }
}

/// A region that worker threads can adopt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region(u32);

/// The region that this thread is in.
#[inline]
pub fn current() -> Region {
    Region(Lane::of_this_thread().map_or(0, |lane| lane.current().load(Relaxed)))
}

impl Region {
    /// Puts this thread in the region, without counting an entry.
    #[inline]
    pub fn adopt(self) -> Guard {
        Lane::of_this_thread()
            .map_or(Guard::IDLE, |lane| Guard::open(lane, lane.current().load(Relaxed), self.0))
    }
}

/// Times `entries` probes that write to a private lane, which is how tare knows what its own probe costs.
#[doc(hidden)]
pub fn time_probes(entries: u32) -> std::time::Duration {
    let site = Site::new("");
    site.known[0].store(1 << 32 | 1 << 16 | 1, Relaxed);
    let memory = [AtomicU64::new(0), AtomicU64::new(0), AtomicU64::new(0), AtomicU64::new(0)];
    let real = agent::LANE.with(|lane| Cell::replace(lane, memory.as_ptr() as usize));
    let start = std::time::Instant::now();
    for _ in 0..entries {
        drop(site.enter());
    }
    let elapsed = start.elapsed();
    agent::LANE.with(|lane| lane.set(real));
    elapsed
}
