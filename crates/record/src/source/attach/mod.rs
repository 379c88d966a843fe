//! Samples a process that was running already, from outside. Unless the user allows stops, nothing here stops, traces or
//! signals it.

pub mod access;
pub mod family;
mod frames;
mod periodic;
pub mod process;
mod thread;

use tare_sys::ptrace::Stops;
use tare_sys::sched::Sleeper;
use tare_wire::python::Interpreter;
pub use thread::ThreadSampler;

use super::KnownCode;
use crate::event::{ImageEvent, ImageId, Outside};

/// What all threads' samplers have in common.
#[derive(Default)]
pub struct Sampling {
    pub sleeper: Sleeper,
    /// Missing unless the user allows them.
    pub stops: Option<Stops<ImageId>>,
    /// A dump wants each stack once, wherever the thread is.
    pub is_for_dump: bool,
    /// Some timer slows a system call until it is collected.
    pub must_collect_soon: bool,
    /// How many ready threads were found without a core. The reader takes the count at each poll.
    pub queued_threads: usize,
    /// What the last snapshot that was waited for took, which is about what each takes from its thread.
    snapshot_ns: u64,
}

/// What a thread's sampler needs of its process.
pub struct Context<'a> {
    pub sampling: &'a mut Sampling,
    pub image: ImageId,
    pub pid: u32,
    pub python: Option<Interpreter>,
    pub code: &'a mut KnownCode,
    pub now_ns: u64,
    pub outside: &'a mut Outside,
    pub send: &'a mut dyn FnMut(ImageEvent),
}
