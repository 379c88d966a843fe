//! Notices a step of an event loop that lasts long, in which no other task of that loop can run.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tare_core::model::LONG_STEP_NS;
use tare_sys::memory::{Live, Still};
use tare_wire::python::{Frame, Interpreter};

use super::Python;
use super::greenlets::Greenlets;
use super::loop_frame::{LoopFrame, StepId};
use crate::event::ImageEvent;
use crate::observe::threads::Observation;

/// A step that has lasted this long is looked into, at up to this many polls.
const SUSPECT_NS: u64 = LONG_STEP_NS / 2;
const ATTEMPTS: u8 = 8;
/// One that does not end is sent in parts.
const PART_NS: u64 = 1_000_000_000;
/// After a few attempts, a thread that seems to run no standard loop is searched for one this rarely.
const SEARCH_NS: u64 = 500_000_000;
const EAGER_SEARCHES: u32 = 8;

#[derive(Default)]
pub struct Steps {
    steps: FxHashMap<u32, Step>,
    /// When the last one that was looked into and held its loop ended.
    pub held_ns: Option<u64>,
    /// The last poll that found a new one.
    pub stepped_ns: u64,
}

/// What is known of a thread's loop, which each step hands on to the next.
#[derive(Clone, Copy, Default)]
struct Search {
    found: Option<LoopFrame>,
    failures: u32,
    due_ns: u64,
}

impl Search {
    fn step(&mut self, python: Interpreter, pid: u32, state: u64, now_ns: u64) -> Option<StepId> {
        let memory = &mut Still::new(pid);
        let is_settled = |it: LoopFrame| it.is_standard() && it.is_running(python, memory);
        if now_ns >= self.due_ns && !self.found.is_some_and(is_settled) {
            let found = LoopFrame::find(python, memory, state);
            self.failures =
                if found.is_some_and(|it| it.is_standard()) { 0 } else { self.failures.saturating_add(1) };
            self.due_ns = if self.failures > EAGER_SEARCHES { now_ns + SEARCH_NS } else { 0 };
            self.found = found.or(self.found);
        }
        self.found?.step(python, memory)
    }
}

/// The polls between which a thread made no switch, or its loop began no other step.
struct Step {
    switches: u64,
    id: Option<StepId>,
    search: Search,
    unsent: Range<u64>,
    /// The first poll that saw it. Polls may be far apart, and only from then on did it surely run.
    seen_ns: u64,
    blocked_ns: u64,
    is_continued: bool,
    /// Otherwise the loop is waiting for events, or the thread runs no loop.
    holds_loop: bool,
    attempts: u8,
}

impl Step {
    /// Its two ends together may be off by `margin_ns`.
    fn send(&mut self, tid: u32, margin_ns: u64, send: &mut impl FnMut(ImageEvent)) {
        let length_ns = self.unsent.end - self.unsent.start;
        let is_long = length_ns + margin_ns >= LONG_STEP_NS && self.unsent.end - self.seen_ns >= SUSPECT_NS;
        if self.holds_loop && (self.is_continued || is_long) {
            let (when, blocked_ns, is_continued) = (self.unsent.clone(), self.blocked_ns, self.is_continued);
            send(ImageEvent::LoopHeld { tid, when, blocked_ns, is_continued });
            (self.unsent.start, self.blocked_ns, self.is_continued) = (self.unsent.end, 0, true);
        }
    }
}

