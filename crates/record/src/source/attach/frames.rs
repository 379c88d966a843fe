//! Reads the Python frames of a thread that runs on meanwhile.

use tare_sys::memory::{Footprint, Still};
use tare_wire::python::{Frame, Interpreter};

use super::Context;

/// A torn copy is made again at once. Dropping it would favour the stacks that change slowly.
const TRIES: usize = 8;

#[derive(Default)]
pub struct FrameReader {
    /// The state in which the thread last ran Python code, or zero.
    pub state: u64,
    footprint: Footprint,
}

/// All of a thread's frames that changes, as of one system call.
pub struct FrameCopy {
    memory: Still,
    state: u64,
}

pub struct PythonStack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub lacks_gil: bool,
    /// The address of the instruction that it is at.
    pub instruction: u64,
}

impl FrameReader {
    /// Nothing if the thread runs no Python code.
    pub fn copy(&mut self, python: Interpreter, tid: u32, inner_id: u32) -> Option<FrameCopy> {
        self.copy_known(python, tid, inner_id).or_else(|| {
            self.state = python.find_state(&mut Still::new(tid), inner_id).ok()?;
            self.copy_known(python, tid, inner_id)
        })
    }

    /// The pointer to the innermost frame is read a microsecond before the frames, and a brief one may be over by then.
    /// The first pointer is a fair sample all the same, so a whole copy with that one is worth some more tries.
    fn copy_known(&mut self, python: Interpreter, tid: u32, inner_id: u32) -> Option<FrameCopy> {
        let state = Some(self.state).filter(|&state| state != 0)?;
        let (mut wanted, mut whole, mut torn) = (None, None, None);
        for _ in 0..TRIES {
            let (mut is_current, mut frame) = (false, None);
            let (mut memory, instruction) = self.footprint.copy(tid, |memory| {
                is_current = python.is_current_state(memory, state, inner_id);
                frame = python.running_frame(memory, is_current.then_some(state)?);
                python.touch_frames(memory, state)?;
                python.holds_gil(memory, state);
                python.running_instruction(memory, state)
            });
            if !is_current {
                return None;
            }
            let is_wanted = *wanted.get_or_insert(frame) == frame;
            let is_whole = instruction.is_some_and(|address| !python.is_return(&mut memory, address));
            let copy = Some(FrameCopy { memory, state });
            match (is_whole, is_wanted) {
                (true, true) => return copy,
                (true, false) => whole = whole.or(copy),
                (false, _) => torn = copy,
            }
        }
        whole.or(torn)
    }

    /// Walks a copy, or if that makes no sense, a later one.
    pub fn read(
        &mut self,
        copy: FrameCopy,
        (tid, inner_id): (u32, u32),
        context: &mut Context,
    ) -> Option<PythonStack> {
        let python = context.python?;
        let later = std::iter::from_fn(|| self.copy_known(python, tid, inner_id));
        std::iter::once(copy).chain(later).take(TRIES).find_map(|FrameCopy { mut memory, state }| {
            Some(PythonStack {
                instruction: python.running_instruction(&mut memory, state)?,
                frames: context.code.walk(python, &mut memory, state, &mut context.send)?,
                lacks_gil: !python.holds_gil(&mut memory, state),
            })
        })
    }
}
