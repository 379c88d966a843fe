//! What the agent keeps for each thread: a timer, an alternate stack, and a slot in the shared memory.
//!
//! The signal handler finds it by the timer's value and not through thread-locals, whose base Go moves.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use tare_wire::record::Record;
use tare_wire::shared::{MAX_THREADS, Shortfall, ThreadSlot, View};

use crate::arch::syscall;
use crate::connection;
use crate::loader::real_functions;
use crate::local::{StackBounds, local};
use crate::signal_stack::SignalStack;
use crate::sys::{self, Turn};
use crate::timer::{self, Timer};

real_functions! {
    KEY_CREATE = c"pthread_key_create": fn(*mut u32, unsafe extern "C" fn(*mut c_void)) -> c_int;
    SET_SPECIFIC = c"pthread_setspecific": fn(u32, *const c_void) -> c_int;
}

/// In place of an id, for an entry that is being filled or emptied.
const RESERVED: u32 = u32::MAX;

#[repr(align(64))]
pub struct Thread {
    /// Zero while the entry is free.
    tid: AtomicU32,
    pub timer: Timer,
    pub signal_stack: SignalStack,
    /// The agent did not see it start, and so will not see it end.
    pub is_adopted: AtomicBool,
    stack: [AtomicU64; 2],
    /// The function and the argument that it is to start with.
    pub launch: [AtomicUsize; 2],
    pub sampling: Sampling,
}

/// For the signal handler alone.
pub struct Sampling {
    pub samples: AtomicU32,
    /// As its timer is set.
    pub skipped_ticks: AtomicU32,
    pub usual_cost_ns: AtomicU32,
    /// The thread's CPU clock at its last sample.
    pub last_cpu_ns: AtomicU64,
    /// The CPU clock before which no sample is taken, since they are costly.
    pub rest_until_ns: AtomicU64,
    /// The thread's page faults at its last sample.
    #[cfg(feature = "counting")]
    pub faults: AtomicU64,
    pub python_state: AtomicU64,
    /// Samples to let pass before looking for the Python thread state again.
    pub python_patience: AtomicU32,
    /// Samples in a row in which the Python frames made no sense.
    pub python_failures: AtomicU32,
}

// SAFETY: every field is an atomic, for which zero is valid and means "free" or "none".
#[unsafe(link_section = ".bss.threads")]
static THREADS: [Thread; MAX_THREADS] = unsafe { core::mem::zeroed() };
static USED: AtomicUsize = AtomicUsize::new(0);
static ADOPTING: Turn = Turn::new();
/// The key whose destructor hears of a thread's end, plus one.
static EXIT_KEY: AtomicU32 = AtomicU32::new(0);

fn used() -> &'static [Thread] {
    &THREADS[..USED.load(Acquire).min(MAX_THREADS)]
}

pub fn at(index: usize) -> Option<&'static Thread> {
    THREADS.get(index)
}

pub fn find(tid: u32) -> Option<&'static Thread> {
    used().iter().find(|thread| thread.tid() == tid)
}

/// A free entry, for a thread that is about to start.
pub fn reserve() -> Option<&'static Thread> {
    let is_claimed = |thread: &&Thread| {
        thread.tid() == 0 && thread.tid.compare_exchange(0, RESERVED, AcqRel, Relaxed).is_ok()
    };
    let Some(thread) = THREADS.iter().find(is_claimed) else {
        connection::note(Shortfall::Threads);
        return None;
    };
    USED.fetch_max(thread.index() + 1, Release);
    thread.is_adopted.store(false, Relaxed);
    thread.launch[0].store(0, Relaxed);
    thread.set_stack(StackBounds { top: 0, size: 0 });
    Some(thread)
}

impl Thread {
    pub fn tid(&self) -> u32 {
        self.tid.load(Acquire)
    }

    pub fn index(&self) -> usize {
        (core::ptr::from_ref(self).addr() - THREADS.as_ptr().addr()) / size_of::<Self>() % MAX_THREADS
    }

