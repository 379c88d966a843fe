//! Follows the threads of one process, and reads the stacks of those that wait.

mod blockers;
mod dormant;
mod place;
mod thread;
mod watch;

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use tare_core::model::{Cost, LabelId, Metric};
use tare_sys::memory::{Live, Still};
use tare_sys::sched::Mark;
use tare_sys::{limits, proc};
use tare_wire::python::Interpreter;
use tare_wire::shared::Shared;

use self::blockers::Blockers;
pub use self::blockers::polled;
use self::dormant::Dormant;
pub use self::place::Blocked;
use self::place::{python_frames, read_place};
use self::thread::{GilBill, Lead, Thread};
pub use self::watch::BlockedCall;
use self::watch::{State, ThreadWatch};
use super::Labels;
use super::requests::Tags;
use crate::clock::Clock;
use crate::event::{ImageEvent, Sample, Stack, Track};
use crate::source::KnownCode;

/// Every wake-up is queued for some microseconds, so outside regions those are gathered up to this much.
const LEAST_QUEUED_NS: u64 = 2_000_000;
/// The end of a wait is sent late, since it may yet turn out to have been spent in the queue.
const HELD_BACK_NS: u64 = 250_000_000;
/// A thread that has given up its slot may take long to be gone, and meanwhile passes for one that the agent missed.
const LONGEST_ENDING_NS: u64 = 2_000_000_000;

/// A program may change its affinity.
const CORES_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct Waits {
    pid: u32,
    clock: Clock,
    pub python: Option<Interpreter>,
    /// Whether some thread's stack could not be read.
    pub was_denied: bool,
    pub has_queueing: bool,
    /// Whether the process's thread ids mean the same to tare, which they do not in another PID namespace.
    pub shares_ids: bool,
    dormant: Dormant,
    blockers: Blockers,
    /// Some thread has ended and still has its slot.
    has_gone_threads: bool,
    threads: FxHashMap<u32, Thread>,
    /// The threads that had no slot yet when the polls began: their counters, and that moment.
    elders: FxHashMap<u32, ([u64; 3], u64)>,
    gil_bill: GilBill,
    /// When the process's cores are to be read again.
    cores_due_ns: u64,
    /// They are reported one poll late, after their last entries.
    ended: Vec<u32>,
    /// When each of the threads that ended lately did.
    ending: FxHashMap<u32, u64>,
    pub code: KnownCode,
    round: u64,
    /// Of the polls since the last break.
    first_poll_ns: u64,
    last_poll_ns: Option<u64>,
    /// A moment at which the process had not begun to exit: the poll before the last that found it so.
    running_ns: u64,
}

/// A thread as its source knows it. Addresses are zero if unknown.
pub struct Listed {
    pub tid: u32,
    /// What it is called in its own PID namespace.
    pub inner_id: u32,
    /// Its place in the source's list.
    pub slot: usize,
    pub stack_top: u64,
    pub python_state: u64,
}

/// One poll of one thread.
pub struct Observation {
    pub tid: u32,
    pub slot: usize,
    pub is_running: bool,
    pub has_moved: bool,
    /// It has not been seen to wait anywhere else.
    pub is_first_wait: bool,
    pub is_gil: bool,
    /// Its process has waited for connections.
    pub is_in_server: bool,
    /// The only descriptor that it waits for, unless that listens. It is given once in a wait.
    pub descriptor: Option<i32>,
    /// Where the kernel keeps them.
    pub counters: Option<Mark>,
    /// The id that Python knows it by, and the state in which it last ran Python code, or zero.
    pub inner_id: u32,
    pub python_state: u64,
}

impl Waits {
    pub fn new(pid: u32, clock: Clock) -> Self {
        Self { pid, clock, ..Self::default() }
    }

    /// Reads the next poll's counters ahead of it. The reader takes a core, so by its turn a thread that was running may be queued.
    pub fn read_early(&mut self, since: &Range<u64>) {
        let lively = self.threads.values_mut().filter(|thread| !thread.is_dormant(since.start));
        lively.for_each(|thread| thread.watch.read_early(since.end));
    }

