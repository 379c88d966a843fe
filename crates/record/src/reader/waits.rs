//! Follows the threads of one process, and reads the stacks of those that wait.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::{FxHashMap, FxHashSet};
use tare_core::model::RegionId;
use tare_wire::python::{Excerpt, Frame, Interpreter, Text};
use tare_wire::shared::{Shared, ThreadSlot};

use super::Clock;
use super::remote::{Live, Still};
use super::thread::{BlockedCall, Queued, State, ThreadWatch};
use crate::event::{Code, ImageEvent, Place};

const STACK_COPY_BYTES: u64 = 64 << 10;
/// Threads are often named just after they start.
const LOOKS_BEFORE_NAMING: [u64; 2] = [0, 16];

pub struct Waits {
    pid: u32,
    clock: Clock,
    pub python: Option<Interpreter>,
    /// Whether some thread's stack could not be read.
    pub was_denied: bool,
    /// Whether the process's thread ids mean the same to tare, which they do not in another PID namespace.
    shares_ids: bool,
    threads: FxHashMap<u32, Thread>,
    /// They are reported one look late, after their last entries.
    ended: Vec<u32>,
    known_code: FxHashSet<u64>,
    round: u64,
}

struct Thread {
    watch: ThreadWatch,
    looks: u64,
    last_round: u64,
    python_state: u64,
    is_gil: bool,
    /// Waiting that has not been sent yet.
    region: Option<RegionId>,
    waited: Range<u64>,
}

/// One look at one thread.
pub struct Sighting<'a> {
    pub slot: &'a ThreadSlot,
    pub region: Option<RegionId>,
    pub is_running: bool,
    pub has_moved: bool,
}

impl Thread {
    fn flush(&mut self, tid: u32, send: &mut impl FnMut(ImageEvent)) {
        let when = self.waited.clone();
        self.waited.start = when.end;
        if !when.is_empty() {
            send(ImageEvent::Waited { tid, region: self.region, when, is_gil: self.is_gil });
        }
    }
}

impl Waits {
    pub fn new(pid: u32, clock: Clock) -> Self {
        let (threads, ended, known_code) = Default::default();
        Self {
            pid,
            clock,
            python: None,
            was_denied: false,
            shares_ids: false,
            threads,
            ended,
            known_code,
            round: 0,
        }
    }

