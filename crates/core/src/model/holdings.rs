//! What allocations still held, stack by stack, as the run went on.

use serde::{Deserialize, Serialize};

use super::{ProcessId, StackId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holdings {
    /// The length of a step. Step 0 starts when the run does.
    pub step_ns: u64,
    pub rows: Vec<Holding>,
}

/// The blocks that one process allocated in exactly this stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holding {
    pub process: Option<ProcessId>,
    pub stack: Option<StackId>,
    /// The bytes that were live at the end of a step, for each step at which that changed, in order. The figure lasts
    /// until the next. A process that ends before the program does goes to zero then.
    pub held: Vec<(u32, u64)>,
    /// The bytes that were still live at the process's end, by the step in which they were allocated, in order. They add
    /// up to the stack's `Metric::Live`.
    pub survivors: Vec<(u32, u64)>,
}
