//! Where every thread and task of some processes was at one moment. It is shown, and never saved.

use serde::Serialize;

use super::{Locals, ProcessId, Profile, StackId, WaitsFor};

pub struct Dump {
    /// The processes, stacks and warnings, without any cost.
    pub code: Profile,
    pub processes: Vec<DumpedProcess>,
    /// The ids of each cycle's threads, of which each waits for the next.
    pub deadlocks: Vec<Vec<u32>>,
}

pub struct DumpedProcess {
    pub id: ProcessId,
    /// By a signal.
    pub is_stopped: bool,
    pub threads: Vec<DumpedThread>,
    pub tasks: Vec<DumpedTask>,
    /// The same of its tasks, by their places.
    pub task_deadlocks: Vec<Vec<usize>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ThreadState {
    Running,
    Waiting,
    Gil,
}

pub struct DumpedThread {
    pub tid: u32,
    pub name: String,
    pub state: ThreadState,
    pub holds_gil: bool,
    pub stack: Option<StackId>,
    pub request: Option<String>,
    pub statement: Option<String>,
    pub waits_for: Option<WaitsFor>,
    pub locals: Vec<Locals>,
}

pub struct DumpedTask {
    pub name: String,
    pub stack: Option<StackId>,
    pub request: Option<String>,
    pub statement: Option<String>,
    pub waits_for: Option<WaitsFor>,
    pub locals: Vec<Locals>,
}
