//! Watches the frame in which a thread runs its loop. It stays in place while the thread is in another greenlet.

use tare_sys::memory::Still;
use tare_wire::python::{Interpreter, Value};

/// The outermost functions of a thread's own stack.
const ROOTS: [&str; 3] = ["<module>", "_run_module_as_main", "Thread._bootstrap"];

#[derive(Clone, Copy)]
pub struct LoopFrame {
    frame: u64,
    code: u64,
    /// Where the standard loop keeps the time of its turn, and the number of the step within that. uvloop has no frame of
    /// its own, so that of its caller is watched.
    counters: Option<[u16; 2]>,
}

/// No two steps have the same.
#[derive(Clone, Copy, PartialEq)]
pub struct StepId {
    turn_s: f64,
    number: u64,
}

impl LoopFrame {
    pub fn find(python: Interpreter, memory: &mut Still, state: u64) -> Option<Self> {
        let mut found = None;
        python.visit_frames(memory, state, |memory, frame, code| {
            let is_standard = found.is_none() && python.is_named(memory, code, "BaseEventLoop._run_once");
            let is_other = ["BaseEventLoop.run_forever", "BaseEventLoop.run_until_complete"];
            if is_standard {
                let [turn, number] = ["end_time", "i"].map(|name| python.local_index(memory, code, name));
                let counters = turn.zip(number).map(<[_; 2]>::from);
                found = Some(counters.map(|_| Self { frame, code, counters }));
            } else if found.is_none() && is_other.iter().any(|name| python.is_named(memory, code, name)) {
                // The standard loop, between two turns.
                found = Some(None);
            } else if found.is_none() && python.is_named(memory, code, "Runner.run") {
                found = Some(Some(Self { frame, code, counters: None }));
            }
        })?;
        found?
    }

    pub fn is_standard(&self) -> bool {
        self.counters.is_some()
    }

    pub fn is_running(&self, python: Interpreter, memory: &mut Still) -> bool {
        python.instruction_of(memory, self.frame, self.code).is_some()
    }

    /// Nothing between two turns, or on uvloop.
    pub fn step(&self, python: Interpreter, memory: &mut Still) -> Option<StepId> {
        let counters = self.counters.filter(|_| self.is_running(python, memory))?;
        match counters
            .map(|index| python.local(memory, self.frame, index).and_then(|it| python.value(memory, it)))
        {
            [Some(Value::Float(turn_s)), Some(Value::Integer(number))] => Some(StepId { turn_s, number }),
            _ => None,
        }
    }

    /// Whether a step has switched to the greenlet that the thread is in.
    pub fn has_left_for_greenlet(&self, python: Interpreter, memory: &mut Still, state: u64) -> bool {
        let mut root = None;
        python.visit_frames(memory, state, |_, _, code| root = Some(code));
        root.is_some_and(|code| !ROOTS.iter().any(|name| python.is_named(memory, code, name)))
            && self.counters.map_or(self.is_running(python, memory), |_| self.step(python, memory).is_some())
    }
}
