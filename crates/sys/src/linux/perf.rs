//! Timers on another thread's own CPU time, by `perf_event_open`. They go off in an interrupt, of which the thread and its
//! system calls know nothing.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::{self as kernel, perf_event_attr, perf_event_mmap_page};
use perf_event_open_sys::{ioctls, perf_event_open};

use super::pages::page_bytes;
use crate::Snapshot;
use crate::arch::{self, PERF_REGISTERS};

/// The kernel's shortest period, and one that leaves a system call most of its time: a timer that may not sample the
/// kernel goes off there again and again.
const PROMPT_NS: u64 = 10_000;
const PROMPT_OUTSIDE_KERNEL_NS: u64 = 30_000;
/// The most that a sample can take, and what it takes once locked memory gets scarce. A plain user has about 8 MiB.
const SAMPLE_BYTES: [usize; 2] = [64 << 10, 16 << 10];
const AMPLE_BYTES: usize = 4 << 20;
const PERIODIC_SAMPLES: usize = 4;
/// For the header and the registers.
const SAMPLE_HEAD_BYTES: usize = 128;

static LOCKED_BYTES: AtomicUsize = AtomicUsize::new(0);

fn task_clock(period_ns: u64) -> perf_event_attr {
    let mut request = perf_event_attr {
        type_: kernel::PERF_TYPE_SOFTWARE,
        size: size_of::<perf_event_attr>() as u32,
        config: kernel::PERF_COUNT_SW_TASK_CLOCK.into(),
        ..Default::default()
    };
    request.sample_period = period_ns;
    request
}

struct Event(OwnedFd);

impl Event {
    fn open(mut request: perf_event_attr, tid: u32) -> io::Result<Self> {
        // SAFETY: the request has the size that it states, and a descriptor that comes back is new.
        unsafe {
            match perf_event_open(&mut request, tid as i32, -1, -1, kernel::PERF_FLAG_FD_CLOEXEC.into()) {
                ..0 => Err(io::Error::last_os_error()),
                event => Ok(Self(OwnedFd::from_raw_fd(event))),
            }
        }
    }

    /// To go off once more.
    fn arm(&self) {
        // SAFETY: the request takes a number.
        unsafe { ioctls::REFRESH(self.0.as_raw_fd(), 1) };
    }
}

/// Sends a thread a signal while it runs its own code, and never in a system call.
pub struct Alarm(Event);

impl Alarm {
    /// Kernels before 5.13 refuse, since they would carry it over into the next program.
    pub fn open(tid: u32, signal: i32, delay_ns: u64) -> Option<Self> {
        const F_SETSIG: i32 = 10;
        const F_SETOWN_EX: i32 = 15;
        const F_OWNER_TID: i32 = 0;
        let mut request = task_clock(delay_ns);
        request.set_disabled(1);
        request.set_exclude_kernel(1);
        request.set_remove_on_exec(1);
        let (event, owner) = (Event::open(request, tid).ok()?, [F_OWNER_TID, tid as i32]);
        // SAFETY: `owner` is an `f_owner_ex`, and the other requests take a number.
        let is_aimed = unsafe {
            libc::fcntl(event.0.as_raw_fd(), F_SETOWN_EX, owner.as_ptr()) == 0
                && libc::fcntl(event.0.as_raw_fd(), F_SETSIG, signal) == 0
                && libc::fcntl(event.0.as_raw_fd(), libc::F_SETFL, libc::O_ASYNC) == 0
        };
        is_aimed.then_some(Self(event))
    }

    /// For one signal.
    pub fn arm(&self) {
        self.0.arm();
    }

    pub fn disarm(&self) {
        // SAFETY: the request takes a number.
        unsafe { ioctls::DISABLE(self.0.0.as_raw_fd(), 0) };
    }
}

/// Has the kernel take snapshots of a thread as it runs.
pub struct StackSampler {
    ring: MmapRaw,
    event: Event,
    /// A plain user may sample only the time outside the kernel.
    pub has_kernel_time: bool,
}

impl StackSampler {
    /// Takes one snapshot soon after each [`arm`](Self::arm).
    pub fn on_demand(tid: u32) -> io::Result<Self> {
        Self::open(tid, 1, |has_kernel_time| {
            let mut request = task_clock(if has_kernel_time { PROMPT_NS } else { PROMPT_OUTSIDE_KERNEL_NS });
            request.set_disabled(1);
            request
        })
    }

