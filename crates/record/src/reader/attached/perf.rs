//! Has the kernel copy a thread's native stack as it runs, for a thread that must not be stopped.
//!
//! That cannot stand in for stops elsewhere: it has no Python frames, and many systems forbid it.

use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use memmap2::{MmapOptions, MmapRaw};
use tare_wire::record::Registers;

use crate::event::Place;

/// Of CPU time. It is prime, so that it keeps step with no clock.
const PERIOD_NS: u64 = 5_300_003;
const STACK_BYTES: u64 = 16 << 10;
/// The words of the first page, which holds the ring's two cursors, and those of the ring.
const PAGE_WORDS: usize = 512;
const HEAD: usize = 128;
const TAIL: usize = 129;
const RING_WORDS: usize = 32 * PAGE_WORDS;
const PERF_RECORD_SAMPLE: u32 = 9;

pub struct Perf {
    map: MmapRaw,
    _event: OwnedFd,
}

fn open(tid: u32, has_kernel_time: bool) -> Option<OwnedFd> {
    const SOFTWARE: u64 = 1;
    const TASK_CLOCK: u64 = 1;
    const USER_REGISTERS_AND_STACK: u64 = 3 << 12;
    const EXCLUDE_KERNEL: u64 = 1 << 5;
    const BP_SP_IP: u64 = 7 << 6;
    const CLOSE_ON_EXEC: u64 = 8;
    // `perf_event_attr`, as far as its third version goes.
    let mut request = [0u64; 12];
    request[..4].copy_from_slice(&[SOFTWARE | 96 << 32, TASK_CLOCK, PERIOD_NS, USER_REGISTERS_AND_STACK]);
    (request[5], request[10], request[11]) =
        (if has_kernel_time { 0 } else { EXCLUDE_KERNEL }, BP_SP_IP, STACK_BYTES);
    // SAFETY: the request has the size that it states, and a descriptor that comes back is new.
    unsafe {
        let event = libc::syscall(libc::SYS_perf_event_open, request.as_ptr(), tid, -1, -1, CLOSE_ON_EXEC);
        (event >= 0).then(|| OwnedFd::from_raw_fd(event as i32))
    }
}

impl Perf {
    /// A plain user may sample only the time outside the kernel.
    pub fn open(tid: u32) -> Option<Self> {
        let event = open(tid, true).or_else(|| open(tid, false))?;
        Some(Self {
            map: MmapOptions::new().len(8 * (PAGE_WORDS + RING_WORDS)).map_raw(&event).ok()?,
            _event: event,
        })
    }

    /// Waits for a first place, unless the thread has stopped running.
    pub fn take_soon(&mut self) -> Vec<Place> {
        const PERIODS: usize = 20;
        let mut takes = std::iter::repeat_with(|| {
            std::thread::sleep(Duration::from_nanos(PERIOD_NS));
            self.take()
        })
        .take(PERIODS);
        takes.find(|places| !places.is_empty()).unwrap_or_default()
    }

    /// The places that were copied since the last call.
    pub fn take(&mut self) -> Vec<Place> {
        // SAFETY: the mapping has this many aligned words, which the kernel changes only as atomic ones allow.
        let words: &[AtomicU64] =
            unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), self.map.len() / 8) };
        let (head, mut tail, mut places) = (words[HEAD].load(Acquire), words[TAIL].load(Relaxed), Vec::new());
        while tail < head {
            let word =
                |index: u64| words[PAGE_WORDS + (tail / 8 + index) as usize % RING_WORDS].load(Relaxed);
            // The header, the kind of registers, three of those, the room for the stack, and after that what is used of it.
            if word(0) as u32 == PERF_RECORD_SAMPLE && word(1) != 0 && word(5) != 0 {
                let used = word(6 + word(5) / 8).min(STACK_BYTES) / 8;
                let registers = Registers { bp: word(2), sp: word(3), ip: word(4) };
                places.push(Place {
                    registers,
                    stack: (6..6 + used).map(word).collect(),
                    ..Place::default()
                });
            }
            tail += (word(0) >> 48).max(8);
        }
        words[TAIL].store(head, Release);
        places
    }
}