    /// Polls every thread, and bills the time since the last poll to those that wait.
    ///
    /// `on_running` is called the moment that a thread is found running, with its counters from just before. Any later, brief bursts would
    /// be over, and their time would go to the long ones.
    pub fn poll(
        &mut self,
        listed: &[Listed],
        has_exited: bool,
        since: &Range<u64>,
        labels: &Labels,
        mut on_running: impl FnMut(u32, Option<Mark>, &mut KnownCode, &mut dyn FnMut(ImageEvent)),
        send: &mut impl FnMut(ImageEvent),
    ) -> Vec<Observation> {
        self.round += 1;
        // There are no polls before an exec or an attach, nor while a recording is paused.
        let is_unbroken = self.last_poll_ns.replace(since.end) == Some(since.start);
        let mut gil_waiters = 0;
        self.ended.drain(..).for_each(|tid| send(ImageEvent::ThreadEnded { tid }));
        let mut observations = Vec::with_capacity(self.threads.len());
        let is_dormant = |thread: &Thread| thread.is_dormant(since.start);
        let others = || self.threads.values().filter(|thread| !is_dormant(thread));
        let (count, others_ns) = (self.threads.len() - others().count(), || {
            others().map(|thread| Some(thread.watch.counters()?[0])).sum()
        });
        let have_slept_on = self.dormant.have_slept_on(self.pid, count, others_ns) && is_unbroken;
        for &Listed { tid, inner_id, slot, stack_top, python_state } in listed {
            if self.ending.get(&tid).is_some_and(|&end_ns| since.end < end_ns + LONGEST_ENDING_NS) {
                continue;
            }
            let thread = self.threads.entry(tid).or_insert_with(|| {
                let mut watch = ThreadWatch::open(self.pid, tid);
                // Any other has started since the polls began.
                let (counters, time_ns) = self.elders.remove(&tid).unwrap_or(([0; 3], since.start));
                watch.count_from(counters, time_ns);
                self.shares_ids |= tid == self.pid && !watch.is_missing();
                Thread::new(watch, since.start, self.first_poll_ns)
            });
            if !is_unbroken {
                thread.watch.skip_queueing();
                thread.queued_until_ns = since.end;
            }
            thread.last_round = self.round;
            let is_gone = self.shares_ids && thread.watch.is_missing();
            let state = match () {
                _ if is_gone => State::Gone,
                _ if have_slept_on && is_dormant(thread) => thread.watch.sleep_on(since.end),
                _ => thread.watch.poll(self.clock),
            };
            let counters = thread.watch.last_counters();
            if matches!(state, State::Running | State::Unknown) {
                on_running(tid, counters, &mut self.code, send);
            }
            self.has_queueing |= thread.watch.has_counters();
            if thread.note_queueing(&mut self.gil_bill) >= LEAST_QUEUED_NS || labels.contains_key(&tid) {
                thread.flush_queued(tid, send);
            }
            match state {
                State::Parked { call } => {
                    let was_running = thread.waited.end < since.start;
                    thread.lead = Lead::Billed(if was_running { since.end - since.start } else { 0 });
                    thread.flush(tid, send);
                    thread.waits = thread.waits.saturating_add(1);
                    let futex = call.and_then(|call| call.futex());
                    thread.is_gil =
                        self.python.zip(futex).is_some_and(|(python, futex)| python.is_gil(futex));
                    let python = |memory: &mut Still| {
                        let state = (&mut thread.python_state, inner_id, !thread.is_gil);
                        python_frames(memory, self.python?, &mut self.code, state, send)
                    };
                    let place = call.and_then(|call| read_place(self.pid, stack_top, call, python));
                    self.was_denied |= place.is_none() && Live(self.pid).is_denied();
                    thread.unexplained = call.filter(|_| !thread.is_gil);
                    thread.blocked = thread.unexplained.map(|call| Blocked::new(call, place.as_deref()));
                    send(ImageEvent::Parked { tid, place });
                    (thread.labels, thread.waited) =
                        (labels.get(&tid).cloned().unwrap_or_default(), since.clone());
                    (thread.surely_waited_ns, thread.tags) = (since.end, Tags::default());
                }
                State::StillParked => {
                    if thread.waited.end != since.start {
                        thread.flush(tid, send);
                        thread.waited = since.clone();
                    }
                    thread.waited.start += thread.lead.repay(since.end - since.start);
                    thread.waited.end = since.end;
                }
                State::Running | State::Gone | State::Unknown => {
                    thread.flush(tid, send);
                    thread.unexplained = None;
                }
            }
            let mut descriptor = None;
            if let Some(call) = thread.unexplained
                && let Some(on) = self.blockers.of(self.pid, &call, since.end)
            {
                (thread.unexplained, descriptor) = (None, blockers::only_descriptor(self.pid, &call, on));
                send(ImageEvent::Blocked { track: Track::Thread(tid), stack: Stack::Parked, on });
            }
            if state != State::Gone {
                let is_running = matches!(state, State::Running | State::Unknown);
                thread.alive_ns = since.end;
                self.running_ns = if has_exited { self.running_ns } else { since.start };
                gil_waiters += u64::from(thread.is_gil && !is_running);
                observations.push(Observation {
                    tid,
                    slot,
                    is_running,
                    has_moved: matches!(state, State::Parked { .. }),
                    is_first_wait: thread.waits == 1,
                    is_gil: thread.is_gil && !is_running,
                    is_in_server: self.blockers.has_listened,
                    descriptor,
                    counters,
                    inner_id,
                    python_state: if python_state == 0 { thread.python_state } else { python_state },
                });
            }
        }
        for (tid, mut thread) in self.threads.extract_if(|_, thread| thread.last_round != self.round) {
            thread.end(tid, send);
            self.ended.push(tid);
            self.ending.insert(tid, since.end);
        }
        if !is_unbroken {
            self.first_poll_ns = since.end;
            let unknown = proc::threads(self.pid).filter(|tid| !self.threads.contains_key(tid));
            let reading = |tid| Some((tid, (ThreadWatch::open(self.pid, tid).counters()?, since.end)));
            self.elders = unknown.filter_map(reading).collect();
        }
        if self.round.is_multiple_of(256) {
            self.ending.retain(|_, end_ns| since.end < *end_ns + LONGEST_ENDING_NS);
        }
        self.has_gone_threads = observations.len() < self.threads.len();
        if gil_waiters > 0 && since.end >= self.cores_due_ns {
            self.cores_due_ns = since.end + CORES_NS;
            limits::cores(self.pid).into_iter().for_each(|cores| send(ImageEvent::Cores(cores)));
        }
        let held_ns = self.gil_bill.settle(gil_waiters * (since.end - since.start));
        if held_ns > 0 {
            self.gil_held(since, held_ns, &observations).into_iter().for_each(send);
        }
        observations
    }

