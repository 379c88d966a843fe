//! Reads the Python frames of a thread that runs on meanwhile.

use tare_sys::Snapshot;
use tare_sys::memory::{Footprint, Still};
use tare_wire::python::{Frame, Interpreter};

use super::Context;

/// A torn copy is made again at once. Dropping it would favour the stacks that change slowly.
const TRIES: usize = 6;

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

    fn copy_known(&mut self, python: Interpreter, tid: u32, inner_id: u32) -> Option<FrameCopy> {
        let (state, mut last) = (Some(self.state).filter(|&state| state != 0)?, None);
        for _ in 0..TRIES {
            let mut is_current = false;
            let (memory, whole) = self.footprint.copy(tid, |memory| {
                is_current = python.is_current_state(memory, state, inner_id);
                python.touch_frames(memory, is_current.then_some(state)?)?;
                python.holds_gil(memory, state);
                python.running_instruction(memory, state)
            });
            last = Some(is_current.then_some(FrameCopy { memory, state })?);
            if whole.is_some() {
                break;
            }
        }
        last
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

impl PythonStack {
    /// Whether the snapshot, which is of nearly the same moment, was taken within the same instruction. The interpreter
    /// must keep its place in the bytecode through every call, and so has it in a saved register or on the stack.
    pub fn agrees_with(&self, snapshot: &Snapshot) -> bool {
        /// The place may be past the instruction and its inline cache.
        const INSTRUCTION_BYTES: u64 = 20;
        /// The interpreter's own C frame reaches this far past the mark in it.
        const FRAME_WORDS: usize = 64;
        let Some(mark) = self.frames.iter().find_map(|frame| match *frame {
            Frame::Entry { stack_address } => Some(stack_address),
            _ => None,
        }) else {
            return false;
        };
        let Some(depth) = mark.checked_sub(snapshot.registers.sp).map(|bytes| bytes as usize / 8) else {
            return false;
        };
        let mut words = snapshot.callee_saved.iter().chain(snapshot.stack.iter().take(depth + FRAME_WORDS));
        // A call that is too deep for the copy is a long one.
        depth > snapshot.stack.len()
            || words.any(|word| word.wrapping_sub(self.instruction) <= INSTRUCTION_BYTES)
    }
}
