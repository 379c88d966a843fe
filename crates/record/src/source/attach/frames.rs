//! Reads the Python frames of a thread that runs on meanwhile.

use tare_sys::memory::{Footprint, Still};
use tare_wire::python::Interpreter;

use super::Context;
use crate::source::known_code::Walked;

/// A torn copy is made again at once. Dropping it would favour the stacks that change slowly.
const TRIES: usize = 8;
/// The frames of coroutines lie on a page each. By the time that so many are copied, a brief frame will not come back.
const MOST_PAGES: usize = 24;

#[derive(Default)]
pub struct FrameReader {
    /// The state in which the thread last ran Python code, or zero.
    pub state: u64,
    footprint: Footprint,
    /// Its frames were on many pages, and not on those of the sample before, as when each request has its coroutines.
    is_scattered: bool,
}

/// All of a thread's frames that changes, as of one system call.
pub struct FrameCopy {
    memory: Still,
    state: u64,
}

/// Of a copy that is not beyond doubt, worst first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Fit {
    Torn,
    Elsewhere,
    MayBeOver,
}

pub struct PythonStack {
    pub walked: Walked,
    pub lacks_gil: bool,
    pub is_collecting: bool,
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

    /// The pointer to the innermost frame is read a microsecond before the frames. A brief one may be over by then, and its
    /// callers have moved on. It is a fair sample all the same, so a later copy in that frame is better than any other,
    /// and the first is better than one that is elsewhere.
    fn copy_known(&mut self, python: Interpreter, tid: u32, inner_id: u32) -> Option<FrameCopy> {
        let state = Some(self.state).filter(|&state| state != 0)?;
        let (mut first, mut best) = (None, None);
        if self.is_scattered {
            self.footprint = Footprint::default();
        }
        let mut pages = 0;
        for attempt in 0..TRIES {
            if pages > MOST_PAGES && matches!(best, Some((Fit::Elsewhere | Fit::MayBeOver, _))) {
                break;
            }
            pages += self.footprint.pages();
            let (mut is_current, mut frame) = (false, None);
            let (mut memory, place) = self.footprint.copy(tid, |memory| {
                is_current = python.is_current_state(memory, state, inner_id);
                frame = python.running_frame(memory, is_current.then_some(state)?);
                python.touch_frames(memory, state, drop)?;
                python.holds_gil(memory, state);
                python.is_collecting(memory, state);
                python.running_instruction(memory, state).zip(python.running_code(memory, state))
            });
            if attempt == 0 {
                self.is_scattered = place.is_none() && self.footprint.pages() > MOST_PAGES / 2;
            }
            if !is_current {
                return None;
            }
            let (instruction, code) = place.unzip();
            let (first_frame, first_code) = *first.get_or_insert((frame, code));
            let is_same = frame == first_frame && first_code.is_none_or(|_| code == first_code);
            let fit = match instruction.map(|address| python.is_return(&mut memory, address)) {
                Some(false) if is_same => return Some(FrameCopy { memory, state }),
                Some(true) if is_same => Fit::MayBeOver,
                Some(false) => Fit::Elsewhere,
                _ => Fit::Torn,
            };
            if best.as_ref().is_none_or(|&(best, _)| fit > best || best == Fit::Torn) {
                best = Some((fit, FrameCopy { memory, state }));
            }
        }
        best.map(|(_, copy)| copy)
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
            let lacks_gil = !python.holds_gil(&mut memory, state);
            let is_in_call = python.is_in_call(&mut memory, state);
            Some(PythonStack {
                instruction: python.running_instruction(&mut memory, state)?,
                walked: context.code.walk(python, &mut memory, (state, is_in_call), &mut context.send)?,
                lacks_gil,
                is_collecting: python.is_collecting(&mut memory, state),
            })
        })
    }
}