    pub fn slot<'a>(&self, view: &View<'a>) -> &'a ThreadSlot {
        &view.shared.threads[self.index()]
    }

    pub fn stack(&self) -> StackBounds {
        StackBounds { top: self.stack[0].load(Relaxed), size: self.stack[1].load(Relaxed) }
    }

    pub fn set_stack(&self, StackBounds { top, size }: StackBounds) {
        self.stack[0].store(top, Relaxed);
        self.stack[1].store(size, Relaxed);
    }

    /// Makes it the calling thread's, and samples that if recording is on.
    pub fn occupy(&self) {
        let tid = sys::tid();
        // A vanished thread may have had this id.
        used().iter().filter(|other| !core::ptr::eq(*other, self)).for_each(|other| other.release(tid));
        self.tid.store(tid, Release);
        self.is_adopted.store(false, Relaxed);
        self.set_stack(local().stack.get());
        if let Some(view) = connection::own_view() {
            self.show(view, tid);
            self.fit_timer();
        }
    }

    /// For the thread itself, whenever its alternate stack may have changed.
    pub fn fit_timer(&self) {
        if !self.signal_stack.provide() {
            self.stop_timer();
            connection::note(Shortfall::Threads);
        } else if !self.timer.is_running() && connection::own_view().is_some() {
            self.start_timer(self.tid());
        }
    }

    fn show(&self, view: &View, tid: u32) {
        let (sampling, slot) = (&self.sampling, self.slot(view));
        [&sampling.rest_until_ns, &sampling.python_state, &slot.python_state]
            .iter()
            .for_each(|field| field.store(0, Relaxed));
        [&sampling.samples, &sampling.usual_cost_ns, &sampling.python_patience, &sampling.python_failures]
            .iter()
            .for_each(|field| field.store(0, Relaxed));
        [&slot.is_nudged, &slot.unanswered_polls].iter().for_each(|field| field.store(0, Relaxed));
        slot.stack_top.store(self.stack().top, Relaxed);
        slot.tid.store(tid, Release);
        view.shared.header.threads_used.fetch_max(self.index() as u32 + 1, Release);
    }

    fn start_timer(&self, tid: u32) {
        self.sampling.last_cpu_ns.store(sys::clock_ns(timer::cpu_clock(tid)), Relaxed);
        self.sampling.skipped_ticks.store(0, Relaxed);
        if !self.timer.start(tid, self.index()) {
            connection::note(Shortfall::Threads);
        }
        self.show_ticking(self.timer.is_running());
    }

    pub fn stop_timer(&self) {
        self.show_ticking(false);
        self.timer.stop();
    }

    fn show_ticking(&self, is_ticking: bool) {
        connection::view()
            .into_iter()
            .for_each(|view| self.slot(view).is_ticking.store(is_ticking.into(), SeqCst));
    }

    /// Frees an entry from [`reserve`] whose thread did not start.
    pub fn cancel(&self) {
        self.tid.store(0, Release);
    }

    /// Frees it if it is still that thread's, which must be rid of its alternate stack.
    fn release(&self, tid: u32) {
        if self.tid() == tid && self.tid.compare_exchange(tid, RESERVED, AcqRel, Relaxed).is_ok() {
            self.stop_timer();
            connection::view().into_iter().for_each(|view| self.slot(view).tid.store(0, Release));
            self.cancel();
        }
    }
}

/// Has `on_exit` called when this thread ends. Before glibc 2.34 a program without threads lacks the functions.
pub fn watch_exit(on_exit: unsafe extern "C" fn(*mut c_void)) {
    let mut key = 0;
    // SAFETY: `key` is writable, the destructor stays loaded for good, and the key's value is never read.
    unsafe {
        if EXIT_KEY.load(Acquire) == 0
            && KEY_CREATE.known().is_some_and(|create| create(&mut key, on_exit) == 0)
        {
            _ = EXIT_KEY.compare_exchange(0, key + 1, AcqRel, Acquire);
        }
        if let Some((key, set)) = EXIT_KEY.load(Acquire).checked_sub(1).zip(SET_SPECIFIC.known()) {
            set(key, core::ptr::dangling());
        }
    }
}