    /// Between two holders, the waiting goes to the last.
    fn gil_held(&self, since: &Range<u64>, held_ns: u64, observations: &[Observation]) -> Option<ImageEvent> {
        let (python, memory) = (self.python?, &mut Live(self.pid));
        let (state, is_locked) = python.gil_holder(memory)?;
        let inner_id = python.thread_id(memory, state)?;
        let &Observation { tid, is_running, .. } =
            observations.iter().find(|observation| observation.inner_id == inner_id)?;
        let is_parked = is_locked && !is_running && !self.threads.get(&tid)?.is_gil;
        let (stack, cost) =
            (if is_parked { Stack::Parked } else { Stack::WithGil }, Cost::of(Metric::GilHeld, held_ns));
        Some(ImageEvent::Sample(Sample::new(Track::Thread(tid), stack, since.clone(), cost)))
    }

    /// Those of the wait that a thread is in.
    pub fn tags(&mut self, tid: u32) -> Option<&mut Tags> {
        Some(&mut self.threads.get_mut(&tid)?.tags)
    }

    pub fn note_queued_in(&mut self, tid: u32, request: Option<LabelId>) {
        self.threads.get_mut(&tid).into_iter().for_each(|thread| thread.queued_in = request);
    }

    pub fn blocked(&self, tid: u32) -> Option<Blocked> {
        self.threads.get(&tid)?.blocked
    }

    pub fn is_listed(&self, tid: u32) -> bool {
        self.threads.contains_key(&tid)
    }

    /// Whether a thread has not run since the last poll.
    pub fn has_held_still(&self, tid: u32) -> bool {
        self.threads.get(&tid).is_some_and(|thread| thread.watch.counters() == thread.watch.last_counters())
    }

    /// Sends all that one thread has waited so far.
    pub fn flush_thread(&mut self, tid: u32, send: &mut impl FnMut(ImageEvent)) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.flush(tid, send);
            thread.flush_queued(tid, send);
        }
    }

    pub fn flush(&mut self, is_last: bool, send: &mut impl FnMut(ImageEvent)) {
        let settled_ns = self.clock.now_ns().saturating_sub(HELD_BACK_NS);
        for (&tid, thread) in &mut self.threads {
            if is_last {
                thread.end(tid, send);
            } else {
                thread.flush_until(settled_ns.max(thread.surely_waited_ns), tid, send);
                thread.flush_queued(tid, send);
            }
        }
    }

    /// A thread that ends by itself gives up its slot, unless the agent did not see it start.
    pub fn was_left_running(&self, tid: u32) -> bool {
        tid != self.pid && self.threads.get(&tid).is_some_and(|thread| thread.alive_ns >= self.running_ns)
    }

    /// Asks the agent to give timers to the threads that it did not see start.
    pub fn report_orphans(&self, shared: &Shared) {
        let folder = format!("/proc/{}/task", self.pid);
        // The folder has a link for each thread, and two more.
        let has_others =
            || std::fs::metadata(&folder).is_ok_and(|it| it.nlink() != self.threads.len() as u64 + 2);
        if !self.shares_ids || !(has_others() || self.has_gone_threads) {
            return;
        }
        let is_unknown = |tid: &u32| !self.threads.contains_key(tid) && !self.ending.contains_key(tid);
        for (cell, tid) in shared.header.orphans.iter().zip(proc::threads(self.pid).filter(is_unknown)) {
            cell.store(tid, Relaxed);
        }
    }
}
