//! What a dumped thread or task waits for, and what its frames hold.

use serde::Serialize;

use super::SiteId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitKind {
    /// Also a condition, and what is built on one.
    Lock,
    Thread,
    Task,
    Process,
    Socket,
    Pipe,
    FileLock,
    Timer,
}

/// What is not known of the holder is missing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WaitsFor {
    pub kind: WaitKind,
    /// It follows the words "waits for".
    pub detail: String,
    pub holder_pid: Option<u32>,
    pub holder_tid: Option<u32>,
    pub holder_task: Option<String>,
    /// Where the holder took the lock.
    pub taken_at: Option<SiteId>,
    /// Only the holder can end it: it has no timeout.
    pub is_endless: bool,
}

impl WaitsFor {
    pub fn new(kind: WaitKind, detail: impl Into<String>) -> Self {
        let (holder_pid, holder_tid, holder_task, taken_at) = Default::default();
        Self { kind, detail: detail.into(), holder_pid, holder_tid, holder_task, taken_at, is_endless: false }
    }
}

/// Those of one Python frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Locals {
    /// How many frames of the stack lie further in.
    pub depth: usize,
    pub variables: Vec<Variable>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    pub name: String,
    /// In short form.
    pub value: String,
}