    /// Looks at every thread, and bills the time since the last look to those that wait.
    pub fn look<'a>(
        &mut self,
        shared: &'a Shared,
        since: &Range<u64>,
        regions: &FxHashMap<u32, Option<RegionId>>,
        send: &mut impl FnMut(ImageEvent),
    ) -> Vec<Sighting<'a>> {
        self.round += 1;
        self.ended.drain(..).for_each(|tid| send(ImageEvent::ThreadEnded { tid }));
        let mut sightings = Vec::new();
        for slot in shared.used_threads() {
            let tid = slot.tid.load(Relaxed);
            if tid == 0 {
                continue;
            }
            let mut thread = self.threads.remove(&tid).unwrap_or_else(|| Thread {
                watch: ThreadWatch::open(self.pid, tid),
                looks: 0,
                last_round: 0,
                python_state: 0,
                is_gil: false,
                region: None,
                waited: 0..0,
            });
            if LOOKS_BEFORE_NAMING.contains(&thread.looks)
                && let Some(name) = thread.watch.name()
            {
                self.shares_ids |= tid == self.pid;
                send(ImageEvent::ThreadNamed { tid, name });
            }
            (thread.looks, thread.last_round) = (thread.looks + 1, self.round);
            // Only the entries of regions need to know of queueing.
            let state = thread.watch.look(Some(self.clock).filter(|_| regions.contains_key(&tid)));
            let region = regions.get(&tid).copied().flatten();
            if let Some(Queued { seen, queued_ns }) = thread.watch.queued.take() {
                send(ImageEvent::Queued { tid, seen, queued_ns });
            }
            match state {
                State::Parked { call } => {
                    thread.flush(tid, send);
                    let futex = call.and_then(|call| call.futex);
                    thread.is_gil =
                        self.python.zip(futex).is_some_and(|(python, futex)| python.is_gil(futex));
                    let place =
                        call.and_then(|call| self.read_place(slot, &mut thread.python_state, call, send));
                    self.was_denied |= place.is_none() && Live(self.pid).is_denied();
                    send(ImageEvent::Parked { tid, place });
                    (thread.region, thread.waited) = (region, since.clone());
                }
                State::StillParked => {
                    // There are no looks while a recording is paused.
                    if thread.waited.end != since.start {
                        thread.flush(tid, send);
                        thread.waited = since.clone();
                    }
                    thread.waited.end = since.end;
                }
                State::Running | State::Gone | State::Unknown => thread.flush(tid, send),
            }
            if state != State::Gone {
                let is_running = matches!(state, State::Running | State::Unknown);
                sightings.push(Sighting {
                    slot,
                    region,
                    is_running,
                    has_moved: matches!(state, State::Parked { .. }),
                });
            }
            self.threads.insert(tid, thread);
        }
        for (tid, mut thread) in self.threads.extract_if(|_, thread| thread.last_round != self.round) {
            thread.flush(tid, send);
            self.ended.push(tid);
        }
        sightings
    }

    pub fn flush(&mut self, send: &mut impl FnMut(ImageEvent)) {
        self.threads.iter_mut().for_each(|(&tid, thread)| thread.flush(tid, send));
    }

    /// Asks the agent to give timers to the threads that it did not see start.
    pub fn report_orphans(&self, shared: &Shared) {
        let Some(tasks) =
            self.shares_ids.then(|| std::fs::read_dir(format!("/proc/{}/task", self.pid)).ok()).flatten()
        else {
            return;
        };
        let tids = tasks.filter_map(|task| task.ok()?.file_name().to_str()?.parse().ok());
        for (cell, tid) in
            shared.header.orphans.iter().zip(tids.filter(|tid| !self.threads.contains_key(tid)))
        {
            cell.store(tid, Relaxed);
        }
    }

    fn read_place(
        &mut self,
        slot: &ThreadSlot,
        state: &mut u64,
        call: BlockedCall,
        send: &mut impl FnMut(ImageEvent),
    ) -> Option<Box<Place>> {
        let registers = call.registers;
        let depth = slot.stack_top.load(Relaxed).checked_sub(registers.sp).filter(|&depth| depth < 1 << 30);
        let bytes = depth.unwrap_or(STACK_COPY_BYTES / 2).clamp(8, STACK_COPY_BYTES);
        let stack = Some(Live(self.pid).words(registers.sp & !7, bytes as usize / 8))
            .filter(|stack| !stack.is_empty())?;
        let frames = self.python_frames(slot.tid.load(Relaxed), state, send).unwrap_or_default();
        Some(Box::new(Place { registers, stack, stack_bytes: depth.unwrap_or(0), frames }))
    }

    fn python_frames(
        &mut self,
        tid: u32,
        state: &mut u64,
        send: &mut impl FnMut(ImageEvent),
    ) -> Option<Vec<Frame>> {
        let python = self.python?;
        let mut memory = Still::new(self.pid);
        if !python.is_running_state(&mut memory, *state, tid) {
            *state = python.find_state(&mut Live(self.pid), tid).ok()?;
        }
        let mut frames = Box::<Excerpt>::default();
        python.walk(&mut memory, *state, |memory, frame, address| {
            frames.push(frame);
            if let Frame::Code { key, .. } = frame
                && !self.known_code.contains(&key)
                && let Some(code) = read_code(&python, memory, address)
            {
                self.known_code.insert(key);
                send(ImageEvent::Code { key, code });
            }
        })?;
        Some(frames.take().iter().collect())
    }
}

fn read_code(python: &Interpreter, memory: &mut Still, address: u64) -> Option<Code> {
    let parts = python.code_parts(memory, address)?;
    let (name, file) = (memory.live.bytes(parts.name.data)?, memory.live.bytes(parts.file.data)?);
    let (name, file) = (
        Text { width: parts.name.width, data: &name[..] },
        Text { width: parts.file.width, data: &file[..] },
    );
    Some(Code::new(parts.first_line, name, file, &memory.live.bytes(parts.positions)?))
}