    pub fn periodic(tid: u32, period_ns: u64) -> io::Result<Self> {
        Self::open(tid, PERIODIC_SAMPLES, |_| task_clock(period_ns))
    }

    fn open(tid: u32, samples: usize, timer: impl Fn(bool) -> perf_event_attr) -> io::Result<Self> {
        let open = |has_kernel_time: bool, sample_bytes: usize| {
            let mut request = timer(has_kernel_time);
            request.set_exclude_kernel(u64::from(!has_kernel_time));
            request.sample_type = (kernel::PERF_SAMPLE_REGS_USER | kernel::PERF_SAMPLE_STACK_USER).into();
            request.sample_regs_user = PERF_REGISTERS;
            request.sample_stack_user = (sample_bytes - SAMPLE_HEAD_BYTES) as u32;
            let (event, page) = (Event::open(request, tid)?, page_bytes() as usize);
            let ring = MmapOptions::new().len(page + (samples * sample_bytes).max(page)).map_raw(&event.0)?;
            LOCKED_BYTES.fetch_add(ring.len(), Relaxed);
            Ok(Self { ring, event, has_kernel_time })
        };
        let bytes = SAMPLE_BYTES[usize::from(LOCKED_BYTES.load(Relaxed) > AMPLE_BYTES)];
        open(true, bytes).or_else(|_: io::Error| open(false, bytes)).or_else(|_| open(false, SAMPLE_BYTES[1]))
    }

    /// Only once the last snapshot has been taken out.
    pub fn arm(&self) {
        self.event.arm();
    }

    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping has this many aligned words, which the kernel changes only as atomic ones allow.
        unsafe { std::slice::from_raw_parts(self.ring.as_ptr().cast(), self.ring.len() / 8) }
    }

    fn cursors(&self) -> (&AtomicU64, &AtomicU64) {
        let head = &self.words()[std::mem::offset_of!(perf_event_mmap_page, data_head) / 8];
        (head, &self.words()[std::mem::offset_of!(perf_event_mmap_page, data_tail) / 8])
    }

    pub fn has_snapshot(&self) -> bool {
        let (head, tail) = self.cursors();
        head.load(Relaxed) != tail.load(Relaxed)
    }

    /// Whether a periodic one that gave this many at once may have had no room for more.
    pub fn was_full(snapshots: usize) -> bool {
        snapshots >= PERIODIC_SAMPLES - 1
    }

    /// Those since the last call, oldest first. `stack_top` is zero if it is unknown.
    pub fn take(&mut self, stack_top: u64) -> Vec<Snapshot> {
        const ROOM: u64 = 2 + PERF_REGISTERS.count_ones() as u64;
        let ((head, tail), ring) = (self.cursors(), &self.words()[page_bytes() as usize / 8..]);
        let (end, mut at, mut snapshots) = (head.load(Acquire), tail.load(Relaxed), Vec::new());
        while at < end {
            let word = |index: u64| ring[(at / 8 + index) as usize & (ring.len() - 1)].load(Relaxed);
            // The header, the kind of registers, those, the room for the stack, the stack, and how much of it is used.
            if word(0) as u32 == kernel::PERF_RECORD_SAMPLE
                && word(1) == kernel::PERF_SAMPLE_REGS_ABI_64.into()
                && word(ROOM) != 0
            {
                let used = word(ROOM + 1 + word(ROOM) / 8).min(word(ROOM)) / 8;
                let mut snapshot =
                    arch::from_perf(std::array::from_fn(|index| word(2 + index as u64)), Vec::new());
                let depth =
                    stack_top.checked_sub(snapshot.registers.sp).map_or(used, |bytes| used.min(bytes / 8));
                snapshot.stack = (ROOM + 1..ROOM + 1 + depth).map(word).collect();
                snapshots.push(snapshot);
            }
            at += (word(0) >> 48).max(8);
        }
        tail.store(end, Release);
        snapshots
    }
}

impl Drop for StackSampler {
    fn drop(&mut self) {
        LOCKED_BYTES.fetch_sub(self.ring.len(), Relaxed);
    }
}