impl Steps {
    pub fn poll(
        &mut self,
        &Python { pid, interpreter: python, .. }: &Python,
        greenlets: &Greenlets,
        observations: &[Observation],
        since: &Range<u64>,
        send: &mut impl FnMut(ImageEvent),
    ) {
        let length_ns = since.end - since.start;
        let margin_ns = length_ns.min(LONG_STEP_NS / 10);
        for observation in observations.iter().filter(|observation| observation.python_state != 0) {
            let (tid, state) = (observation.tid, observation.python_state);
            let known = self.steps.get(&tid).filter(|_| !observation.is_running && !observation.has_moved);
            let Some(switches) =
                known.map(|step| step.switches).or_else(|| python.context_switches(&mut Live(pid), state))
            else {
                continue;
            };
            let (mut search, earlier) =
                (self.steps.get(&tid).map(|it| it.search).unwrap_or_default(), self.steps.get(&tid));
            let has_switched = earlier.is_some_and(|step| step.switches != switches);
            let id = match earlier.filter(|step| step.switches == switches) {
                Some(step) => step.id,
                // A thread that has never entered a context runs no loop.
                None if switches <= 1 => None,
                None => search.step(python, pid, state, since.end),
            };
            let new = || Step {
                switches,
                id,
                search,
                unsent: since.clone(),
                seen_ns: since.end,
                blocked_ns: 0,
                is_continued: false,
                holds_loop: false,
                attempts: 0,
            };
            let step = self.steps.entry(tid).or_insert_with(new);
            if step.switches != switches && (id.is_none() || step.id != id) || step.unsent.end < since.start {
                self.held_ns = step.holds_loop.then_some(since.end).or(self.held_ns);
                std::mem::replace(step, new()).send(tid, margin_ns, send);
            }
            self.stepped_ns = if has_switched { since.end } else { self.stepped_ns };
            (step.switches, step.search, step.unsent.end) = (switches, search, since.end);
            step.blocked_ns += if observation.is_running { 0 } else { length_ns };
            let age_ns = since.end - step.unsent.start;
            if age_ns >= SUSPECT_NS && since.end > step.seen_ns && step.attempts < ATTEMPTS {
                let answer = holds_loop(python, pid, state, step, greenlets);
                step.holds_loop = answer == Some(true);
                step.attempts = if answer.is_some() { ATTEMPTS } else { step.attempts + 1 };
            }
            if age_ns >= PART_NS {
                step.send(tid, 0, send);
            }
        }
        for (tid, mut step) in self.steps.extract_if(|_, step| step.unsent.end != since.end) {
            step.send(tid, margin_ns, send);
        }
    }

    pub fn close(&mut self, send: &mut impl FnMut(ImageEvent)) {
        self.steps.drain().for_each(|(tid, mut step)| step.send(tid, 0, send));
    }
}

/// The innermost frame that says anything decides. `None` if the thread moved too much while it was read.
fn holds_loop(python: Interpreter, pid: u32, state: u64, step: &Step, greenlets: &Greenlets) -> Option<bool> {
    let (memory, mut answer, mut depth) = (&mut Still::new(pid), None, 0);
    let mut entry = None;
    python.touch_frames(memory, state, drop);
    python.walk(memory, state, |memory, frame, (_, code)| {
        // From 3.15 on, the thread's state has one more, which is not on the C stack.
        entry = frame.stack_address().map(|address| entry.unwrap_or(address));
        if answer.is_none() && matches!(frame, Frame::Code { .. }) {
            let is_coroutine = python.is_coroutine_code(memory, code) == Some(true);
            let mut is = |name| python.is_named(memory, code, name);
            answer = match () {
                // A notebook runs each cell in a step, which is no fault of the cell's.
                _ if is("BaseEventLoop._run_once") || is("InteractiveShell.run_code") => Some(false),
                _ if is_coroutine || is("Handle._run") => Some(true),
                // uvloop has no frames of its own.
                _ => is("Runner.run").then_some(depth > 0),
            };
            depth += 1;
        }
    })?;
    let frame = step.search.found;
    let answer = answer.unwrap_or_else(|| {
        entry.is_some_and(|entry| greenlets.holds_hub(python, memory, entry))
            || frame.is_some_and(|it| it.has_left_for_greenlet(python, memory, state))
    });
    let is_same_id =
        || step.id.is_some() && frame.and_then(|it| it.step(python, &mut Still::new(pid))) == step.id;
    (python.context_switches(&mut Live(pid), state) == Some(step.switches) || is_same_id()).then_some(answer)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it is reported, if polls at these milliseconds saw it and the one before them did not.
    fn is_long([before, first, last]: [u64; 3]) -> bool {
        let (id, search, blocked_ns, is_continued, attempts) = Default::default();
        let (unsent, seen_ns) = (before * 1_000_000..last * 1_000_000, first * 1_000_000);
        let mut step = Step {
            switches: 2,
            id,
            search,
            unsent,
            seen_ns,
            blocked_ns,
            is_continued,
            holds_loop: true,
            attempts,
        };
        let mut is_sent = false;
        step.send(1, LONG_STEP_NS / 10, &mut |_| is_sent = true);
        is_sent
    }

    #[test]
    fn a_long_rest_before_a_brief_step_does_not_make_it_long() {
        assert_eq!([[0, 8, 96], [0, 70, 140]].map(is_long), [true; 2]);
        assert_eq!([[0, 8, 80], [0, 150, 150], [0, 90, 125]].map(is_long), [false; 3]);
    }
}
