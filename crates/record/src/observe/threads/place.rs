//! Reads where a thread is parked.

use tare_sys::memory::{Live, Still};
use tare_wire::python::{Frame, Interpreter};

use super::watch::BlockedCall;
use crate::event::{ImageEvent, Place};
use crate::source::{KnownCode, Walked};

const STACK_COPY_BYTES: u64 = 64 << 10;

/// A wait for anything but the GIL.
#[derive(Clone, Copy)]
pub struct Blocked {
    pub call: BlockedCall,
    /// The innermost Python frame.
    pub site: Option<Frame>,
}

impl Blocked {
    pub(super) fn new(call: BlockedCall, place: Option<&Place>) -> Self {
        let mut frames = place.into_iter().flat_map(|place| place.frames.iter().copied());
        Self { call, site: frames.find(|frame| matches!(frame, Frame::Code { .. })) }
    }
}

pub(super) fn read_place(
    pid: u32,
    stack_top: u64,
    BlockedCall { registers, .. }: BlockedCall,
    python_frames: impl FnOnce(&mut Still) -> Option<Walked>,
) -> Option<Box<Place>> {
    let depth = stack_top.checked_sub(registers.sp).filter(|&depth| depth < 1 << 30);
    let bytes = depth.unwrap_or(STACK_COPY_BYTES / 2).clamp(8, STACK_COPY_BYTES);
    let stack =
        Some(Live(pid).words(registers.sp & !7, bytes as usize / 8)).filter(|stack| !stack.is_empty())?;
    // Each call from C into Python has left a link on the stack.
    let mut memory = Still::new(pid);
    memory.keep(registers.sp & !7, stack.clone());
    let Walked { frames, notes } = python_frames(&mut memory).unwrap_or_default();
    Some(Box::new(Place { registers, stack, stack_bytes: depth.unwrap_or(0), frames, notes }))
}

/// `state` is the one in which the thread last ran Python code, and is brought up to date.
pub(super) fn python_frames(
    memory: &mut Still,
    python: Interpreter,
    code: &mut KnownCode,
    (state, tid, is_in_call): (&mut u64, u32, bool),
    send: &mut impl FnMut(ImageEvent),
) -> Option<Walked> {
    if !python.is_current_state(memory, *state, tid) {
        *state = python.find_state(&mut memory.live, tid).ok()?;
    }
    code.walk(python, memory, (*state, is_in_call), send)
}
