//! What a dump reads beyond stacks: waits and variables.

use rustc_hash::FxHashMap;
use tare_core::model::{Variable, WaitsFor};
use tare_wire::python::Frame;

/// Of one image. Threads go by their ids, and tasks by their places in the list.
#[derive(Default)]
pub struct SeenWaits {
    pub threads: FxHashMap<u32, SeenWait>,
    pub tasks: FxHashMap<usize, SeenWait>,
    pub task_deadlocks: Vec<Vec<usize>>,
}

pub struct SeenWait {
    pub waits_for: WaitsFor,
    /// The holder's `with` statement.
    pub taken_at: Option<Frame>,
}

/// Each stack's frames, innermost first.
#[derive(Default)]
pub struct SeenLocals {
    pub threads: FxHashMap<u32, Vec<FrameLocals>>,
    pub tasks: Vec<Vec<FrameLocals>>,
}

pub struct FrameLocals {
    pub frame: Frame,
    /// Nothing if it returned while it was read.
    pub variables: Option<Vec<Variable>>,
}
