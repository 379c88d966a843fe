//! Finds the row for the calling thread's stack.

use core::ops::Range;

use tare_wire::memory::Memory;
use tare_wire::mix;
use tare_wire::python::{Frame, Interpreter};
use tare_wire::record::Record;
use tare_wire::shared::Shortfall;

use super::codes::{self, Code};
use super::{cpython, flags, native, rows};
use crate::arch::frames::here;
use crate::local::local;
use crate::peek::Sure;
use crate::workspace::{self, Workspace};
use crate::{connection, python};

/// For the quick walk, which gives up on any address that it is not sure of.
struct Nothing;

impl Memory for Nothing {
    #[inline(always)]
    fn aligned_word(&mut self, _: u64) -> Option<u64> {
        None
    }
}

/// The key of a stack without frames.
const EMPTY: u64 = 0;

/// A thread that runs Python is billed by its Python frames alone, which is far quicker than unwinding.
#[inline(never)]
pub fn row() -> Option<u32> {
    let (registers, bounds) = (here(), local().stack.get());
    let in_use = registers.sp..bounds.depth(registers.sp).map_or(0, |_| bounds.top);
    let python = python::interpreter().and_then(|python| Some((python, cpython::this_threads_state()?)));
    let key = match python.map_or(Some(EMPTY), |(python, state)| quick_key(python, state, in_use.clone())) {
        Some(EMPTY) => native::quick_key(registers, in_use.clone()),
        key => key,
    };
    key.and_then(rows::find).or_else(|| {
        let describe = |workspace: &mut Workspace| {
            let in_python =
                python.and_then(|(python, state)| python_row(workspace, python, state, in_use.clone()));
            in_python.or_else(|| native::row(workspace, registers, in_use))
        };
        flags::or_note(workspace::with(describe), Shortfall::Room)?
    })
}

/// Takes frames, innermost first. Where rows are scarce it keeps the innermost few, and a few more of the program's own.
struct Key {
    hash: u64,
    any_left: u32,
    own_left: u32,
    is_in_gap: bool,
    /// Until the walk is given up. Each allocation of a deep recursion would otherwise pay for all its frames.
    steps_left: u32,
}

impl Key {
    #[inline(always)]
    fn new(python: &Interpreter, state: u64) -> Self {
        const STEPS_WHEN_DEEP: u32 = 24;
        // SAFETY: the state is this thread's own, and between two calls its list of chunks is true.
        let is_deep = python.is_deep(&mut unsafe { Sure::new() }, state);
        Self {
            hash: EMPTY,
            any_left: if rows::are_crowded() { 2 } else { u32::MAX },
            own_left: 3,
            is_in_gap: false,
            steps_left: if is_deep { STEPS_WHEN_DEEP } else { u32::MAX },
        }
    }

    #[inline(always)]
    fn step(&mut self) -> Option<()> {
        self.steps_left -= 1;
        (self.steps_left > 0).then_some(())
    }

    /// Takes what the walk gave, and says whether the stack is whole.
    #[inline(always)]
    fn end(&mut self, is_whole: Option<bool>) -> Option<bool> {
        if self.steps_left > 0 {
            return is_whole;
        }
        self.hash = mix(self.hash, 1);
        Some(false)
    }

    /// Returns what the frame adds to the stack.
    #[inline(always)]
    fn extend(&mut self, code: Code, offset: u32) -> Option<Frame> {
        if code.key == codes::HIDDEN {
            return None;
        }
        if self.any_left > 0 {
            self.any_left -= 1;
        } else if self.own_left > 0 && !code.is_installed {
            self.own_left -= 1;
        } else if core::mem::replace(&mut self.is_in_gap, true) {
            return None;
        } else {
            self.hash = mix(self.hash, 1);
            return Some(Frame::Gap);
        }
        (self.hash, self.is_in_gap) = (mix(self.hash, code.shape.wrapping_add(offset.into())), false);
        Some(Frame::Code { key: code.key, offset })
    }
}

#[inline(never)]
fn quick_key(python: &Interpreter, state: u64, stack: Range<u64>) -> Option<u64> {
    let mut key = Key::new(python, state);
    // SAFETY: the state is this thread's own, and `walk_own` keeps to what that vouches for.
    let walked = python.walk_own((&mut unsafe { Sure::new() }, &mut Nothing), state, stack, |_, frame| {
        key.extend(codes::known(frame.code)?, frame.place);
        key.step()
    });
    key.end(walked).map(|_| key.hash)
}

fn python_row(
    Workspace { peek, frames, buffer, .. }: &mut Workspace,
    python: &Interpreter,
    state: u64,
    stack: Range<u64>,
) -> Option<u32> {
    let mut key = Key::new(python, state);
    // SAFETY: as in `quick_key`.
    let walked = python.walk_own((&mut unsafe { Sure::new() }, peek), state, stack, |peek, frame| {
        match key.extend(codes::learn(python, peek, buffer, frame.code)?, frame.place) {
            Some(Frame::Code { key, .. }) => {
                frames.push(Frame::Code { key, offset: python.own_offset(peek, frame)? })
            }
            other => other.into_iter().for_each(|gap| frames.push(gap)),
        }
        key.step()
    });
    if !key.end(walked)? {
        connection::note(Shortfall::Depth);
        frames.push(Frame::Gap);
    }
    (key.hash != EMPTY).then(|| {
        rows::find_or_add(key.hash, |row| Record::StackRow { row, frames: frames.take(), addresses: &[] })
    })?
}