pub fn end_current() {
    let tid = sys::tid();
    let Some(thread) = find(tid) else { return };
    if thread.timer.is_running() {
        thread.stop_timer();
        let cpu_ns = sys::clock_ns(libc::CLOCK_THREAD_CPUTIME_ID)
            .saturating_sub(thread.sampling.last_cpu_ns.load(Relaxed));
        connection::write(&Record::Tail { tid, function: thread.launch[0].load(Relaxed) as u64, cpu_ns });
    }
    if thread.signal_stack.withdraw() {
        thread.release(tid);
    } else {
        thread.is_adopted.store(true, Relaxed);
    }
}

pub fn add_current() {
    find(sys::tid()).or_else(reserve).into_iter().for_each(Thread::occupy);
}

/// Frees the entries of the threads that a fork left behind, and gives the forking thread's to the caller.
pub fn after_fork_in_child(parent_tid: u32) {
    ADOPTING.free();
    for thread in used() {
        thread.timer.forget();
        thread.tid.store(if thread.tid() == parent_tid { sys::tid() } else { 0 }, Release);
    }
}

/// Adds every thread that is already running. `buffer` is for the list.
pub fn add_existing(view: &View, buffer: &mut [u8]) {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let Some((_turn, folder)) = ADOPTING.take().zip(sys::open(c"/proc/self/task")) else { return };
    release_vanished();
    // SAFETY: the buffer is writable for its length.
    let read = |buffer: &mut [u8]| unsafe {
        syscall(libc::SYS_getdents64, [folder.0, buffer.as_mut_ptr() as usize, buffer.len()])
    };
    while let filled @ 1.. = read(buffer) {
        let mut entries = buffer.get(..filled as usize).unwrap_or_default();
        while let Some(&[low, high]) = entries.get(LENGTH_AT..LENGTH_AT + 2) {
            let Some(entry) = entries.split_off(..usize::from(u16::from_ne_bytes([low, high]))) else {
                return;
            };
            entry.get(NAME_AT..).and_then(sys::number).into_iter().for_each(|tid| adopt(view, tid as u32));
        }
    }
}

/// Adds the threads that tare found unsampled, such as those that libc starts for itself.
pub fn adopt_orphans(view: &View) {
    let orphans = &view.shared.header.orphans;
    if orphans.iter().any(|orphan| orphan.load(Relaxed) != 0)
        && let Some(_turn) = ADOPTING.take()
    {
        release_vanished();
        orphans.iter().for_each(|orphan| adopt(view, orphan.swap(0, Relaxed)));
    }
}

fn release_vanished() {
    for thread in used().iter().filter(|thread| thread.is_adopted.load(Relaxed)) {
        let tid = thread.tid();
        if tid != 0 && tid != RESERVED && sys::clock_ns(timer::cpu_clock(tid)) == 0 {
            thread.release(tid);
        }
    }
}

/// Its first tick gives the thread an alternate stack, which only a thread itself can install.
fn adopt(view: &View, tid: u32) {
    // A reserved entry may be about to become this thread's.
    let known = used().iter().find(|thread| [tid, RESERVED].contains(&thread.tid()));
    let thread = match known {
        _ if tid == 0 || tid == RESERVED => return,
        // It is known from an earlier recording.
        Some(thread)
            if thread.tid() == tid
                && thread.slot(view).tid.load(Relaxed) == 0
                && !thread.timer.is_running() =>
        {
            thread
        }
        Some(_) => return,
        None => {
            let Some(thread) = reserve() else { return };
            thread.is_adopted.store(true, Relaxed);
            thread.tid.store(tid, Release);
            thread
        }
    };
    thread.show(view, tid);
    thread.start_timer(tid);
}

pub fn stop_timers() {
    used().iter().for_each(Thread::stop_timer);
}
