//! Reads asyncio's tasks, and the coroutines in which they are suspended, from another process.
//!
//! The offsets come from `offsetof` on each version's headers.

use super::layout::*;
use super::{Frame, Interpreter, LONGEST_WALK};
use crate::memory::Memory;

const TYPE_BASE: u16 = 256;
const FRAME_STACK: u16 = 64;
const FRAME_LOCALS: u64 = 72;
const MOST_LOCALS: u16 = 32;
const SET_MASK: u16 = 32;
const SET_TABLE: u16 = 40;
/// Of a weak reference, and of the objects that `await` makes of an async generator or a wrapped coroutine.
const WRAPPED: u16 = 16;

/// A coroutine or generator that is not running and has not ended.
pub struct Suspended {
    pub frame: Frame,
    /// Those of the frame, and of its code object.
    pub address: u64,
    pub code: u64,
    /// Unchecked, since before 3.13 nothing says whether a generator awaits anything.
    pub awaited: Option<u64>,
}

impl Interpreter {
    pub fn type_of(&self, memory: &mut impl Memory, object: u64) -> Option<u64> {
        memory.field(self.shifted(object), OBJECT_TYPE)
    }

    /// The address of a type's name, which ends in NUL, and the type that it derives from, or zero.
    pub fn type_parts(&self, memory: &mut impl Memory, kind: u64) -> Option<(u64, u64)> {
        memory.field(self.shifted(kind), TYPE_NAME).zip(memory.field(self.shifted(kind), TYPE_BASE))
    }

    pub fn wrapped(&self, memory: &mut impl Memory, wrapper: u64) -> Option<u64> {
        memory.field(self.shifted(wrapper), WRAPPED)
    }

    /// Where a set's entries are, and how many. Each is a key, which is zero if it is unused, and a hash.
    pub fn set_table(&self, memory: &mut impl Memory, set: u64) -> Option<(u64, u64)> {
        Some((
            memory.field(self.shifted(set), SET_TABLE)?,
            memory.field(self.shifted(set), SET_MASK)?.checked_add(1)?,
        ))
    }

    pub fn suspended(&self, memory: &mut impl Memory, generator: u64) -> Option<Suspended> {
        let minor = self.symbols.minor_version();
        let generator = self.shifted(generator);
        let (state, frame) = if minor == 11 { (75, 80) } else { (67, 72) };
        let (state, frame) = (memory.narrow_field(generator, state)? as i8, generator.checked_add(frame)?);
        let may_await = match (minor, state) {
            (..=14, -1) | (15.., 2 | 3) => true,
            (13 | 14, -2) | (15.., 1) => false,
            _ => return None,
        };
        let code = self.code_of(memory, frame)?;
        let key = self.code_key(memory, code)?;
        let offset = self.instruction_offset(memory, frame, code)?.max(0) as u32;
        let top = match minor {
            ..=13 => frame + FRAME_LOCALS + 8 * u64::from(memory.narrow_field(frame, FRAME_STACK)?) - 8,
            14 => memory.field(frame, FRAME_STACK)?.wrapping_sub(8),
            _ => memory.field(frame, FRAME_STACK)?.wrapping_sub(16),
        };
        let awaited = memory.word(top).filter(|_| may_await).map(|tagged| tagged & !7);
        Some(Suspended { frame: Frame::Code { key, offset }, address: frame, code, awaited })
    }

    pub fn is_coroutine_code(&self, memory: &mut impl Memory, code: u64) -> Option<bool> {
        Some(memory.narrow_field(self.shifted(code), CODE_FLAGS)? & CO_COROUTINE != 0)
    }

    /// Whether a frame's code is that of a generator of any sort.
    pub fn is_resumable(&self, memory: &mut impl Memory, frame: u64) -> bool {
        let flags =
            self.code_of(memory, frame).and_then(|code| memory.narrow_field(self.shifted(code), CODE_FLAGS));
        flags.is_some_and(|flags| flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR) != 0)
    }

    /// Visits the address and the code of each frame, innermost first. In a greenlet these are only its own.
    pub fn visit_frames<M: Memory>(
        &self,
        memory: &mut M,
        state: u64,
        mut visit: impl FnMut(&mut M, u64, u64),
    ) -> Option<()> {
        self.visit_frames_while(memory, state, |memory, frame, code| (visit(memory, frame, code), true).1)
    }

    pub fn visit_frames_while<M: Memory>(
        &self,
        memory: &mut M,
        state: u64,
        mut goes_on: impl FnMut(&mut M, u64, u64) -> bool,
    ) -> Option<()> {
        let mut frame = self.running_frame(memory, state)?;
        for _ in 0..LONGEST_WALK {
            if frame == 0 {
                return Some(());
            }
            if !self.is_shim(memory, frame)? {
                let code = self.code_of(memory, frame)?;
                if !goes_on(memory, frame, code) {
                    return Some(());
                }
            }
            frame = memory.field(frame, self.layout.frame_previous)?;
        }
        None
    }

    /// The instruction that a frame is at, unless it has returned or now runs other code.
    pub fn instruction_of(&self, memory: &mut impl Memory, frame: u64, code: u64) -> Option<u64> {
        (self.code_of(memory, frame)? == code).then_some(())?;
        memory.field(frame, FRAME_INSTRUCTION).filter(|&instruction| !self.is_return(memory, instruction))
    }

    /// The place of a variable in the frames of this code.
    pub fn local_index(&self, memory: &mut impl Memory, code: u64, name: &str) -> Option<u16> {
        let names = memory.field(self.shifted(code), CODE_VARIABLES)?;
        (0..MOST_LOCALS).find(|&index| {
            self.element(memory, names, index.into()).and_then(|it| self.is_text(memory, it, name))
                == Some(true)
        })
    }

    /// Nothing while it is unbound.
    pub fn local(&self, memory: &mut impl Memory, frame: u64, index: u16) -> Option<u64> {
        let locals = FRAME_LOCALS as u16 + if self.symbols.minor_version() >= 14 { 8 } else { 0 };
        Some(memory.field(frame, locals + 8 * index)? & !7).filter(|&object| object != 0)
    }

    /// How often a thread has entered or left a `contextvars` context, or switched greenlets. Event loops run each step
    /// in a context, so it is the same step for as long as this stands still.
    pub fn context_switches(&self, memory: &mut impl Memory, state: u64) -> Option<u64> {
        let before_chunk = if self.symbols.minor_version() == 11 { 64 } else { 16 };
        memory.field(state, self.layout.thread_chunk.checked_sub(before_chunk)?)
    }
}
