//! What threads and tasks were blocked on.

use serde::{Deserialize, Serialize};

use super::{StackId, TrackId};

/// For a thread, what its system call and the descriptors in it say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blocker {
    /// The clock, or a signal.
    Timer,
    /// The end of a child process.
    Child,
    /// Another thread: a lock, a condition or its end.
    Futex,
    TimedFutex,
    /// Descriptors among which is a listening socket.
    Listener,
    /// An epoll set without one.
    Epoll,
    /// Polled descriptors of which none is a socket.
    Pipes,
    /// A disk, or the making of a connection.
    Transfer,
    /// A task's wait for the end of other tasks.
    Tasks,
    #[default]
    #[serde(other)]
    Other,
}

impl Blocker {
    pub fn is_futex(self) -> bool {
        matches!(self, Self::Futex | Self::TimedFutex)
    }
}

/// The waits of one track in exactly this stack. Their time is in its activities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    #[serde(alias = "thread")]
    pub track: TrackId,
    pub stack: StackId,
    pub on: Blocker,
    /// How often it was found here after it had run, in the whole recording. Zero where that was not counted.
    pub visits: u64,
    /// Never saved. Billing fills it in, and a part of a profile keeps that of the whole.
    #[serde(skip)]
    pub role: Option<WaitRole>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitRole {
    /// The thread has nothing to do.
    Idle,
    /// It runs tasks that tare cannot follow, and all of them are suspended.
    UnseenAwaits(&'static str),
    /// It waits for another thread or a child, so the cause may lie there.
    ForOthers,
    /// It waits for the clock, or for something outside the program.
    ForOutside,
    /// It is an event loop with nothing to run, and what its callbacks wait for is not known.
    ForEvents,
}

impl WaitRole {
    pub fn is_idle(self) -> bool {
        matches!(self, Self::Idle | Self::UnseenAwaits(_))
    }
}
